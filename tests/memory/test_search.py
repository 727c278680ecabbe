from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from housekey.common.model_folders import folder_of
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL
from housekey.common.times import now
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.memory.retrieval.catalog import Catalog
from housekey.memory.retrieval.periods import periods_in
from housekey.memory.retrieval.readers import Reader
from housekey.memory.tables import memories
from tests.memory.rig import Owner, texts
from tests.sentinel.rig import refused
from tests.support.stack import eventually

IN_MANY_SCRIPTS = {
    "今天玩成语接龙游戏": ["成语接龙", "成语", "龙"],
    "明日は東京タワーに行きます": ["東京", "タワー"],
    "내일 서울에서 회의가 있어요": ["서울", "회의"],
    "พรุ่งนี้ไปเชียงใหม่": ["เชียงใหม่"],
    "मुझे काम पसंद है": ["काम"],
    "चीनी कम डालना": ["कम"],
    "Мы купили новую машину": ["машина"],
    "ذَهَبْتُ إلى السُّوق": ["السوق"],
    "Café in der Königstraße": ["cafe", "KONIGSTRASSE"],
    "She writes C++ and bought a 🚲": ["c++", "🚲", "buy"],
}


def test_words_are_found_in_any_script(owner):
    owner.put(*IN_MANY_SCRIPTS)

    for text, queries in IN_MANY_SCRIPTS.items():
        assert [owner.search(query) for query in queries] == [[text]] * len(queries)


def test_any_text_is_a_valid_query(owner_with_model):
    owner_with_model.put("The boiler was serviced.")

    @settings(max_examples=25)
    @given(st.text())
    @example('"a" OR NEAR(b* -c) ^d: \' \\ & !e:* <-> \0')
    @example("31 February 2023, 1999-13-45, in may " + "long " * 9000)
    def check(text):
        assert "The boiler was serviced." in owner_with_model.search(f"boiler {text}")
        assert len(owner_with_model.search(text)) <= 2

    check()


def test_meaning_finds_what_shares_no_word(owner_with_model):
    owner = owner_with_model
    owner.put("My car needs new tyres.", "The dentist is on Friday.", "मुझे काम पसंद है")

    assert owner.search("vehicle maintenance", method="words") == []
    assert owner.search("vehicle maintenance") == ["My car needs new tyres."]
    assert owner.search("teeth", method="meaning", limit=1) == ["The dentist is on Friday."]
    # An English model sees all Hindi as alike.
    assert owner.search("कम") == []


@pytest.fixture(params=["ranking", "query"])
def with_one_filter(request, monkeypatch):
    """Records are filtered before ranking and again in SQL, and either must be enough."""
    if request.param == "query":
        monkeypatch.setattr(Catalog, "visible_to", lambda catalog, reader: catalog["position"] > 0)
    else:
        monkeypatch.setattr(Reader, "may_read", lambda reader: True)


@pytest.mark.usefixtures("with_one_filter")
def test_a_run_finds_only_what_is_in_its_scope_and_fresh_and_for_its_use(owner, pass_time):
    run = owner.run()
    owner.put(
        "kiwi for all",
        {"text": "kiwi here", "scope": "conversation", "conversation": run.conversation},
        {"text": "kiwi elsewhere", "scope": "conversation", "conversation": "another"},
        {"text": "kiwi on request", "use": "on-request"},
        {"text": "kiwi for no model", "use": "owner-only"},
        {"text": "kiwi untrusted", "labels": ["untrusted"]},
        {"text": "kiwi expired", "expire_time": now() + timedelta(hours=1)},
    )
    owner.call("CorrectMemory", id=owner.add("kiwi superseded"), text="plum")
    pass_time(hours=2)

    def endings(found):
        return {text.removeprefix("kiwi ") for text in found}

    unasked = {"for all", "here"}
    assert endings(texts(run.call("FindForRun", query="kiwi", automatic=True)["matches"])) == unasked
    assert endings(texts(run.recall("kiwi"))) == unasked | {"on request", "untrusted"}
    assert endings(owner.search("kiwi")) == unasked | {"on request", "untrusted", "elsewhere", "for no model"}


def test_a_shortlist_keeps_the_best(sqlite_owner, monkeypatch):
    monkeypatch.setattr("housekey.memory.retrieval.ranking._SHORTLIST", 2)
    sqlite_owner.put("red kiwi", "ripe red kiwi", *(f"kiwi {number}" for number in range(9)))

    assert sqlite_owner.search("ripe red kiwi") == ["ripe red kiwi", "red kiwi"]


def test_records_out_of_scope_do_not_crowd_out_the_rest(owner):
    owner.put("a kiwi among many other words", *({"text": f"kiwi {n}", "use": "owner-only"} for n in range(30)))

    assert texts(owner.run().recall("kiwi")) == ["a kiwi among many other words"]


def test_another_user_gets_only_what_is_shared_and_as_untrusted(owner_with_model):
    ana, ben = owner_with_model, Owner(owner_with_model.rig)
    ben.add("Tea is good.")
    secret, shared = ana.add("The surprise party is in the barn."), ana.add("Bins go out early.", scope="shared")

    assert ben.search("The surprise party is in the barn.") == []
    readable = ben.rig.wait(ben.rig.database.all(memories.select().where(Reader(ben.name).may_read())))
    assert [row.id for row in readable if row.owner != ben.name] == [shared]
    assert [(each["id"], each["labels"]) for each in ben.run().recall("bins")] == [(shared, ["private", "untrusted"])]
    assert ben.run().offered("bins") == []
    for method, fields in (("GetMemory", {}), ("ForgetMemory", {}), ("CorrectMemory", {"text": "Mine."})):
        for memory_id in (secret,) if method == "GetMemory" else (secret, shared):
            with refused("There is no memory"):
                ben.call(method, id=memory_id, **fields)
    assert ana.name in str(ben.call("GetMemory", id=shared))
    assert texts(ben.list("all")) == ["Tea is good."]
    ana.call("ForgetMemory", id=shared)
    assert ben.search("bins") == []


def test_an_unused_memory_fades_among_its_equals_and_use_brings_it_back(owner):
    owner.put({"text": "plumber Bob", "time": now()}, {"text": "plumber Ann", "time": now() - timedelta(days=700)})
    assert owner.search("plumber") == ["plumber Bob", "plumber Ann"]

    owner.run().call("RecordReads", memory_ids=[owner.list()[1]["id"]])

    assert owner.search("plumber") == ["plumber Ann", "plumber Bob"]


def test_the_speaker_the_date_and_the_question_before_count(owner):
    def said(speaker, month, text):
        return {
            "speaker": speaker,
            "conversation": str(month),
            "time": datetime(2023, month, 9, tzinfo=UTC),
            "text": text,
        }

    owner.put(
        said("Ana", 3, "We hiked in Wales."),
        said("Ana", 6, "We hiked in Spain."),
        said("Ben", 9, "We hiked in Italy."),
        said("Ana", 11, "What did you name the puppy?"),
        said("Ben", 11, "Biscuit!"),
    )

    assert owner.search("Where did they hike in March 2023?")[0] == "We hiked in Wales."
    assert owner.search("Where did Ana hike?")[:2] == ["We hiked in Spain.", "We hiked in Wales."]
    assert owner.search("What is the name of Ben's puppy?")[0] == "Biscuit!"


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("on 8 May, 2023", ["2023-05-08", "2023-05-09"]),
        ("2024-03", ["2024-03-01", "2024-04-01"]),
        ("in June", ["2025-06-01", "2025-07-01"]),
        ("last week", ["2026-01-05", "2026-01-12"]),
        ("may April come", []),
    ],
)
def test_a_query_names_days(query, days):
    assert [str(day) for period in periods_in(query, date(2026, 1, 14), [2025]) for day in period] == days


@pytest.mark.parametrize(("zone", "found"), [("America/Los_Angeles", "Late"), ("Asia/Tokyo", "Early")])
def test_the_day_that_a_query_names_is_the_owners(sqlite_owner, zone, found):
    sqlite_owner.move_to(zone)
    early, late = datetime(2024, 2, 29, 20, tzinfo=UTC), datetime(2024, 3, 2, 4, tzinfo=UTC)
    sqlite_owner.put({"text": "Early", "time": early}, {"text": "Late", "time": late})

    assert sqlite_owner.search("2024-03-01") == [found]


@pytest.mark.parametrize("database", ["sqlite"])
def test_without_a_model_words_carry_on_and_a_new_model_indexes_in_the_background(
    own_rig, owner_with_model, monkeypatch, tmp_path
):
    owner = Owner(own_rig)
    (tmp_path / "mine").symlink_to(folder_of(DEFAULT_EMBEDDING_MODEL, tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with LocalServer(lambda request: Reply(404)) as hub:
        template = f"http://{hub.address}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        own_rig.restart("acme/absent")
        owner.connect()
        assert (owner.search("tyres"), hub.requests) == ([], [])

        owner.add("My car needs new tyres.")

        assert hub.requests
    assert owner.search("tyres") == ["My car needs new tyres."]
    assert "acme/absent could not be fetched" in owner.call("GetMemoryStatus")["embedding_problem"]

    own_rig.restart(str(tmp_path / "mine"))
    owner.connect()
    assert (owner.call("GetMemoryStatus")["unindexed_count"], owner.search("vehicle")) == (1, [])
    job = own_rig.background(next(job for job in own_rig.service.jobs if "Embedder" in repr(job))())
    eventually(lambda: owner.call("GetMemoryStatus")["unindexed_count"] == 0)
    job.cancel()
    assert owner.search("vehicle") == ["My car needs new tyres."]


def test_a_record_from_before_topics_is_found_and_listed_before_it_is_sorted(sqlite_owner, monkeypatch):
    monkeypatch.setattr("housekey.memory.store.topic_of", lambda record: "")
    sqlite_owner.put("The ferry leaves at nine.")

    assert sqlite_owner.search("ferry") == ["The ferry leaves at nine."]
    assert [each["topic"] for each in sqlite_owner.call("ListMemories")["memories"]] == [""]
