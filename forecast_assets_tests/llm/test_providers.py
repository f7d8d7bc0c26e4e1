"""What Anthropic, Gemini and Ollama do differently, as their documents and recorded replies give it."""

import json

import pytest
from pydantic import ValidationError

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.messages import Reply, ToolCall
from forecast_assets.llm.presets import identity, price_of, resolve, window_of
from forecast_assets.llm.providers.response_bodies import read_error
from forecast_assets.sandbox.model_api import Scripted, prompt_of
from forecast_assets.sandbox.model_replies import thought_signature
from forecast_assets.settings.models import ModelSettings
from forecast_assets_tests.llm.test_reply_faults import error, first_then_fine

CLAUDE = {"provider": "anthropic", "model": "claude-sonnet-4-5"}
TOOL = {"name": "search", "description": "Searches.", "parameters": {"type": "object", "properties": {}}}
ASKED = [{"role": "user", "content": "Will it rain?"}]
SHARE = {"type": "number", "minimum": 0, "exclusiveMaximum": 1}
LIMITED = {
    "type": "object",
    "properties": {
        "minimum": {"type": "array", "items": SHARE, "minItems": 3, "maxItems": 3},
        "why": {"type": "string", "maxLength": 80},
    },
    "required": ["minimum", "why"],
    "additionalProperties": False,
}
PLAIN = LIMITED | {
    "properties": {"minimum": {"type": "array", "items": {"type": "number"}, "minItems": 1}, "why": {"type": "string"}}
}


def gemini(status, message, *details):
    body = [{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT", "details": details}}]
    return Scripted(status=status, raw=json.dumps(body).encode())


def mine(**table):
    return resolve("mine", {"mine": ModelSettings(**table)})


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (gemini(400, "Please pass a valid API key"), "key"),
        (gemini(400, "API key expired. Please renew it."), "key"),
        (gemini(400, "Bad.", {"reason": "API_KEY_INVALID"}), "key"),
        (gemini(400, "User location is not supported for the API use."), "location"),
        (gemini(429, "Quota exceeded for metric: requests, limit: 0. Please retry in 9s."), "no quota"),
        (gemini(429, "Over.", {"violations": [{"quotaId": "RequestsPerDayPerModel"}]}), "for today"),
        (gemini(429, "Over.", {"retryDelay": "3600s"}), "60 minutes"),
        (error(400, "You have reached your specified API usage limits. You regain access on 2027-01-01."), "2027"),
        (error(400, "The header anthropic-workspace-id is required for this key."), "workspace"),
        (error(400, "Words that nobody has seen before."), "even a trivial prompt"),
    ],
)
def test_a_fault_of_the_account_fails_no_case(rig, answer, said):
    rig.api.answer = lambda body: answer
    failures = rig.ask_many(40, concurrency=4)
    assert all(isinstance(failure, ModelUnavailable) and said in str(failure) for failure in failures)
    assert len(rig.api.requests) <= 5


@pytest.mark.parametrize("status", [400, 403])
def test_an_account_that_ends_in_mid_run_fails_no_case(rig, status):
    rig.api.answer = lambda body: "0.3" if len(rig.api.requests) <= 3 else error(status, "Ask your administrator.")
    assert [type(result) for result in rig.ask_many(6, concurrency=1)] == [Reply] * 3 + [ModelUnavailable] * 3


def test_an_unexplained_refusal_is_the_prompts_once_a_trivial_one_is_answered(rig):
    rig.api.answer = lambda body: error(400, "No.") if "Question" in prompt_of(body) else Scripted(text="OK")
    failures = rig.ask_many(6, caps=[Cap("run", 1)], usd_per_million_input=1, usd_per_million_output=1)
    assert [failure.kind for failure in failures] == ["rejected"] * 6
    (trial,) = rig.lost_calls()
    assert (len(rig.api.requests), trial.confirmed) == (7, True)
    assert trial.usd == rig.ledger.spent("run") > 0


@pytest.mark.parametrize(
    ("message", "details", "seconds"),
    [
        ("Check your plan and billing details.", [{"@type": "RetryInfo", "retryDelay": "37s"}], 37),
        ("limit: 10. Please retry in 12.5s.", [], 12.5),
        ("Please try again in 250ms.", "odd", 0.25),
        ("Slow down.", [None], 0),
    ],
)
def test_a_pause_is_read_from_the_body(message, details, seconds):
    assert read_error(429, [{"error": {"message": message, "details": details}}]).pause == seconds


def test_a_rate_limit_that_speaks_of_billing_is_waited_out(rig, monkeypatch):
    pauses = []
    monkeypatch.setattr("forecast_assets.llm.health.Health.attempt_failed", lambda _, e, *__: pauses.append(e.after))
    first_then_fine(rig, gemini(429, "Check your plan and billing details. limit: 10", {"retryDelay": "0.02s"}))
    assert (rig.ask().text, pauses) == ("0.3", [0.02])


@pytest.mark.parametrize("table", [{"reasoning_effort": "high"}, {"extra_body": {"seed": 1}}])
def test_a_setting_that_anthropic_ignores_is_refused_unpaid(rig, table):
    with pytest.raises(ModelUnavailable, match="Anthropic ignores"):
        rig.ask(**CLAUDE, **table)
    with pytest.raises(ModelUnavailable, match="no log-probabilities"):
        rig.ask(options={"logprobs": True}, **CLAUDE)
    assert not rig.api.requests


def test_claude_gets_room_for_its_thinking_and_no_temperature_that_it_would_lower(rig):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 30_000}}
    assert rig.ask(options={"max_tokens": 800, "temperature": 1.5}, extra_body=thinking, **CLAUDE).temperature_refused
    assert rig.api.requests[0]["max_tokens"] == 30_800 and "temperature" not in rig.api.requests[0]


def test_claude_gets_a_strict_schema_without_limits_or_none(rig):
    rig.ask(options={"schema": LIMITED}, **CLAUDE)
    rig.ask(options={"schema": {"type": "object"}}, **CLAUDE)
    limited, loose = rig.api.requests
    assert limited["response_format"]["json_schema"] == {"name": "answer", "strict": True, "schema": PLAIN}
    assert "response_format" not in loose


@pytest.mark.parametrize("name", ["output_config.format.schema", "output_format.schema"])
def test_claude_behind_a_router_is_recognised_by_its_refusal(rig, name):
    first_then_fine(rig, error(400, "Provider returned error", metadata={"raw": f"{name}: maxItems is not supported"}))
    rig.ask(options={"schema": LIMITED}, provider="openrouter")
    assert [body["response_format"]["json_schema"]["schema"] for body in rig.api.requests] == [LIMITED, PLAIN]


def test_a_refused_forced_call_leaves_a_way_to_end_the_tool_calls(rig):
    first_then_fine(rig, error(400, "Forced tool use is not available on this model."))

    async def work(model):
        for choice in ("required", "none"):
            await model.chat(ASKED, tools=[TOOL], tool_choice=choice)

    rig.run(work, **CLAUDE)
    sent = [("tools" in body, body.get("tool_choice")) for body in rig.api.requests]
    assert sent == [(True, "required"), (True, None), (True, "none")]
    rig.api.refuse = ["tool_choice"]
    rig.run(lambda model: model.chat(ASKED, tools=[TOOL], tool_choice="none"))
    assert not rig.api.requests[-1].keys() & {"tools", "tool_choice"}


def test_an_error_about_earlier_tool_calls_fails_only_its_case(rig):
    first_then_fine(rig, error(400, "Every tool call in the history must have an id."))
    call = ToolCall("", "search", "{}")
    said = {"role": "assistant", "tool_calls": [call.to_json() | {"extra_content": thought_signature("")}]}
    history = [*ASKED, said, call.result("Nothing.")]
    with pytest.raises(CallFailure, match="must have an id"):
        rig.run(lambda model: model.chat(history, tools=[TOOL]))


@pytest.mark.parametrize(("provider", "sent"), [("ollama", set()), ("vllm", {"tools", "tool_choice"})])
def test_ollama_is_not_shown_the_tools_when_it_must_answer(rig, provider, sent):
    rig.run(lambda model: model.chat(ASKED, tools=[TOOL], tool_choice="none"), provider=provider)
    assert rig.api.requests[0].keys() & {"tools", "tool_choice"} == sent


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"])
def test_ollama_is_known_by_its_port(host):
    found = mine(base_url=f"http://{host}:11434/v1")
    assert (found.provider, window_of(found), found.concurrency, price_of(found, 1, 1)) == ("ollama", 4096, 1, 0)


@pytest.mark.parametrize("model", ["gpt-oss:120b-cloud", "glm-5:cloud"])
def test_ollamas_cloud_models_are_remote_with_their_full_window(rig, model):
    cloud = {"provider": "ollama", "model": model, "caps": [Cap("run", 1)]}
    with pytest.raises(ModelUnavailable, match="usd_per_million_input"):
        rig.ask(**cloud)
    assert rig.ask("word " * 9000, usd_per_million_input=0, usd_per_million_output=0, **cloud).text


def test_extra_headers_are_sent_and_change_no_version(rig, monkeypatch):
    table = {"extra_headers": {"anthropic-workspace-id": "wrk_1"}, "extra_headers_env": {"api-key": "GATE_PASS"}}
    with pytest.raises(ModelUnavailable, match="GATE_PASS"):
        rig.ask(**table)
    monkeypatch.setenv("GATE_PASS", "open-sesame-77")
    rig.ask(**table)
    assert (rig.api.last_headers["anthropic-workspace-id"], rig.api.last_headers["api-key"]) == (
        "wrk_1",
        "open-sesame-77",
    )
    assert identity(mine(**table)) == identity(mine())


@pytest.mark.parametrize("headers", [{"X-Api-Key": "a"}, {"a b": "c"}, {"a": "b\r\nc: d"}, {"Content-Length": "1"}])
def test_a_secret_or_broken_header_is_refused(headers):
    with pytest.raises(ValidationError):
        ModelSettings(extra_headers=headers)
