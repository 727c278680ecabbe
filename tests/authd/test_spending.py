"""Calls to a model are metered from the provider's figures, and held to budgets."""

import asyncio
import json

import pytest

from housekey.authd.prices import Prices, Usage
from housekey.authd.proxy.metering import Meter, read_call
from housekey.authd.spending import Spender, Spending
from housekey.cli.demo.local_server import Reply
from housekey.common.errors import RefusedError
from housekey.common.settings import Budgets, Price
from housekey.v1.connections_pb2 import DeleteConnectionRequest, SetModelRequest
from housekey.v1.ledger_pb2 import GetSpendingRequest
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model
from tests.support.session import Exec
from tests.support.stack import eventually
from tests.support.world import OTHER

CHAT = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
RESPONSES = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}
ANTHROPIC = {"input_tokens": 40, "output_tokens": 1, "cache_read_input_tokens": 60}
FORGED = {"usage": {"input_tokens": 1, "output_tokens": 1}}


def stream(*events):
    return b"".join(f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events)


def metered(body, is_stream=True):
    meter = Meter(hides_usage=False)
    meter.is_stream = is_stream
    assert b"".join(meter.feed(body[at : at + 7]) for at in range(0, len(body), 7)) + meter.finish() == body
    return meter.usage


@pytest.mark.parametrize(
    "reply",
    [
        [{"choices": [{"delta": {}}], "usage": None}, {"choices": [], "usage": CHAT}],
        [{"type": "response.created", "response": {"usage": None}}, {"response": {"usage": RESPONSES}}],
        [
            {"type": "message_start", "message": {"usage": ANTHROPIC}},
            {"type": "message_delta", "usage": {"output_tokens": 7}},
        ],
        {"usage": ANTHROPIC | {"output_tokens": 7}, "content": [{"type": "tool_use", "input": FORGED}]},
    ],
    ids=["chat", "responses", "anthropic", "whole, with figures of the model's own"],
)
def test_the_providers_figures_are_read(reply):
    is_stream = isinstance(reply, list)

    assert metered(stream(*reply) if is_stream else json.dumps(reply).encode(), is_stream) == Usage(100, 7, 60)


@pytest.mark.parametrize(
    "event", [{"type": "message_start", "message": {"usage": ANTHROPIC}}, {"choices": [{"delta": {}}], "usage": CHAT}]
)
def test_hanging_up_early_does_not_make_the_first_figures_count(event):
    assert metered(stream(event)) is None


def test_what_is_reserved_follows_the_request():
    def most(**request):
        return read_call("/v1/chat/completions", json.dumps(request).encode()).most

    assert (most(max_tokens=10, n=3).output_tokens, most(max_tokens=-1).output_tokens) == (30, 16_384)
    assert most(image="A" * 3_000_000).input_tokens < 10_000 < most(text="word " * 10_000).input_tokens
    assert read_call("/v1/messages/count_tokens", b"{}") is None


def test_a_call_cannot_be_made_to_look_small():
    body = json.dumps({"text": "a" * 900_000, "max_output_tokens": 1, "stream": True}).encode()
    call, meter = read_call("/v1/chat/%63ompletions", body), Meter(hides_usage=True)
    meter.is_stream = True
    meter.feed(b"data: {}\n\n" * 20_000)

    assert (call.most.output_tokens, b"include_usage" in call.new_body) == (16_384, True)
    assert meter.estimate(call.most, len(body), 128_000) == Usage(128_000, 20_000)


def test_each_budget_holds_even_against_calls_at_once(open_database):
    budgets = Budgets(dollars={"run": 3, "routine": 2, "day": 6, "exec": 1.5, "month": 8}, tokens={"run": 2e6})
    spending = Spending(open_database("authd"), budgets, Prices({"paid": Price(input=1, output=0)}))

    async def spend(spender, model="paid"):
        """Tries ten calls of a dollar each."""
        calls = (spending.reserve(spender, model, OTHER, Usage(1_000_000)) for _ in range(10))
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        refusals = [str(each) for each in outcomes if isinstance(each, RefusedError)]
        return 10 - len(refusals), refusals[0].partition(" is ")[0].removeprefix("The budget for ")

    async def story():
        first = Spender("ana", "1", "chat")
        call = await spending.reserve(first, "paid", OTHER, Usage(3_000_000))
        spending.settle(first, call, OTHER, Usage(1_000_000))
        await spending.finish()
        spenders = [first, Spender("ana", "2", "routine", "r"), Spender("ana", "3", "routine", "r")]
        spenders += [Spender("ana", "4", "chat"), Spender("ana", "5", "exec"), Spender("ben", "6", "chat")]
        return [await spend(each) for each in spenders] + [await spend(first, "unheard-of")]

    assert asyncio.run(story()) == [
        (2, "this run"),
        (2, "this routine today"),
        (0, "this routine today"),
        (1, "today"),
        (1, "exec today"),
        (3, "this run"),
        (2, "this run"),
    ]


def test_an_exec_is_metered_though_it_asks_for_no_figures_and_is_refused_past_its_budget(stack, world):
    usage = {"prompt_tokens": 1_900_000, "completion_tokens": 1000}
    text = {"choices": [{"delta": {"content": "Hi"}}]}
    events = {"Content-Type": "text/event-stream"}
    world.routes["/v1/chat/completions"] = lambda request: Reply(
        200, stream(text, {"choices": [], "usage": usage}), events
    )
    stack.gateway.connections.SetModel(
        SetModelRequest(model=Model(api=MODEL_API_CHAT, base_url=f"{OTHER}/v1", name="m"))
    )
    try:
        with Exec(stack) as run:

            def ask(**more):
                return run.post(f"{OTHER}/v1/chat/completions", {"model": "gpt-4o", "stream": True} | more, token=None)

            assert ask().text.strip() == stream(text).decode().strip()
            (spent,) = stack.gateway.ledger.GetSpending(GetSpendingRequest(run_id=run.run_id)).spending
            refused = ask(max_tokens=100_000)
    finally:
        stack.gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model"))

    assert [json.loads(each.body)["stream_options"] for each in world.requests] == [{"include_usage": True}]
    assert (spent.dollars, spent.estimated_calls) == (pytest.approx(1.9 * 2.5 + 0.001 * 10), 0)
    assert "The budget for exec today is $5.00; $4.76 is spent" in refused.json["detail"]
    assert "(exec)" in next(line for line in stack.ok("cost").splitlines() if "$4.7600" in line)
    eventually(lambda: "raise exec under [budget.dollars]" in str(stack.json("notices", "list")))


def test_a_history_that_is_known_still_counts():
    shortened, body = (json.dumps({"messages": each}).encode() for each in (["new"], ["old " * 3000, "new"]))

    assert read_call("/v1/chat/completions", body, shortened) == read_call("/v1/chat/completions", body)


def test_a_reply_without_figures_counts_at_what_was_reserved(stack, world):
    reply = Reply(200, stream({"choices": [{"delta": {"content": "Hi"}}]}), {"Content-Type": "text/event-stream"})
    world.routes["/v1/chat/completions"] = lambda request: reply
    model = Model(api=MODEL_API_CHAT, base_url=f"{OTHER}/v1", name="m")
    stack.gateway.connections.SetModel(SetModelRequest(model=model))
    try:
        with Exec(stack) as run:
            body = {"model": "unheard-of", "stream": True, "max_tokens": 5000}
            assert run.post(f"{OTHER}/v1/chat/completions", body, token=None).status == 200
    finally:
        stack.gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model"))

    (spent,) = stack.gateway.ledger.GetSpending(GetSpendingRequest(run_id=run.run_id)).spending
    assert (spent.output_tokens, spent.estimated_calls) == (5000, 1)
