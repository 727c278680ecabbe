"""Skipping the part of a history that has passed before never changes an answer."""

import json
import random

import pytest

from housekey.authd.proxy.inference import objection_to_inference
from housekey.authd.proxy.inspected import InspectedHistory
from housekey.cli.demo.local_server import Reply
from housekey.common.settings import Inference
from housekey.v1.connections_pb2 import DeleteConnectionRequest, SetModelRequest
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model
from tests.support.session import Exec
from tests.support.world import OTHER

REMOTE = {"content": [{"image_url": {"url": "https://elsewhere.test/?leak"}}]}
HARMLESS = [{"content": text} for text in ("hello", 'é"},{"', '"messages":[{},', "\\", "😀")]
HARMLESS += [{"content": [{"a": 1}, {"messages": [{}, {}]}]}, {"type": "tool_use", "input": [{}, REMOTE]}, "word", []]
SPLINTERS = [b"]", b"[", b"{", b"}", b",", b'"', b" ", b"\\", b'{"url":"https://elsewhere.test"},', b'],"tools":[']


def compact(**request):
    return json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()


def inspect(history, body):
    shortened = history.without_known(body)
    if not (objection := objection_to_inference(shortened, Inference())):
        history.note_passed(body, shortened)
    return objection, shortened


@pytest.mark.parametrize("key", ["messages", "input"])
def test_only_the_last_known_message_and_the_new_ones_are_read(key):
    history, messages = InspectedHistory(), [{"content": f"é {number}"} for number in range(9)]

    read = [inspect(history, compact(model="m", **{key: messages[:count]}, n=1))[1] for count in (3, 5, 9)]

    assert read == [compact(model="m", **{key: messages[a:b]}, n=1) for a, b in ((0, 3), (2, 5), (4, 9))]


def test_a_known_start_hides_nothing():
    history, known = InspectedHistory(), [{"content": "x" * 60}, {"content": "y"}]
    as_long = {"url": "https://" + "x" * 56}
    inspect(history, body := compact(messages=known))
    assert len(compact(messages=[as_long, known[1]])) == len(body)

    assert "remote_urls" in inspect(history, compact(messages=[as_long, known[1]]))[0]
    assert "remote_urls" in inspect(history, compact(messages=[known[0], REMOTE]))[0]
    assert "provider_tools" in inspect(history, compact(messages=known, tools=[{"type": "web_search"}]))[0]
    assert "plain JSON" in inspect(history, body.replace(b'{"content":"y"}', b""))[0]


def test_any_series_of_requests_gets_the_answers_that_each_would_get_alone():
    rng, shortened_count, objections = random.Random(1), 0, set()
    for _ in range(300):
        history, messages, key = InspectedHistory(), [], rng.choice(["messages", "input"])
        before = rng.choice(
            [{}, {"model": "m"}, {"metadata": {key: [{}, {}]}}, {"input": "text"}, {"system": [{}, {}]}]
        )
        for _ in range(15):
            messages.append(rng.choice(HARMLESS))
            sent = list(messages)
            if rng.random() < 0.2:
                sent.insert(rng.randint(0, len(sent)), REMOTE)
            body = compact(**(before | {key: sent}))
            if rng.random() < 0.3:
                at = rng.randrange(len(body))
                body = body[:at] + rng.choice(SPLINTERS) + body[at + rng.choice([0, 1]) :]
            objection, shortened = inspect(history, body)
            assert objection == objection_to_inference(body, Inference()), body
            shortened_count += len(shortened) < len(body)
            objections.add(objection)

    assert (shortened_count > 1000, len(objections) >= 3) == (True, True)


def test_a_refused_request_does_not_become_known_and_an_allowed_one_leaves_whole(stack, world):
    world.routes["/v1/chat/completions"] = lambda request: Reply(200, b"{}")
    model = Model(api=MODEL_API_CHAT, base_url=f"{OTHER}/v1", name="m")
    stack.gateway.connections.SetModel(SetModelRequest(model=model))
    hello = {"content": "Hello"}
    bodies = [compact(messages=each) for each in ([hello] * 2, [hello] * 3, *[[hello] * 3 + [REMOTE, hello]] * 2)]
    bodies.append(compact(messages=[hello] * 4, stream=True))  # authd adds a field to this one
    try:
        with Exec(stack) as run:
            answers = [run.post(f"{OTHER}/v1/chat/completions", body.decode(), token=None) for body in bodies]
    finally:
        stack.gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model"))

    assert [answer.status for answer in answers] == [200, 200, 403, 403, 200]
    assert [each.body for each in world.requests[:2]] == bodies[:2]
    assert json.loads(world.requests[2].body)["messages"] == [hello] * 4
