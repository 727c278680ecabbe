"""Speech, through a real Whisper and a real Piper in a real sandbox. The chat apps are stand-ins."""

import random
from contextlib import closing

import grpc
import pytest
from playwright.sync_api import expect

from housekey.v1.files_pb2 import SpeakRequest, TranscribeRequest
from housekey.v1.runs_pb2 import Attachment, CreateRunRequest, WatchRunRequest
from tests.support.chat_apps import Slack, Telegram, json_reply
from tests.support.console import PHONE, link_for, press, running_chromium, watched_pages
from tests.support.discord import Discord
from tests.support.matrix import Matrix
from tests.support.speech import (
    NOTE,
    WORDS,
    as_wav,
    piper_voice,
    samples_of_the_note,
    silence,
    speech_libraries,
    whisper,
)
from tests.support.stack import eventually, processes_with

pytestmark = pytest.mark.thorough
STAND_INS = {"telegram": lambda world, _: Telegram(world), "slack": Slack, "discord": Discord, "matrix": Matrix}


@pytest.fixture(scope="module", autouse=True)
def speech_model(shared_house, tmp_path_factory):
    """A copy of its own, by whose name its sandboxes are found."""
    speech_libraries()
    (folder := tmp_path_factory.mktemp("whisper")).chmod(0o755)
    for file in whisper().iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    for model in (str(folder), ""):
        shared_house.down()
        shared_house.configure({"speech": {"model": model, "idle_seconds": 5, "voice": str(piper_voice())}})
        shared_house.up()
        if model:
            yield model


@pytest.mark.parametrize("kind", STAND_INS)
def test_a_note_is_the_owners_words_unless_it_is_someone_elses(kind, house, operator, world, request):
    server = request.getfixturevalue("synapse" if kind == "matrix" else "app_sockets")
    with closing(STAND_INS[kind](world, server)) as app:
        house.ok("channels", "add", kind, *app.options, "--token-stdin", stdin=app.secrets)
        app.write("11", operator.code(kind))
        house.model.moves += ["Noted.", "That is a shopping list."]

        app.write_voice("11", NOTE)
        app.await_message("Noted.")
        assert WORDS in (own := operator.runs[-1]).prompt
        assert app.text_of(app.await_message("Heard: ")) == f"Heard: {own.prompt}"
        assert "untrusted" not in operator.labels_of(own)

        if kind != "telegram":  # each forward loads the model again, and other tests cover whose a message is
            return
        app.write_voice("11", NOTE, is_forward=True)
        app.await_message("shopping list")
        assert (forwarded := operator.runs[-1]).prompt.startswith('<data from="a quoted or forwarded message">')
        assert WORDS in forwarded.prompt
        assert "untrusted" in operator.labels_of(forwarded)


def test_a_note_gets_a_spoken_reply_once_that_is_asked_for(house, operator, telegram, tmp_path):
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, 11)
    reply = "**Tomorrow** will be [sunny](https://web.test/zebra) and warm.\n\n```\nelephant\n```"
    house.model.moves += ["In text.", reply, "Typed.", "Refused."]
    telegram.write_voice(11, NOTE)
    telegram.await_message("In text.")

    telegram.write(11, "!voice on")
    telegram.await_message("now gets a spoken reply")
    telegram.write_voice(11, NOTE)
    [spoken] = eventually(lambda: telegram.documents, seconds=60)
    telegram.write(11, "And this is typed.")
    telegram.await_message("Typed.")

    assert telegram.await_message("elephant")
    assert (spoken["is_voice"], len(telegram.documents)) == (True, 1)
    (file := tmp_path / "reply.ogg").write_bytes(spoken["content"])
    heard = house.ok("voice", "transcribe", str(file)).lower()
    assert ("sunny and warm" in heard, "zebra" in heard, "elephant" in heard) == (True, False, False)

    refusal = {"ok": False, "error_code": 400, "description": "Bad Request: VOICE_MESSAGES_FORBIDDEN"}
    telegram.refuses_voice = json_reply(refusal, 400)
    telegram.write_voice(11, NOTE)
    eventually(lambda: [each for each in telegram.sent if "could not speak" in each["text"]], seconds=60)
    assert "VOICE_MESSAGES_FORBIDDEN" in telegram.sent[-1]["text"]
    assert telegram.sent[-2]["text"] == "Refused."

    house.ok("voice", "replies", "telegram", "off")
    assert [each["spoken_replies"] for each in house.json("channels", "pairings")] == [False]


@pytest.mark.parametrize(("text", "cause"), [(" … ", "no words"), ("a" * 1501, "At most 1,500 characters")])
def test_what_cannot_be_spoken_is_refused(text, cause, house):
    with pytest.raises(grpc.RpcError, match=cause):
        house.gateway.files.Speak(SpeakRequest(text=text))


def test_bad_recordings_get_a_clear_reply_and_start_no_run(house, operator, telegram):
    operator.add_telegram(telegram)
    operator.pair_telegram(telegram, 11)
    count = len(operator.runs)

    for recording, reply in {
        as_wav(silence(3)): "I heard no words",
        random.Random(1).randbytes(5000): "is broken, or is not audio",
        as_wav(silence(301)): "longer than the limit of 5 minutes",  # though the app says four seconds
        b"": "is empty",
    }.items():
        telegram.write_voice(11, recording)
        telegram.await_message(reply)

    assert len(operator.runs) == count
    assert not [each for each in telegram.sent if "Heard" in each["text"]]


def test_only_the_owners_own_notes_share_a_sandbox_and_it_ends_when_idle(house, speech_model):
    def refuse(is_own):
        with pytest.raises(grpc.RpcError, match="is broken"):
            house.gateway.files.Transcribe(TranscribeRequest(data=b"x", is_own=is_own))

    eventually(lambda: not processes_with(speech_model))
    refuse(is_own=False)
    assert not processes_with(speech_model)
    refuse(is_own=True)
    assert processes_with(speech_model)
    eventually(lambda: not (processes_with(speech_model) or list(house.home.state.glob("workspaces/speech_*"))))


def test_a_long_attachment_is_transcribed_in_pieces_and_is_untrusted(house, operator):
    note = samples_of_the_note()
    files = {"meeting.wav": as_wav(silence(60) + note + silence(240) + note), "torn.mp3": b"ID3"}
    house.model.moves.append("Summed up.")
    attachments = [Attachment(name=name, content=content) for name, content in files.items()]

    run = house.gateway.runs.CreateRun(CreateRunRequest(prompt="Sum it up.", attachments=attachments)).run
    events = [each.event for each in house.gateway.runs.WatchRun(WatchRunRequest(id=run.id))]

    [transcript] = [each.attachment_id for each in events if each.attachment == "meeting.wav.transcript.txt"]
    assert house.ok("files", "get", transcript).count(WORDS) == 2
    progress = [each.progress for each in events]
    assert [each for each in progress if each.startswith("meeting.wav: Transcribed ")]
    assert "torn.mp3: The recording is broken, or is not audio." in progress
    asked = str(house.model.requests[-1])
    assert (WORDS in asked, "There is no transcript" in asked) == (True, True)
    assert "untrusted" in operator.labels_of(run)


def test_the_microphone_button_fills_the_message(house, operator, tmp_path):
    (sound := tmp_path / "note.wav").write_bytes(as_wav(samples_of_the_note()))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    with (
        running_chromium(tmp_path, *flags, f"--use-file-for-fake-audio-capture={sound}") as browser,
        watched_pages(browser) as new_page,
    ):
        (page := new_page(**PHONE)).goto(link_for(house))
        (field := page.get_by_label("Message", exact=True)).fill("Note:")
        press(page, "Dictate")
        page.get_by_role("button", name="Stop recording", exact=True).wait_for()
        # It records in real time, and a refresh must not hide that it does.
        page.evaluate("refresh().then(() => new Promise(done => setTimeout(done, 6000)))")
        press(page, "Stop recording")

        expect(field).not_to_have_value("Note:")
        assert field.input_value().startswith("Note: ")
        assert {"milk", "bread", "weather", "tomorrow", "morning"} & set(field.input_value().split())
