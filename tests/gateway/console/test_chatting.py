"""What the chat shows is what the model gets, once. In real Chromium, at phone width."""

import threading

import pytest
from playwright.sync_api import expect

from housekey.v1 import runs_pb2 as pb
from tests.support.at_rest import stored
from tests.support.console import press, say
from tests.support.model import Model, call, shell
from tests.support.stack import eventually, labels_of

pytestmark = pytest.mark.thorough


@pytest.fixture
def model(bare):
    with Model() as model:
        model.use_in(bare)
        yield model


@pytest.fixture
def page(model, phone):
    return phone


@pytest.fixture
def slow_reply():
    """A function from the first words of a reply to a move that stalls after them."""
    is_over = threading.Event()

    def reply(words):
        yield words
        while not is_over.wait(0.1):
            yield " "

    yield reply
    is_over.set()


def pick(page, name, content="Something."):
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Attach files").first.tap()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content.encode()})


def runs_in(stack, page):
    return stack.gateway.runs.ListRuns(pb.ListRunsRequest(conversation_id=page.url.partition("/chat/")[2])).runs


def await_quiet(page, messages):
    expect(page.locator(".said")).to_have_text(messages)
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)


def heard(model):
    return "\n".join(model.said("user"))


def lose_a_response(page):
    page.route("**/chat", lambda route: (route.fetch(), route.abort()), times=1)


def test_messages_in_quick_succession_all_arrive_in_order(page, model):
    held = []
    page.route("**/chat", lambda route: held.append(route), times=1)
    say(page, "Alpha.")
    say(page, "Bravo.")
    page.keyboard.type("Char")
    expect(page.get_by_text("Sending…")).to_be_visible()
    held[0].continue_()
    await_quiet(page, ["Alpha.", "Bravo."])

    # The page cannot load again between these two.
    page.route("**/chat/*", lambda route: route.abort())
    page.keyboard.type("lie.")
    with page.expect_response("**/chat"):
        press(page, "Send")
    with page.expect_response("**/chat"):
        say(page, "Charlie.")
    page.unroute("**/chat/*")
    page.reload()

    await_quiet(page, ["Alpha.", "Bravo.", "Charlie.", "Charlie."])
    assert [heard(model).count(word) for word in ("Alpha.", "Bravo.", "Charlie.")] == [1, 1, 2]
    page.go_back()
    expect(page.get_by_role("heading", name="Conversations")).to_be_visible()


def test_trying_again_after_a_lost_response_sends_nothing_twice(bare, page, model):
    def send_twice(words, meanwhile):
        lose_a_response(page)
        say(page, words)
        expect(page.get_by_role("alert")).to_contain_text("try again")
        expect(page.get_by_label("Message", exact=True)).to_have_value(words)
        expect(meanwhile).to_be_visible()
        with page.expect_response("**/chat") as second_try:
            press(page, "Send")
        assert second_try.value.ok

    model.moves += ["Booked.", call("ask_owner", question="Which card?"), "Paid."]
    send_twice("Book it.", page.get_by_role("link", name="Book it."))
    await_quiet(page, ["Book it."])
    # The first try starts a run, and the second meets it under way. Then the other way round.
    send_twice("Pay it.", page.get_by_placeholder("Your answer"))
    send_twice("The blue one.", page.get_by_text("Paid."))
    await_quiet(page, ["Book it.", "Pay it.", "The blue one."])
    assert [run["prompt"] for run in bare.json("runs", "list")][-2:] == ["Book it.", "Pay it."]
    assert len(model.requests) == 3

    lose_a_response(page)
    say(page, "Thanks.")
    expect(page.get_by_role("alert")).to_be_visible()
    say(page, "Thanks, and goodbye.")
    await_quiet(page, ["Book it.", "Pay it.", "The blue one.", "Thanks.", "Thanks, and goodbye."])


def test_an_answer_with_a_file_reaches_the_run_that_asked(bare, page, model):
    model.moves += [call("ask_owner", question="Which invoice?"), shell("cat ~/attachments/*/*"), "Filed.", "Welcome."]
    say(page, "File the invoice.")
    expect(page.get_by_placeholder("Your answer")).to_be_visible()
    pick(page, "invoice.txt", "Number 4711.")
    say(page, "This one.")

    expect(page.get_by_text("Filed.")).to_be_visible()
    expect(page.locator(".file")).to_have_text("invoice.txt")
    await_quiet(page, ["File the invoice.", "This one."])
    (run,) = runs_in(bare, page)
    assert "This one." in (answer := model.said("user")[-1])
    assert "invoice.txt" in answer
    assert "Number 4711." in model.said("tool")[-1]
    assert "untrusted" in labels_of(bare, run.id)
    expect(page.get_by_text("not read")).to_have_count(0)


def test_the_command_line_answers_with_a_file(bare, model, tmp_path):
    model.moves += [call("ask_owner", question="Which?"), shell("cat ~/attachments/*/*"), "Done."]
    run = bare.gateway.start("Ask me.")
    eventually(lambda: bare.gateway.runs.GetRun(pb.GetRunRequest(id=run.id)).run.question)
    (tmp_path / "note.txt").write_text("In the note.")
    bare.ok("runs", "answer", run.id, "See the note.", "--attach", tmp_path / "note.txt")
    eventually(lambda: bare.gateway.runs.GetRun(pb.GetRunRequest(id=run.id)).run.result)
    assert "In the note." in model.last_heard


def test_what_a_stopped_run_showed_reaches_the_model_once(page, model, slow_reply):
    model.moves += [slow_reply("Once upon a time"), "there was a fox.", "Welcome."]
    say(page, "Tell a story.")
    expect(page.locator(".reply")).to_contain_text("Once upon a time")
    pick(page, "fox.txt")
    say(page, "With a fox in it.")
    expect(page.locator(".reply .said")).to_have_text("With a fox in it.")
    press(page, "Stop")
    expect(page.get_by_text("The last file was not read before the run ended")).to_be_visible()

    messages = ["Tell a story.", "With a fox in it."]
    for words in ("Go on.", "Lovely."):
        say(page, words)
        await_quiet(page, messages := [*messages, words])
        assert [heard(model).count(each) for each in ("Once upon a time", *messages)] == [1] * (len(messages) + 1)
    assert heard(model).index("Once upon") < heard(model).index("With a fox") < heard(model).index("Go on.")


def test_a_message_that_was_stopped_unread_brings_its_label(bare, model, slow_reply):
    gateway = bare.gateway
    model.moves += [slow_reply("Working"), "Seen."]
    first = gateway.start("Work.")
    eventually(lambda: model.requests)
    forward = pb.CreateRunRequest(prompt="A stranger's words.", conversation_id=first.conversation_id, untrusted=True)
    forward.join = True
    queued = gateway.start(forward)
    assert queued.id != first.id
    for run in (queued, first):
        gateway.runs.CancelRun(pb.CancelRunRequest(id=run.id))

    last = gateway.wait(gateway.start(pb.CreateRunRequest(prompt="Well?", conversation_id=first.conversation_id)).id)

    assert "A stranger's words." in heard(model)
    assert "untrusted" in labels_of(bare, last.id)


def test_what_was_forgotten_in_an_unread_message_stays_forgotten(bare, model, slow_reply):
    model.moves += [slow_reply("Working"), "Seen."]
    first, runs = bare.gateway.start("Work."), bare.gateway.runs
    eventually(lambda: model.requests)
    runs.SteerRun(pb.SteerRunRequest(id=first.id, message="Mind the gate. The word is quince."))
    runs.CancelRun(pb.CancelRunRequest(id=first.id))
    runs.ScrubTranscripts(pb.ScrubTranscriptsRequest(texts=["The word is quince"]))

    bare.gateway.wait(bare.gateway.start(pb.CreateRunRequest(prompt="Well?", conversation_id=first.conversation_id)).id)

    assert "Mind the gate." in heard(model)
    assert "quince" not in heard(model)


def test_a_message_that_adds_a_restriction_joins_no_run(bare, model):
    model.moves += [call("ask_owner", question="Which?")]
    first = bare.gateway.start("Ask me.")
    eventually(lambda: model.requests)
    request = pb.CreateRunRequest(prompt="Only read.", conversation_id=first.conversation_id, join=True, research=True)
    second = bare.gateway.start(request)
    bare.gateway.runs.CancelRun(pb.CancelRunRequest(id=first.id))
    assert (bare.gateway.wait(second.id).prompt, list(second.restrictions)) == ("Only read.", ["read only"])


def test_a_reply_that_streamed_for_minutes_keeps_its_start(bare, page, model):
    model.moves += ["The start."]
    say(page, "Write at length.")
    await_quiet(page, ["Write at length."])
    # The pieces that five minutes of streaming leave behind.
    (run,), words = runs_in(bare, page), [f" w{number}" for number in range(6000)]
    with stored(bare.home, "agent") as database, database:
        database.executemany(
            "INSERT INTO run_events (owner, run_id, create_time, payload) "
            "SELECT owner, id, end_time, ? FROM runs WHERE id = ?",
            [(pb.RunEvent(text=word).SerializeToString(), run.id) for word in words],
        )

    for address in (page.url, f"/runs/{run.id}"):
        page.goto(address)
        assert " ".join(page.locator(".prose").all_inner_texts()) == "The start." + "".join(words)
        expect(page.get_by_text("has all of it")).to_have_count(0)


def test_each_picked_file_stays_until_it_is_removed(bare, page):
    names = ["first.txt", f"a-{'very-' * 12}long-name.txt", "third.txt"]
    for name in names:
        pick(page, name)
    page.get_by_role("button", name=f"Remove {names[1]}").get_by_text("×").tap()
    expect(page.get_by_label("No memory")).not_to_be_checked()
    expect(page.get_by_label("Read only")).not_to_be_checked()
    say(page, "Two files.")

    expect(page.locator(".file")).to_have_text(["first.txt", "third.txt"])
    expect(page.locator(".files button")).to_have_count(0)
    await_quiet(page, ["Two files."])


def test_ragged_tables_stay_text_and_others_are_tables(page, model):
    ragged = "\n\n".join([f"{'|a' * 256}|\n{'|-' * 256}|\n" + "x\n" * 256] * 4)
    model.moves += ["| Day | Fare |\n|---|--:|\n| Monday | 59 |\n| Tuesday |", ragged]
    say(page, "Fares?")
    await_quiet(page, ["Fares?"])
    say(page, "More?")
    await_quiet(page, ["Fares?", "More?"])
    expect(page.locator(".prose").last).to_contain_text("|a|a|a")
    expect(page.locator("td")).to_have_text(["Monday", "59", "Tuesday", ""])
    assert len(page.content()) < 30_000
