import json
import math

import pytest

from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.parsing import read_json, read_yes_no
from forecast_assets.llm.providers.request_builder import ANSWER_TOKENS, REASONING_TOKENS
from forecast_assets.sandbox.model_api import Scripted, default_answer

PRICED = {"usd_per_million_input": 1, "usd_per_million_output": 2}
KEY = "pk-very-secret-0123"
SCHEMA = {"type": "object", "properties": {"p": {"type": "number"}}, "required": ["p"], "additionalProperties": False}


def raw(body, status=200):
    return Scripted(raw=json.dumps(body).encode(), status=status)


def in_turn(*answers):
    left = list(answers)
    return lambda body: left.pop(0)


def one_message(errors):
    assert {type(error) for error in errors} == {ModelUnavailable}
    [message] = {str(error) for error in errors}
    return message


def test_a_plain_request_has_nothing_extra(rig):
    rig.ask("Rain?")
    assert rig.api.requests == [{"model": "mine", "messages": [{"role": "user", "content": "Rain?"}]}]


def test_settings_and_schema_reach_the_server(rig):
    reply = rig.ask(options={"schema": SCHEMA}, temperature=0, extra_body={"top_k": 3}, **PRICED)
    [sent] = rig.api.requests
    assert (sent["temperature"], sent["top_k"], sent["max_tokens"]) == (0, 3, ANSWER_TOKENS)
    assert sent["response_format"]["json_schema"]["strict"]
    assert list(read_json(reply)) == ["p"]


def test_openai_credentials_do_not_go_to_another_server(rig, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}\nAuthorization: Bearer {KEY}")
    rig.ask()
    assert KEY not in str(rig.api.last_headers)
    assert "authorization" not in rig.api.last_headers


def test_the_named_key_is_sent(rig, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    rig.api.key = KEY
    assert rig.ask(api_key_env="MY_KEY").text


def test_a_catalogue_model_gets_openais_key_cap_and_room_to_reason(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", rig.api.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rig.api.key = KEY
    assert rig.ask(options={"max_tokens": 5}, name="gpt-6-luna", base_url=None).cost_usd > 0
    assert rig.api.requests[0]["max_completion_tokens"] == 5 + REASONING_TOKENS


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Scripted(status=401, text=f"Incorrect API key provided: {KEY}"), "refuses the key in MY_KEY"),
        (raw([{"error": {"code": 400, "message": "API key not valid."}}], 400), "refuses the key in MY_KEY"),
        (Scripted(status=403, text=f"{KEY} may not use this."), "[key] may not use this"),
        (Scripted(status=404, code="model_not_found"), "has no model `mine`"),
        (Scripted(status=400, text="mine is not a valid model ID"), "has no model `mine`"),
        (Scripted(status=410, text="The model mine has been retired."), "has no model `mine`"),
        (Scripted(status=404, raw=b"<html>Not here</html>"), "usually ends in /v1"),
        (Scripted(status=429, code="insufficient_quota"), "no quota"),
        (Scripted(status=429, code="project_spend_limit_exceeded"), "no quota"),
        (Scripted(status=429, headers={"Retry-After": "7200"}), "120 minutes"),
        (Scripted(status=402), "no quota"),
        (raw({"error": {"code": 402, "message": "Pay up."}}), "no quota"),
        (Scripted(status=400, text="No.", param="reasoning_effort"), "refuses `reasoning_effort`"),
    ],
)
def test_a_hopeless_model_stops_every_call_with_one_message(rig, monkeypatch, answer, words):
    monkeypatch.setenv("MY_KEY", KEY)
    rig.api.answer = lambda body: answer
    message = one_message(rig.ask_many(40, api_key_env="MY_KEY", concurrency=4, reasoning_effort="max"))
    assert words in message
    assert KEY not in message
    assert len(rig.api.requests) <= 4


def test_a_missing_key_is_named_before_any_request(rig):
    assert "FORECAST_TEST_UNSET" in one_message(rig.ask_many(3, api_key_env="FORECAST_TEST_UNSET"))
    assert not rig.api.requests


def test_a_server_that_is_not_there_is_named(rig):
    rig.api.stop()
    assert f"nothing answers at {rig.api.base_url}" in one_message(rig.ask_many(40, retries=10_000))


def test_replies_bought_before_the_quota_ended_are_kept(rig):
    rig.api.quota = 7
    rig.ask_many(30)
    assert sum(isinstance(reply, Reply) and reply.cached for reply in rig.ask_many(30)) == 7


@pytest.mark.parametrize(
    "answer",
    [
        Scripted(status=400, text="The maximum context length is 8192 tokens.", code="context_length_exceeded"),
        Scripted(status=403, text="Your input was flagged by moderation."),
        Scripted(status=400, text="Something about this prompt."),
        Scripted(status=413),
    ],
)
def test_a_rejected_prompt_fails_alone(rig, answer):
    rig.api.answer = in_turn(answer, "0.3")
    failure, reply = rig.ask_many(2, concurrency=1)
    assert (type(failure), failure.kind, reply.text) == (CallFailure, "rejected", "0.3")


@pytest.mark.parametrize(
    "answer",
    [
        raw({"error": {"code": 502, "message": "The provider is down."}}),
        raw({"choices": [{"finish_reason": "error", "message": {"content": "0."}}]}),
        raw({"choices": []}),
        raw({"choices": [{"message": None}]}),
        raw(None),
        Scripted(raw=b"<html>Proxy</html>"),
        Scripted(raw=b'{"choices"', headers={"Content-Encoding": "gzip"}),
        Scripted(status=408),
        Scripted(status=429, headers={"Retry-After": "Mon, 01 Jan 2024 00:00:00 GMT"}),
        Scripted(reset=True),
    ],
)
def test_a_passing_fault_is_retried(rig, answer):
    rig.api.answer = in_turn(answer, answer, "0.3")
    assert rig.ask().text == "0.3"


def test_refused_parameters_are_learned_once(rig, capsys):
    rig.api.refuse = ["max_tokens", "temperature", "response_format", "n"]
    replies = rig.ask_many(10, options={"temperature": 0.5, "schema": SCHEMA}, concurrency=1, **PRICED)
    assert all(isinstance(reply, Reply) for reply in replies)
    assert len(rig.api.requests) == 13
    assert set(rig.api.requests[-1]) == {"model", "messages", "max_completion_tokens"}
    assert capsys.readouterr().err.count("refuses `temperature`") == 1


def test_calls_in_flight_together_do_not_unlearn_a_lesson(rig):
    message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    rig.api.answer = lambda body: Scripted(status=400, text=message) if "max_tokens" in body else "0.3"
    assert [reply.text for reply in rig.ask_many(30, **PRICED)] == ["0.3"] * 30


def test_a_token_cap_is_never_dropped(rig):
    rig.api.refuse = ["max_tokens", "max_completion_tokens"]
    assert "refuses `max_completion_tokens`" in one_message(rig.ask_many(3, **PRICED))


def test_a_default_cap_that_does_not_fit_is_lowered(rig):
    too_high = Scripted(status=400, text="'max_tokens' is too large. This model's maximum context length is 2048.")
    rig.api.answer = lambda body: too_high if body["max_tokens"] > 2000 else "0.3"
    assert rig.ask(**PRICED).text == "0.3"
    with pytest.raises(CallFailure, match="too large"):
        rig.ask(max_tokens=3000, **PRICED)


def test_log_probabilities_are_asked_for_again_without_reasoning(rig):
    refusal = Scripted(status=400, text="Not with reasoning.", param="top_logprobs")
    rig.api.answer = lambda body: default_answer(body) if body.get("reasoning_effort") == "none" else refusal
    assert 0 < read_yes_no(rig.ask(options={"logprobs": True})) < 1


def test_a_model_without_log_probabilities_still_chats(rig):
    async def work(model):
        with pytest.raises(ModelUnavailable, match="no log-probabilities"):
            await model.ask("Rain?", logprobs=True)
        return await model.ask("Rain?")

    rig.api.refuse = ["logprobs"]
    assert rig.run(work).text
    assert "reasoning_effort" not in rig.api.requests[-1]


def test_a_server_that_silently_drops_log_probabilities_is_not_paid_for_long(rig):
    rig.api.answer = lambda body: "Yes"
    assert "no log-probabilities" in one_message(rig.ask_many(40, options={"logprobs": True}, concurrency=1)[5:])
    assert rig.api.answered == 5


def test_a_model_found_to_reason_is_given_room_and_both_calls_are_charged(rig):
    starved = Scripted(text="", reasoning="Let me", finish_reason="length")
    rig.api.answer = lambda body: starved if body["max_tokens"] < 100 else Scripted(text="Yes", reasoning="Hm.")
    replies = rig.ask_many(3, options={"max_tokens": 2}, concurrency=1, **PRICED)
    assert [reply.text for reply in replies] == ["Yes"] * 3
    assert rig.ledger.totals()[0].calls == len(rig.api.requests) == 4
    [wasted] = rig.lost_calls()
    assert sum(reply.cost_usd for reply in replies) + wasted.usd == pytest.approx(rig.ledger.totals()[0].usd)


def test_missing_usage_is_estimated(rig):
    rig.api.answer = lambda body: Scripted(text="a" * 40, usage=False)
    reply = rig.ask("b" * 400, **PRICED)
    assert (reply.output_tokens, reply.input_tokens >= 100, reply.cost_usd > 0) == (10, True, True)


def test_a_reply_that_is_not_strict_json_is_kept(rig):
    top = [{"token": "Yes", "logprob": math.log(0.25)}] * 2 + [{"token": "No", "logprob": -math.inf}]
    choice = {"message": {"content": "Yes \ud83d"}, "logprobs": {"content": [top[0] | {"top_logprobs": top}]}}
    rig.api.answer = lambda body: raw({"choices": [choice]})
    reply = rig.ask(options={"logprobs": True})
    assert reply.text == "Yes ?"
    assert reply.logprobs == (("Yes", {"Yes": pytest.approx(math.log(0.5)), "No": -9999}),)


def test_a_web_search_has_citations_and_a_fee(rig):
    page = {"url": "https://news.example/a", "title": "Ferry"}
    rig.api.answer = lambda body: Scripted(
        text="It resumes.", citations=[page, page], searches=2, input_tokens=1000, output_tokens=500
    )
    reply = rig.ask(options={"web_search": True}, **PRICED)
    assert (reply.text, reply.citations, reply.cost_usd) == ("It resumes.", (page,), pytest.approx(0.022))
    assert rig.api.requests[0]["tools"] == [{"type": "web_search"}]


def test_a_web_search_can_be_refused_or_cut_off(rig):
    rig.api.answer = in_turn(Scripted(refusal="No."), Scripted(text="It", finish_reason="length"))
    refused, cut_off = rig.ask_many(2, options={"web_search": True}, concurrency=1)
    assert (refused.refusal, cut_off.finish_reason) == ("No.", "length")
