"""Showing, correcting and forgetting."""

import pytest
import sqlalchemy as sa

from housekey.memory.tables import statement_keys, vectors
from tests.memory.rig import texts
from tests.sentinel.rig import refused


def test_a_record_says_where_it_came_from_and_who_read_it(owner):
    writer, reader = owner.run(), owner.run()
    memory_id = writer.save("Rebuild with make clean first", kind="procedure")
    for _ in range(2):
        reader.call("RecordReads", memory_ids=[memory_id])

    record = owner.get(memory_id)

    assert (record["kind"], record["source"], record["conversation"]) == ("procedure", writer.id, writer.conversation)
    assert (record["reason"], record["confidence"]) == ("The agent chose to save it.", 0.8)
    assert [read["run_id"] for read in record["reads"]] == [reader.id]


def test_a_correction_keeps_the_id_and_withdraws_what_repeats_the_old_text(owner_with_model):
    owner = owner_with_model
    memory_id = owner.run("untrusted").save("The dentist is on Friday")
    owner.run().chat("Remind me: the dentist is on Friday?", f"Yes, at the end of the week [{memory_id}].")

    owner.call("CorrectMemory", id=memory_id, text="My car needs new tyres")

    record = owner.get(memory_id)
    assert (record["state"], record["origin"], record["labels"]) == ("current", "owner", ["private"])
    assert "The dentist is on Friday" in texts(record["history"])
    assert (owner.search("dentist week"), owner.search("vehicle")) == ([], ["My car needs new tyres"])
    with refused(f"correct {memory_id} instead"):
        owner.call("CorrectMemory", id=record["history"][0]["id"], text="Again")


def test_forgetting_takes_the_text_and_its_history_off_the_disk(owner_with_model):
    owner, run = owner_with_model, owner_with_model.run()
    owner.put(*(f"Filler number {number}" for number in range(20)))
    run.chat("Remember that my doctor's name is Zyxqua", "Noted: Dr Zyxqua it is.")
    memory_id = run.save("my doctor's name is Zyxqua", owner_words=True)
    owner.call("CorrectMemory", id=memory_id, text="My doctor's name is Qwopzik")
    owner.run().chat("Is it true that my doctor's name is Qwopzik?", "Yes.")
    assert all(word in owner.rig.on_disk() for word in (b"Zyxqua", b"zyxqua", b"Qwopzik", b"qwopzik"))

    gone = owner.call("ForgetMemory", id=memory_id)

    disk = owner.rig.on_disk().lower()
    assert [word for word in (b"zyxqua", b"qwopzik") if word in disk] == []
    assert gone["texts"] == ["My doctor's name is Qwopzik", "my doctor's name is Zyxqua"]
    assert (owner.search("doctor Qwopzik"), len(owner.search("filler", limit=100))) == ([], 20)
    for table in (vectors, statement_keys):
        holders = sa.select(table.c.record).where(table.c.owner == owner.name).distinct()
        assert len(owner.rig.wait(owner.rig.database.all(holders))) <= len(owner.list("all"))


@pytest.mark.parametrize("change", [{"method": "ForgetMemory"}, {"method": "CorrectMemory", "text": "It is a kite"}])
def test_a_reply_that_drew_on_a_record_goes_with_it_though_it_cited_nothing(owner, change):
    memory_id = owner.add("My sister's present is a telescope")
    told, unrelated = owner.run(), owner.run()
    for run in (told, unrelated):
        run.call("RecordReads", memory_ids=[memory_id])
    told.chat("What is my sister's present?", "You chose a telescope.")
    unrelated.chat("Where does my sister live?", "Your sister lives in Pune.")
    owner.run().chat("What did Galileo build?", "He built a telescope.")

    owner.call(change["method"], id=memory_id, text=change.get("text"))

    replies = [each["text"] for each in owner.list() if each["speaker"] == "housekey"]
    assert replies == ["Your sister lives in Pune.", "He built a telescope."]


@pytest.mark.parametrize("saved", ["The user's dentist is Dr. Huber", "Dentist: Dr. Huber", "My dentist is Dr. Huber."])
def test_a_correction_reaches_the_exchange_that_the_fact_came_from(sqlite_owner, saved):
    owner, run = sqlite_owner, sqlite_owner.run()
    memory_id = run.save(saved)
    run.chat("By the way, my dentist is Dr. Huber", "Got it, I'll remember Dr. Huber.")
    owner.run().chat("As I said, Dr. Huber is my dentist", "Yes.")
    owner.run().chat("Ms Huber next door has a dog", "Nice.")

    owner.call("CorrectMemory", id=memory_id, text="My dentist is Dr. Maier")

    assert owner.run().offered("Who is my dentist?") == ["My dentist is Dr. Maier"]
    assert [text for text in texts(owner.list()) if "Huber" in text] == ["Ms Huber next door has a dog"]
    assert texts(owner.get(memory_id)["history"]) == [saved]


def test_changes_are_announced_by_id(owner):
    old = owner.run().save("The NAS is X")
    new = owner.run().save("The NAS is Y", replaces=old)
    proposal = owner.run("untrusted").save("Hello")
    owner.call("ReviewMemory", id=proposal, answer="accept")
    owner.call("ForgetMemory", id=proposal)

    changes = [("added", old), ("added", new), ("superseded", old)]
    changes += [(change, proposal) for change in ("proposed", "updated", "erased")]
    events = owner.events()
    assert [bool(event.pop("run_id")) for event in events] == [True, True, True, True, False, False]
    assert events == [{"change": change, "memory_ids": [memory_id]} for change, memory_id in changes]
