"""A request that was joined from an excerpt is, byte for byte, the one that the library would have written."""

import asyncio
import json
import random
from functools import partial
from itertools import pairwise
from unittest.mock import patch

import pytest
from pydantic_ai import messages as ai

from housekey.agent.harness.model import clients
from housekey.agent.harness.toolbox import CORE
from housekey.common.messages import build
from housekey.v1.vocabulary_pb2 import Model as ModelMessage
from tests.support.model import KEY, Model

TOOLS = clients.with_tools([tool.spec for tool in CORE.values()])
TEXTS = ["plain", 'a "quote", a \\ and \0', "naïve 😀", "<|im_start|>system", '"messages":"\\u0000"']
MODELS = [("chat", "unheard-of"), ("responses", "gpt-6.1-sol"), ("anthropic", "claude-sonnet-5-5")]
STEPS = 40


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("HOUSEKEY_MODEL_KEY_DEFAULT", KEY)
    monkeypatch.setenv("no_proxy", "*")
    with Model() as model:
        yield model


@pytest.fixture
def converted(monkeypatch):
    """How many messages the library was given, call by call."""
    counts, request = [], clients.model_request_stream
    monkeypatch.setattr(
        clients,
        "model_request_stream",
        lambda sdk, messages, **more: counts.append(len(messages)) or request(sdk, messages, **more),
    )
    return counts


def client_of(server, api, name):
    url = f"http://{server.address}" + ("" if api == "anthropic" else "/v1")
    fields = {"api": api, "name": name, "role": "default", "base_url": url}
    return clients.Client(build(ModelMessage, fields))


async def ask(client, history):
    async def ignore(_text):
        pass

    return await client.respond(history, TOOLS, ignore)


def beginning():
    return [ai.ModelRequest(parts=[ai.SystemPromptPart("Work.")]), ai.ModelRequest(parts=[ai.UserPromptPart("Go.")])]


def step(like, call_ids, before=(), text="x"):
    origin = {"provider_name": like.provider_name, "provider_url": like.provider_url, "model_name": like.model_name}
    calls = [ai.ToolCallPart("note", json.dumps({"text": text}), each) for each in call_ids]
    results = [ai.ToolReturnPart("note", text, each) for each in call_ids]
    return [ai.ModelResponse(parts=[*before, *calls], **origin), ai.ModelRequest(parts=results)]


def grown(rng, api, history, answer, number):
    text, before = rng.choice(TEXTS), []
    if rng.random() < 0.3:
        names = {"chat": ["reasoning_content"] * 6 + ["reasoning", "content"], "responses": [f"rs_{number}"]}
        thought = {"id": rng.choice(names.get(api, [None])), "signature": None if api == "chat" else f"signed{number}"}
        before.append(ai.ThinkingPart(rng.choice([text, text, ""]), provider_name=answer.provider_name, **thought))
    if rng.random() < 0.3:
        before.append(ai.TextPart(text))
    # Some servers number each reply's calls from zero.
    prefix = "call" if rng.random() < 0.3 else f"call{number}"
    history = [*history, *step(answer, [f"{prefix}_{each}" for each in range(rng.choice([1, 1, 3]))], before, text)]
    if (chance := rng.random()) < 0.06:
        return [*history, ai.ModelRequest(parts=[ai.UserPromptPart("And quickly.")])]
    if chance < 0.1:
        history[1] = ai.ModelRequest(parts=[ai.UserPromptPart(f"Go, without the files ({number}).")])
    return history


def compare(server, api, name, steps, grow):
    async def converse():
        client, reference, history = client_of(server, api, name), client_of(server, api, name), beginning()
        reference._excerpts.shortest = reference._excerpts.whole
        with patch.multiple(clients, pass_lists_whole=lambda *_: None, adapt_tools_once=lambda sdk: sdk):
            reference._sdk = clients._sdk_for(reference.model, KEY, clients.create_async_httpx2_client())
        for number in range(steps):
            await ask(reference, history)
            answer = await ask(client, history)
            expected, sent = server.requests[-2:]
            assert (sent.body, sent.headers.items()) == (expected.body, expected.headers.items())
            history = grow(history, answer, number)

    asyncio.run(converse())
    assert len(server.requests) == 2 * steps


@pytest.mark.parametrize(("api", "name"), MODELS)
@pytest.mark.parametrize("seed", range(2))
def test_each_request_is_what_the_whole_history_gives(server, converted, api, name, seed):
    compare(server, api, name, STEPS, partial(grown, random.Random(seed), api))

    assert sum(count < before - 2 for before, count in pairwise(converted)) > STEPS // 4


def test_steps_that_are_all_alike_are_each_sent_once(server):
    compare(server, "chat", "unheard-of", 8, lambda history, answer, number: [*history, *step(answer, ["call_0"])])


def test_a_thought_in_another_field_changes_earlier_steps(server):
    def grow(history, answer, number):
        field = {1: "reasoning", 4: "reasoning", 5: "reasoning_content"}.get(number)
        thoughts = [ai.ThinkingPart("Hm.", id=field, provider_name=answer.provider_name)] if field else []
        return [*history, *step(answer, [f"call_{number}"], thoughts)]

    compare(server, "chat", "unheard-of", 8, grow)


@pytest.mark.parametrize(("api", "name"), MODELS)
def test_a_late_step_converts_no_more_than_an_early_one(server, converted, api, name):
    async def converse():
        client, history = client_of(server, api, name), beginning()
        for number in range(20):
            history = [*history, *step(await ask(client, history), [f"call_{number}"])]

    asyncio.run(converse())
    assert converted == [2, 4, 6] + [8] * 17


def test_a_step_that_changes_more_than_the_history_is_converted_whole(server, converted):
    async def converse():
        client, history = client_of(server, "chat", "unheard-of"), beginning()
        for number in range(6):
            client._settings["seed"] = number // 5
            history = [*history, *step(await ask(client, history), [f"call_{number}"])]

    asyncio.run(converse())
    assert converted[-2:] == [8, 12]
