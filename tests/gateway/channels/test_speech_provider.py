"""Transcription by a provider. The providers are a stand-in, written from their documentation."""

from email import message_from_bytes, policy
from pathlib import PurePath

import grpc
import pytest

from housekey.v1.connections_pb2 import SetModelRequest
from housekey.v1.files_pb2 import TranscribeRequest
from housekey.v1.runs_pb2 import Attachment, CreateRunRequest, WatchRunRequest
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model
from tests.support.chat_apps import json_reply

PATHS = {"openai-speech": "/v1/audio/transcriptions", "groq-speech": "/openai/v1/audio/transcriptions"}
SURE = {"avg_logprob": -0.2, "compression_ratio": 1.1, "no_speech_prob": 0.01}
SAID = {
    b"speech": (4.2, [{"text": " Buy milk."} | SURE, {"text": " la la"} | SURE | {"avg_logprob": -1.7}]),
    b"silence": (3.0, [{"text": " Thank you for watching."} | SURE | {"no_speech_prob": 0.9}]),
    b"long": (400.0, [{"text": " On and on."} | SURE]),
}


@pytest.fixture(autouse=True)
def _disconnect(house):
    yield
    for each in house.json("connections", "list"):
        if each["connector"] in PATHS:
            house.ok("disconnect", each["connector"])
    house.model.use_in(house)


def connect(house, world, name):
    """Returns the list that each form's fields are added to."""
    forms = []

    def answer(request):
        if request.headers["Authorization"] != f"Bearer {world.token}":
            return json_reply({"error": {"message": "Incorrect API key provided."}}, 401)
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
        forms.append(form := {part.get_param("name", header="content-disposition"): part for part in parts})
        said = SAID.get(form["file"].get_payload(decode=True))
        if not said or PurePath(form["file"].get_filename()).suffix not in (".ogg", ".mp3", ".webm", ".wav"):
            return json_reply({"error": {"message": "Invalid file format."}}, 400)
        more = {"duration": said[0], "segments": said[1]}
        text = {"text": "".join(each["text"] for each in said[1])}
        return json_reply(text | (more if form["response_format"].get_payload() == "verbose_json" else {}))

    world.routes[PATHS[name]] = answer
    house.ok("connect", name, "--token-stdin", stdin=world.token)
    return forms


def transcribe(house, data, name="Ana's salary.oga"):
    return house.gateway.files.Transcribe(TranscribeRequest(data=data, name=name, is_own=True)).text


@pytest.mark.parametrize("name", PATHS)
def test_a_connected_provider_gets_the_recording_and_not_its_name(name, house, world):
    forms = connect(house, world, name)

    assert [transcribe(house, b"speech") for _ in range(2)] == ["Buy milk. [unclear]"] * 2
    assert {form["file"].get_filename() for form in forms} == {"recording.ogg"}
    assert forms[0]["model"].get_payload().startswith("whisper-")


def test_it_may_share_its_host_with_the_model(house, world):
    model = Model(api=MODEL_API_CHAT, base_url="https://api.openai.com/v1", name="gpt-5-mini")
    house.gateway.connections.SetModel(SetModelRequest(model=model, key="made-up-key-of-the-model"))
    connect(house, world, "openai-speech")
    assert transcribe(house, b"speech").startswith("Buy milk.")

    world.requests.clear()
    call = 'curl -s -H "Authorization: Bearer $OPENAI_SPEECH_KEY" --json {} https://api.openai.com/v1/chat/completions'
    assert "deny" in house.ok("exec", "--", "sh", "-c", f"{call} -i")
    assert not world.requests


def test_silence_and_bad_recordings_get_no_transcript(house, world):
    connect(house, world, "openai-speech")
    for data, cause in {b"silence": "no words", b"torn": "Invalid file format", b"long": "limit of 5 minutes"}.items():
        with pytest.raises(grpc.RpcError, match=cause):
            transcribe(house, data)

    world.routes[PATHS["openai-speech"]] = lambda _: json_reply({"error": {"message": "Incorrect API key."}}, 401)
    with pytest.raises(grpc.RpcError, match="housekey connect openai-speech"):
        transcribe(house, b"speech")


def test_an_attachment_goes_there_too_and_is_untrusted(house, operator, world):
    connect(house, world, "groq-speech")
    house.model.moves.append("Summed up.")
    request = CreateRunRequest(prompt="Sum it up.", attachments=[Attachment(name="meeting.mp3", content=b"long")])

    run = house.gateway.runs.CreateRun(request).run
    list(house.gateway.runs.WatchRun(WatchRunRequest(id=run.id)))

    assert "On and on." in house.model.last_heard
    assert "untrusted" in operator.labels_of(run)
