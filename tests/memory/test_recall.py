"""Word forms, slips, days, the reranker and the multilingual model. The models are the real ones."""

import json
import threading
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime

import numpy as np
import pytest
from safetensors.numpy import save_file

from housekey.common.model_folders import folder_of
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL, DEFAULT_MULTILINGUAL_MODEL, DEFAULT_RERANKING_MODEL
from housekey.evaluation.demo.local_server import LocalServer, Reply
from housekey.formats.language.detection import is_foreign
from housekey.formats.language.words import index_terms
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.encoder import Encoder, Network
from housekey.memory.retrieval.models import Model, fetch
from housekey.memory.retrieval.periods import periods_in
from housekey.memory.retrieval.reindexing import reindex_batch
from housekey.memory.retrieval.reranker import Reranker
from housekey.memory.tables import memories
from tests.memory.rig import Owner, Rig, texts
from tests.support.stack import eventually

FORMS = {
    "मैंने नई किताबें खरीदीं": ["किताब", "किताबों"],
    "यह ज़मीन हमारी है": ["जमीन"],
    "I moved to München last spring": ["Muenchen", "munchen"],
    "The train to Koeln is late": ["Köln"],
    "Die Häuser sind alt": ["Haus", "Haeuser"],
    "Compré dos canciones nuevas": ["canción", "cancion"],
    "Les chevaux dorment dehors": ["cheval"],
    "Ostin kaksi taloa järven rannalta": ["talossa"],
    "Kitaplarımı masada bıraktım": ["kitap"],
    "Mieszkam w Łodzi z kotami": ["lodzi", "kot"],
    "ذهبت إلى المدرسة": ["مدرسة"],
    "her bday was sooo goooood": ["birthday", "good"],
}
GERMAN = "Der Termin beim Zahnarzt ist am Freitag."


def fetched(model, home):
    fetch(model, folder := folder_of(model, home))
    return folder


@contextmanager
def running(rig, name):
    job = rig.background(next(job for job in rig.service.jobs if name in repr(job))())
    try:
        yield
    finally:
        job.cancel()


@contextmanager
def hub_with(files, monkeypatch, cache):
    """A stand-in for Hugging Face, and an empty cache."""

    def answer(request):
        if (body := files.get(request.path.rpartition("/")[2])) is None:
            return Reply(404, headers={"X-Error-Code": "EntryNotFound"})
        return Reply(200, body, headers={"ETag": '"1"', "X-Repo-Commit": "0" * 40})

    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    with LocalServer(answer) as hub:
        template = f"http://{hub.address}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield hub


def test_a_word_finds_its_other_forms_and_spellings(owner):
    owner.put(*FORMS)

    for text, queries in FORMS.items():
        assert {query: owner.search(query) for query in queries} == {query: [text] for query in queries}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GERMAN, True),
        ("Mi hermana vive en Sevilla", True),
        ("今天玩成语接龙游戏", True),
        ("haha yeah same", False),
        ("omg sooo tired rn", False),
        ("plumber Bob", False),
        ("Dinner with José Álvarez", False),
        ("https://example.test/de/über id=77 ok", False),
    ],
)
def test_only_what_is_surely_not_english_is_foreign(text, expected):
    assert is_foreign(text) == expected


def test_an_old_index_is_rebuilt_while_search_works_and_a_kill_loses_nothing(owner, monkeypatch):
    rig, houses = owner.rig, [f"Die Häuser am Platz {number} sind alt" for number in range(3)]
    with monkeypatch.context() as as_released:
        as_released.setattr(word_index, "VERSION", 0)
        as_released.setattr(word_index, "_terms_of", lambda record, zone: index_terms(record.text))
        owner.put(*houses)
    monkeypatch.setattr("housekey.memory.retrieval.reindexing._BATCH", 2)

    def state():
        return owner.call("GetMemoryStatus")["unindexed_count"], len(owner.search("Häuser")), len(owner.search("Haus"))

    assert state() == (3, 3, 0)
    rig.wait(reindex_batch(rig.database))
    assert state() == (1, 3, 2)
    with monkeypatch.context() as killed:  # after the old terms have gone, and before the new ones are in
        killed.setattr(word_index, "add", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            rig.wait(reindex_batch(rig.database))
    assert state() == (1, 3, 2)
    with running(rig, "reindex"):
        eventually(lambda: state() == (0, 3, 3))


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_slip_on_either_side_is_forgiven_but_another_word_is_not(owner_with_model):
    owner = owner_with_model
    owner.put("Ask Zbigniew", "the calender is full", "icecream", "a sea horse", "the listing")

    def by_words(query):
        """Whatever the embeddings say."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Encoder, "encode_query", lambda *_: None)
            return owner.search(query)

    assert by_words("Zbigneiw") == by_words("zbignew") == ["Ask Zbigniew"]
    assert by_words("calendar") == ["the calender is full"]
    assert by_words("ice cream") == ["icecream"]
    assert by_words("seahorse") == ["a sea horse"]
    assert by_words("lasting") == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_nonsense_finds_nothing(owner_with_model):
    owner = owner_with_model
    owner.put("xoxo", "lol", "q3 qa", "zzz", "asap", "ok thx", "My eye doctor is Dr Rao.", "The wifi is called zxqvk.")

    for nonsense in ("qwzxv", "asdfghjkl", "xkqzw vbnmq", "what is qwzxv?", "zzxzzq", "blorptastic"):
        assert (nonsense, owner.search(nonsense), owner.run().recall(nonsense)) == (nonsense, [], [])
    assert owner.search("zxqvk")[0] == "The wifi is called zxqvk."
    assert owner.search("ophthalmologist") == ["My eye doctor is Dr Rao."]


@pytest.mark.parametrize(
    ("text", "first", "days"),
    [
        ("the day before yesterday", "2026-01-12", 1),
        ("c u tmrw", "2026-01-15", 1),
        ("last Wednesday", "2026-01-07", 1),
        ("next fri", "2026-01-16", 1),
        ("last weekend", "2026-01-10", 2),
        ("a couple of weeks ago", "2025-12-29", 7),
        ("3 years ago", "2023-01-01", 365),
    ],
)
def test_days_are_counted_from_when_it_was_said(text, first, days):
    ((start, end),) = periods_in(text, date(2026, 1, 14), [])
    assert (str(start), (end - start).days) == (first, days)


def test_a_turn_is_found_by_the_day_that_it_tells_of(owner):
    owner.move_to("Asia/Tokyo")
    said = datetime(2023, 5, 7, 20, tzinfo=UTC)
    told = ("We sailed yesterday.", "We rowed last year.", "We swam.")
    owner.put(*({"text": text, "time": said} for text in told))

    assert owner.search("7 May 2023") == ["We sailed yesterday."]
    assert owner.search("2022") == ["We rowed last year."]


def test_the_converted_reranker_scores_as_its_makers_say(tmp_path):
    """The figures are those of the model's card."""
    network = Network(fetched(DEFAULT_RERANKING_MODEL, tmp_path), 256)
    passages = (
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    )
    pairs = [network.tokenizer.encode(("How many people live in Berlin?", each)) for each in passages]

    assert [network.run(pair).item() for pair in pairs] == pytest.approx([8.61, -4.32], abs=0.4)


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_reranker_puts_the_answer_before_what_only_repeats_the_question(owner_with_model, monkeypatch, tmp_path):
    fetched(DEFAULT_RERANKING_MODEL, tmp_path)
    owner, question = owner_with_model, "Who is my landlord?"
    answer = "Mr Okafor is my landlord, and he has a shop down the road."
    owner.put(answer, "Landlords can be difficult.")

    assert owner.search(question)[0] == texts(owner.run().recall(question))[0] == answer
    monkeypatch.setattr(Reranker, "reorder", lambda _, query, candidates, *rest: candidates)
    assert owner.search(question)[0] != answer


def test_the_multilingual_model_takes_over_for_the_owner_who_needs_it(owner_with_model, tmp_path):
    fetched(DEFAULT_MULTILINGUAL_MODEL, tmp_path)
    ana, ben = owner_with_model, Owner(owner_with_model.rig)
    ana.put("My car needs new tyres.")
    ben.put("Tea is good.", {"text": "Das ist mir völlig egal.", "speaker": "Ben"})

    ana.add(GERMAN)

    def status(owner):
        return [owner.call("GetMemoryStatus")[name] for name in ("embedding_model", "unindexed_count")]

    assert (status(ana), status(ben)) == ([DEFAULT_MULTILINGUAL_MODEL, 2], [DEFAULT_EMBEDDING_MODEL, 0])
    assert ana.search("When do I see the dentist?")[0] == GERMAN
    assert ana.search("vehicle") == ["My car needs new tyres."]
    with running(ana.rig, "Embedder"):
        eventually(lambda: status(ana)[1] == 0)
    assert ana.search("Braucht das Auto Reifen?") == ["My car needs new tyres."]
    assert ana.search("qwzxv") == []
    used = ben.rig.wait(ben.rig.database.all(memories.select().where(memories.c.owner == ben.name)))
    assert {row.embedded_with for row in used} == {DEFAULT_EMBEDDING_MODEL}


def test_without_the_other_models_search_goes_on_and_says_so(monkeypatch, tmp_path):
    usual = fetched(DEFAULT_EMBEDDING_MODEL, tmp_path)
    with hub_with({}, monkeypatch, tmp_path), closing(Rig(tmp_path / "home", model=DEFAULT_EMBEDDING_MODEL)) as rig:
        (link := folder_of(DEFAULT_EMBEDDING_MODEL, tmp_path)).parent.mkdir(parents=True)
        link.symlink_to(usual)
        owner = Owner(rig)
        owner.put("My car needs new tyres.", "My van is red.", GERMAN)

        found = owner.call("SearchMemories", query="vehicle")

        assert set(texts(found["memories"])) == {"My car needs new tyres.", "My van is red."}
        languages, reranking = found["notes"]
        assert f"across languages: {DEFAULT_MULTILINGUAL_MODEL} could not be fetched" in languages
        assert f"not reranked: {DEFAULT_RERANKING_MODEL} could not be fetched" in reranking
        status = owner.call("GetMemoryStatus")
        assert (status["search_notes"], status["embedding_model"]) == (found["notes"], DEFAULT_EMBEDDING_MODEL)


def test_a_hub_out_of_reach_is_given_up_at_once_and_a_second_try_holds_nobody_up(own_rig, monkeypatch, tmp_path):
    with hub_with({}, monkeypatch, tmp_path):
        model = Model("acme/small", tmp_path, Encoder)
    assert own_rig.wait(model.get(10)) is None
    assert "refused" in (problem := own_rig.wait(model.problem()))

    release, ended = threading.Event(), []
    monkeypatch.setattr("housekey.memory.retrieval.models.RETRY_SECONDS", 0)
    monkeypatch.setattr("housekey.memory.retrieval.models.fetch", lambda *_: ended.append(release.wait(10)))
    assert (own_rig.wait(model.get(None)), own_rig.wait(model.problem()), ended) == (None, problem, [])
    release.set()
    eventually(lambda: ended)


def test_with_no_model_search_says_that_it_goes_by_words(sqlite_owner):
    notes = sqlite_owner.call("SearchMemories", query="tea")["notes"]

    assert notes == ["Search goes by words alone: memory.embedding_model is empty."]


def test_a_model_of_another_kind_is_refused_with_its_cause(own_rig, monkeypatch, tmp_path):
    embedder = fetched(DEFAULT_EMBEDDING_MODEL, tmp_path)
    save_file({"weight": np.zeros(1)}, tmp_path / "weights")
    files = {"tokenizer.json": b"{}", "config.json": json.dumps({"model_type": "t5"}).encode()}
    files["model.safetensors"] = (tmp_path / "weights").read_bytes()
    with hub_with(files, monkeypatch, tmp_path):
        for name, cause in (("acme/t5", "no plain BERT model"), (str(embedder), "no cross-encoder")):
            model = Model(name, tmp_path, Reranker)
            assert own_rig.wait(model.get(None)) is None
            assert cause in own_rig.wait(model.problem())


def test_a_model_is_unloaded_when_idle_and_comes_back(own_rig, tmp_path):
    model = Model(str(fetched(DEFAULT_EMBEDDING_MODEL, tmp_path)), tmp_path, Encoder)
    first = own_rig.wait(model.get(None))

    model.unload_if_idle(60)
    assert own_rig.wait(model.get(None)) is first
    model.unload_if_idle(0)
    assert own_rig.wait(model.get(None)) not in (None, first)
