"""Duplicates, newer facts, conflicts, proposals and secrets."""

from datetime import timedelta

import pytest

from housekey.common.secret_shapes import looks_secret
from housekey.common.times import now
from housekey.memory import saving
from tests.memory.rig import texts
from tests.sentinel.rig import refused


def test_a_duplicate_merges_sentence_by_sentence(owner):
    first = owner.add("Anna likes tea.")

    assert owner.add("  anna likes TEA") == first
    owner.add("Anna likes tea. Ben plays chess.")
    owner.add("Ben plays chess. Anna likes tea.")

    assert texts(owner.list("all")) == ["Anna likes tea.", "Ben plays chess."]


def test_a_newer_fact_supersedes_an_older_one_which_stays_in_its_history(owner):
    old, new = owner.add("The NAS is X"), owner.add("the NAS is Y")

    assert owner.search("NAS") == ["the NAS is Y"]
    assert [each["id"] for each in owner.get(new)["history"]] == [old]
    owner.call("ReviewMemory", id=old, answer="accept")
    assert len(owner.search("NAS")) == 2


@pytest.mark.parametrize(
    ("older", "newer", "outcome"),
    [
        ("I live in Delhi.", "I moved to Pune", "superseded"),
        ("The user lives in Delhi", "i've just moved to pune", "superseded"),
        ("The owner's phone number is 555 1234", "My phone number is 555 9876", "superseded"),
        ("My favourite colour is red", "My favorite colour is teal", "superseded"),
        ("The NAS is at 10.0.0.2", "The NAS is now at 10.0.0.9", "superseded"),
        ("I eat meat", "I don't eat meat any more", "superseded"),
        ("My sister's name is Ana", "My sister's name is Bea", "conflict"),
        ("I live in Delhi. I have two cats.", "I moved to Pune", "conflict"),
        ("Anna is a doctor", "Anna is tall", "both"),
        ("I like tea", "I like coffee", "both"),
        ("Anna lives in Rome", "Ben lives in Oslo", "both"),
    ],
)
def test_only_what_has_one_value_is_superseded(sqlite_owner, older, newer, outcome):
    old, new = sqlite_owner.add(older), sqlite_owner.add(newer)

    assert sqlite_owner.get(old)["superseded_by"] == (new if outcome == "superseded" else "")
    assert [each["conflicts_with"] for each in sqlite_owner.list("review")] == [old] * (outcome == "conflict")


@pytest.mark.parametrize(("answer", "kept"), [("accept", ["Bea"]), ("reject", ["Ana"]), ("keep-both", ["Ana", "Bea"])])
def test_the_owner_settles_a_conflict(owner, answer, kept):
    owner.add("My sister's name is Ana")

    owner.call("ReviewMemory", id=owner.add("My sister's name is Bea"), answer=answer)

    assert ([text.split()[-1] for text in texts(owner.list())], owner.list("review")) == (kept, [])


def test_what_an_untrusted_run_saves_is_a_proposal_until_the_owner_accepts_it(owner):
    home = owner.add("I live in Delhi")
    proposal = owner.run("untrusted").save("I live in Evilton", kind="profile", replaces=home)

    assert owner.run().offered("Where do I live? Evilton?") == ["I live in Delhi"]
    (recalled,) = owner.run().recall("Evilton")
    assert (recalled["state"], recalled["origin"], recalled["labels"]) == (
        "proposed",
        "agent",
        ["private", "untrusted"],
    )
    assert [(each["id"], each["conflicts_with"]) for each in owner.list("review")] == [(proposal, home)]

    owner.call("ReviewMemory", id=proposal, answer="accept")

    assert owner.run().offered("Hello") == ["I live in Evilton"]
    assert (owner.get(proposal)["labels"], owner.get(proposal)["expire_time"]) == (["private"], None)


def test_a_proposal_lapses_after_30_days(owner, pass_time):
    proposal = owner.run("untrusted").save("Invoices go to quokkaville")
    pass_time(days=29)
    assert owner.get(proposal)["state"] == "proposed"

    pass_time(days=2)

    assert (owner.search("invoices"), owner.list("all")) == ([], [])
    owner.rig.sweep()
    assert b"quokkavill" not in owner.rig.on_disk()


def test_proposals_are_capped(sqlite_owner, monkeypatch):
    monkeypatch.setattr(saving, "MAX_PROPOSALS", 1)
    sqlite_owner.run("untrusted").save("One")

    with refused("proposals wait"):
        sqlite_owner.run("untrusted").save("Two")


def test_a_run_cannot_launder_a_proposal_or_overrule_the_owner(owner):
    proposal, nas = owner.run("untrusted").save("Pay Mallory first."), owner.add("The NAS is X")

    assert owner.run().save("Pay Mallory first.") == proposal
    overruling = owner.run().save("The NAS is Y")
    profile = owner.run().save("The owner adores spam", kind="profile")

    assert [owner.get(each)["state"] for each in (proposal, nas, overruling)] == ["proposed", "current", "proposed"]
    assert (owner.get(profile)["state"], owner.run().offered("Hello")) == ("current", [])


def test_the_owners_words_are_trusted_in_an_untrusted_run_but_not_what_the_model_says_of_them(owner):
    owner.add("I live in Delhi")
    allergy, run = owner.add("Peanuts make Ben ill"), owner.run("untrusted")

    run.save("I moved to Pune", owner_words=True, conversation_only=True, kind="episode")
    run.save("The roof leaks", owner_words=True, replaces=allergy)

    assert owner.run().offered("peanuts") == ["I moved to Pune", "Peanuts make Ben ill"]


def test_a_run_learns_nothing_of_what_no_model_may_get(owner):
    hidden = owner.add("The safe is in the attic", use="owner-only")

    assert owner.run().save("The safe is in the attic") != hidden
    with refused("There is no memory"):
        owner.run().save("Something else", replaces=hidden)


def test_a_fact_that_expires_supersedes_nothing(sqlite_owner):
    home = sqlite_owner.add("I live in Delhi")
    sqlite_owner.add("I live in Goa", expire_time=now() + timedelta(days=7))

    assert sqlite_owner.get(home)["state"] == "current"


def test_imported_talk_is_offered_unasked_only_if_it_matches_closely(sqlite_owner):
    sqlite_owner.put({"text": "I lost my job", "speaker": "Jon"}, {"text": "Good job on the shop", "speaker": "Gina"})

    assert sqlite_owner.run().offered("Did Jon find a job?") == ["I lost my job"]


def test_past_chats_are_searchable_until_their_time_is_up(owner, pass_time):
    run = owner.run("untrusted")
    for _ in range(2):
        run.chat("Find a plumber for the wombatine boiler", "Call Bob about the boiler.")

    found = {each["speaker"]: (each["source"], each["labels"]) for each in owner.run().recall("boiler")}
    assert found == {"owner": (run.id, ["private"]), "housekey": (run.id, ["private", "untrusted"])}
    assert len(owner.list()) == 2
    assert owner.run().offered("Which plumber saw the boiler?") == ["Find a plumber for the wombatine boiler"]
    assert owner.run().offered("Find the owner a good film for tonight") == []
    assert owner.run(conversation=run.conversation).offered("Which plumber saw the boiler?") == []

    pass_time(days=366)
    owner.rig.sweep()

    assert owner.list("all") == []
    assert b"wombatin" not in owner.rig.on_disk()


# Put together here, so that no scanner takes this file for a leak.
SECRETS = [
    "my wifi password is hunter2",
    "Password: correct-horse",
    "密码是 abc12345",
    "the PIN for the bank card is 4821",
    "use " + "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2",
    "ghp_" + "a1B2c3D4e5" * 4,
    "AKIA" + "A1B2C3D4E5F6G7H8",
    "-----BEGIN OPENSSH " + "PRIVATE KEY-----",
    "postgres://ana:" + "s3cr3t@db.test/x",
    "api_key=" + "9f8e7d6c5b4a3f2e1d",
]


@pytest.mark.parametrize("text", SECRETS)
def test_a_key_or_a_password_is_refused_on_every_way_in(sqlite_owner, text):
    owner, known = sqlite_owner, sqlite_owner.add("Harmless.")
    for attempt in (owner.add, owner.run().save, lambda text: owner.call("CorrectMemory", id=known, text=text)):
        with refused("looks like a key or a password"):
            attempt(text)
    (problem,) = owner.call("ImportMemories", memories=[{"memory": {"text": text}}])["problems"]
    owner.run().chat(text, "I will not keep hunter2.")
    owner.run().chat("What was it?", f"You said {text}")

    assert (problem["is_secret"], texts(owner.list("all"))) == (True, ["Harmless.", "What was it?"])


@pytest.mark.parametrize(
    "text",
    [
        "My password is in the safe",
        "I forgot my password again",
        "The key is under the mat",
        "The key is consistency",
        "Fixed in commit 3eb6f2c9d1a04b7c8e5f60718293a4b5c6d7e8f9",
        "See https://docs.test/d/1aB2cD3eF4gH5iJ6kL7mN8oP9qR0sT1uV2wX3yZ/edit",
        "We use sk-learn-compatible-estimators",
    ],
)
def test_talk_about_passwords_is_no_secret(text):
    assert not looks_secret(text)


def test_bad_input_names_its_cause(sqlite_owner):
    for fields, cause in (
        ({"text": " "}, "is empty"),
        ({"text": "x" * 20_001}, "the limit is 20,000"),
        ({"text": "x", "scope": "conversation"}, "needs that conversation's id"),
        ({"text": "x", "expire_time": now()}, "expired already"),
    ):
        with refused(cause):
            sqlite_owner.add(**fields)
