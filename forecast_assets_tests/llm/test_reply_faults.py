"""Replies that real servers send and that are not plain answers."""

import json

import pytest

from forecast_assets.llm.errors import CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.parsing import read_probability
from forecast_assets.llm.providers.request_builder import REASONING_TOKENS
from forecast_assets.sandbox.model_api import Scripted

PRICED = {"usd_per_million_input": 1, "usd_per_million_output": 2}
SHORT = {"max_tokens": 800}


def chat(message, finish, written=0, total=None, **choice):
    usage = {"prompt_tokens": 50, "completion_tokens": written, "total_tokens": total or 50 + written}
    body = {"choices": [{"finish_reason": finish, "message": message, **choice}], "usage": usage}
    return Scripted(raw=json.dumps(body).encode())


def error(status, message, headers=None, **more):
    body = {"error": {"code": status, "message": message, **more}}
    return Scripted(status=status, raw=json.dumps(body).encode(), headers=headers or {})


def first_then_fine(rig, answer):
    rig.api.answer = lambda body: answer if len(rig.api.requests) == 1 else "0.3"


def failure_of(reply):
    with pytest.raises(CallFailure) as raised:
        read_probability(reply)
    return raised.value.kind


@pytest.mark.parametrize(
    "answer",
    [
        chat(None, "content_filter"),
        *(chat({"content": "Probability: 0.1"}, name) for name in ("SAFETY", "RECITATION", "refusal", "sensitive")),
        chat({"content": "Probability: 0.1"}, "content_filter: PROHIBITED_CONTENT"),
        chat({"content": "Probability: 0.1"}, "stop", native_finish_reason="guardrail_intervened"),
    ],
)
def test_a_filter_stop_is_a_refusal_that_is_asked_for_once_and_paid_for(rig, answer):
    rig.api.answer = lambda body: answer
    assert failure_of(rig.ask(**PRICED)) == "refused"
    assert rig.gateway.spent_usd >= 50e-6
    assert (rig.ask(**PRICED).cached, len(rig.api.requests)) == (True, 1)


def test_a_filter_stop_that_an_earlier_release_cached_is_a_refusal_too():
    assert failure_of(Reply(text="0.1", finish_reason="safety")) == "refused"
    assert read_probability(Reply(text="0.1", finish_reason="end_turn")) == 0.1


@pytest.mark.parametrize(
    "answer",
    [
        error(500, "5200 tokens exceed what is available", type="exceed_context_size_error"),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        error(503, "The input token count exceeds the maximum number of tokens allowed"),
        error(400, "The maximum context length is 4096 tokens. You sent (5200 in the messages, 800 in the completion)"),
        Scripted(raw=b'{"error": {"message": "Input exceeds the context window."}}'),
    ],
)
def test_a_prompt_that_is_too_long_is_rejected_once(rig, answer):
    rig.api.answer = lambda body: answer
    with pytest.raises(CallFailure, match="context_tokens") as raised:
        rig.ask(options=SHORT, reasoning_effort="low")
    assert (raised.value.kind, len(rig.api.requests)) == ("rejected", 1)


@pytest.mark.parametrize(
    "starved",
    [
        chat({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "First,"}]}]}, "length", 800),
        chat({"content": [{"type": "thinking", "thinking": "Hm. " * 800}]}, "length", 800),
        chat({"content": [{"type": "redacted_thinking", "data": "x"}]}, "length", 800),
        chat({"content": '{"reasoning": "The'}, "length", 800),
        chat({"content": '{"reasoning": "The'}, "length", 5, total=850),
        chat(None, "length"),
        Scripted(text="0.3", hidden_tokens=2000),
    ],
)
def test_hidden_thinking_gets_room(rig, starved):
    rig.api.answer = lambda body: starved if body["max_tokens"] == 800 else "0.3"
    assert rig.ask(options=SHORT).text == "0.3"
    assert [body["max_tokens"] for body in rig.api.requests] == [800, 800 + REASONING_TOKENS]


def test_a_long_answer_is_not_taken_for_thinking(rig):
    rig.api.answer = lambda body: Scripted(text="word " * 640, finish_reason="length")
    assert (failure_of(rig.ask(options=SHORT)), len(rig.api.requests)) == ("cut_off", 1)


@pytest.mark.parametrize("provider", ["anthropic", "gemini"])
def test_providers_that_think_by_default_have_room_from_the_start(rig, provider):
    rig.ask(options=SHORT, provider=provider)
    assert rig.api.requests[0]["max_tokens"] == 800 + REASONING_TOKENS


@pytest.mark.parametrize(("table", "requests"), [({"context_tokens": 1200}, 1), ({}, 2), ({"max_tokens": 5000}, 2)])
def test_the_token_cap_fits_a_small_window(rig, table, requests):
    rig.api.window = 1200
    assert rig.ask("word " * 500, options=SHORT, reasoning_effort="low", **table).text
    assert len(rig.api.requests) == requests
    assert 550 < rig.api.requests[-1]["max_tokens"] <= 575


@pytest.mark.parametrize("prompt", ["word " * 4000, "1,234.56 " * 900], ids=["words", "figures"])
def test_ollama_is_not_sent_more_than_it_reads(rig, prompt):
    with pytest.raises(CallFailure, match="Ollama would drop its start"):
        rig.ask(prompt, provider="ollama")
    assert not rig.api.requests


@pytest.mark.parametrize(
    "answer",
    [
        error(402, "Add credits or wait.", {"Retry-After": "0"}),
        error(402, "Insufficient credits for now.", metadata={"limit_source": "openrouter_in_flight_budget"}),
        error(504, "The upstream took too long."),
        error(429, "Too many tokens for this context window, this minute."),
        chat({"content": ""}, "stop"),
        chat({"content": None}, None),
    ],
)
def test_a_passing_fault_is_neither_the_end_nor_an_answer(rig, answer):
    first_then_fine(rig, answer)
    assert rig.ask(provider="openrouter").text == "0.3"


def test_replies_that_stay_empty_are_not_cached(rig):
    rig.api.answer = lambda body: ""
    with pytest.raises(TransportFailure, match="empty, after 4 attempts"):
        rig.ask()
    rig.api.answer = lambda body: "0.3"
    assert rig.ask().text == "0.3"


@pytest.mark.parametrize(("table", "words"), [({"provider": "openrouter"}, "No."), ({}, "Blocked by a guardrail.")])
def test_one_prompts_403_fails_alone(rig, table, words):
    first_then_fine(rig, error(403, words))
    failure, reply = rig.ask_many(2, concurrency=1, **table)
    assert (failure.kind, reply.text) == ("rejected", "0.3")


def test_a_403_for_a_spent_budget_ends_the_run(rig):
    rig.api.answer = lambda body: error(403, "Budget limit exceeded.")
    with pytest.raises(ModelUnavailable, match="no quota"):
        rig.ask(provider="openrouter")


def test_a_huge_reply_is_not_read_or_stored(rig):
    rig.api.answer = lambda body: "0.3 " * 1_000_000
    with pytest.raises(CallFailure, match="over the limit of 2 MB") as raised:
        rig.ask()
    assert (raised.value.kind, len(rig.api.requests), rig.ledger.check()) == ("cut_off", 1, 0)


def test_a_refused_temperature_stays_with_the_reply(rig):
    assert not rig.ask(temperature=0.2).temperature_refused
    rig.api.refuse = ["temperature"]
    assert [rig.ask(temperature=0.7).temperature_refused for _ in range(2)] == [True, True]


def test_cached_and_cache_writing_tokens_have_their_own_prices(rig):
    usage = {"input_tokens": 60, "output_tokens": 10, "cached_tokens": 30, "cache_write_tokens": 20}
    rig.api.answer = lambda body: Scripted(text="0.3", **usage)
    reply = rig.ask(provider="openai", model="gpt-6-sol")
    assert reply.cost_usd == pytest.approx((10 * 2 + 30 * 0.2 + 20 * 2.5 + 10 * 10) / 1e6)
