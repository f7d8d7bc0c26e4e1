import asyncio
import json
import sqlite3
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets import strategy
from forecast_assets.llm.errors import BudgetExhausted, CallFailure
from forecast_assets.llm.messages import Reply, ToolCall
from forecast_assets.llm.model import Model
from forecast_assets.llm.tokens import estimate_input_tokens
from forecast_assets.llm.tool_loop import LONGEST_RESULT, MOST_CALLS_PER_TURN
from forecast_assets.llm.tools import Tool, as_text
from forecast_assets.questions.case import Document, Hit
from forecast_assets_tests.strategies.scripts import a_case, named


class Turns:
    """Makes each turn's calls, given as (name, arguments), and then says `answer`."""

    def __init__(self, *turns, answer="done", window=None, obeys=True):
        self.turns, self.answer, self.obeys, self.requests = turns, answer, obeys, []
        self.model = Model("scripted", self, window)

    async def complete(self, request):
        self.requests.append(request)
        turn = sum(message["role"] == "assistant" for message in request.messages)
        if turn >= len(self.turns) or (self.obeys and request.tool_choice == "none") or not request.tools:
            return Reply(text=self.answer)
        calls = [
            ToolCall(f"c{i}", name, given if isinstance(given, str) else json.dumps(given)).to_json()
            for i, (name, given) in enumerate(self.turns[turn])
        ]
        return Reply(text="", whole_message={"role": "assistant", "tool_calls": calls})

    def ask(self, *tools, **options):
        return asyncio.run(self.model.ask("Go.", tools=tools, **options))

    @property
    def results(self):
        return [message["content"] for message in self.requests[-1].messages if message["role"] == "tool"]


def rate(topic: str, years: int = 10, unit: Literal["share", "count"] = "share") -> dict:
    """How often it has happened."""
    return {"topic": topic, unit: 1 / years}


class Says:
    """Gives these replies in turn."""

    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    async def complete(self, request):
        self.requests.append(request)
        reply = self.replies[len(self.requests) - 1]
        return Reply(text=reply) if isinstance(reply, str) else reply

    def ask(self, **options):
        return asyncio.run(Model("scripted", self).ask("Go.", tools=[rate], **options))


@pytest.mark.parametrize(
    "call",
    [
        '<tool_call>\n{"name": "rate", "arguments": {"topic": "x"}}\n</tool_call>',
        '{"name": "rate", "parameters": {"topic": "x"}}',
        "<function=rate><parameter=topic>x</parameter></function>",
        '[rate(topic="x")]',
        "<\uff5ctool\u2581calls\u2581begin\uff5c>rate",
    ],
)
def test_a_call_that_the_server_left_in_the_text_is_not_the_answer(call):
    draft = f"Probability: 40%\n{call}"
    once = Says(draft, "done")
    assert once.ask().text == "done" and "was not run" in once.requests[1].messages[-1]["content"]
    always = Says(draft, draft, draft)
    with pytest.raises(CallFailure, match="still called a tool"):
        always.ask()
    assert [request.tool_choice for request in always.requests] == ["auto", "auto", "none"]


def test_calls_without_an_id_of_their_own_get_one_that_is_the_same_on_every_run():
    calls = [ToolCall(given, "rate", '{"topic": "x"}').to_json() for given in ("", "", "a", "a")]
    calling = Reply(text="", call_id="c", whole_message={"role": "assistant", "tool_calls": calls})
    first, second = Says(calling, "done"), Says(calling, "done")
    assert first.ask().text == second.ask().text == "done" and first.requests == second.requests
    _, asked, *results = first.requests[1].messages
    ids = [call["id"] for call in asked["tool_calls"]]
    assert all(ids) and len(set(ids)) == 4 and ids[2] == "a"
    assert [result["tool_call_id"] for result in results] == ids


def test_a_function_is_described_by_its_signature_and_docstring():
    assert Tool.of(rate).schema == {
        "name": "rate",
        "description": "How often it has happened.",
        "parameters": {
            "type": "object",
            "properties": {
                "topic": {"type": "string"},
                "years": {"type": "integer", "default": 10},
                "unit": {"type": "string", "enum": ["share", "count"], "default": "share"},
            },
            "required": ["topic"],
            "additionalProperties": False,
        },
    }
    assert list(Tool.of(partial(rate, "rain", unit="count")).schema["parameters"]["properties"]) == ["years"]


@pytest.mark.parametrize(
    ("tools", "problem"), [([lambda: 1], "with a name"), (["rate"], "with a name"), ([rate] * 2, "same name")]
)
def test_what_is_no_tool_is_refused_before_any_call(tools, problem):
    turns = Turns()
    with pytest.raises((TypeError, ValueError), match=problem):
        turns.ask(*tools)
    assert not turns.requests


def test_plain_and_async_functions_are_run_and_logged():
    async def shout(json: str, _times=1):
        return json.upper() * _times

    turns = Turns([("rate", {"topic": "rain", "years": "4"})], [("shout", {"json": "é", "_times": 2})])
    assert turns.ask(rate, shout).text == "done"
    assert turns.results == ['{"topic":"rain","share":0.25}', "ÉÉ"]
    assert [(use.tool, use.result, use.caller) for use in turns.model.tool_uses] == [
        ("rate", turns.results[0], "model"),
        ("shout", "ÉÉ", "model"),
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("shell", {}, "There is no tool `shell`. There are: rate."),
        ("rate", '{"topic": "ra', "Invalid JSON"),
        ("rate", '["rain"]', "should be an object"),
        ("rate", {}, "topic: Field required"),
        ("rate", {"topic": "rain", "years": "many"}, "years: Input should be a valid integer"),
        ("rate", {"topic": "rain", "as_of": "2030-01-01"}, "as_of: Extra inputs"),
        ("rate", {"topic": "rain", "years": 0}, "ZeroDivisionError"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(name, arguments, problem):
    turns = Turns([(name, arguments)], [("rate", {"topic": "rain"})])
    assert turns.ask(rate).text == "done"
    assert problem in json.loads(turns.results[0])["error"]
    assert [use.failed for use in turns.model.tool_uses] == [True, False]
    # Servers parse the history's arguments, and refuse a request in which they are broken.
    resent = turns.requests[-1].messages[1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(resent) == ({} if isinstance(arguments, str) else arguments)


def test_a_spent_budget_inside_a_tool_is_not_the_models_to_handle():
    def consult():
        raise BudgetExhausted

    with pytest.raises(BudgetExhausted):
        Turns([("consult", {})]).ask(consult)


def test_the_last_step_must_be_an_answer():
    endless = [[("rate", {"topic": "rain"})]] * 10
    turns = Turns(*endless)
    assert turns.ask(rate, max_steps=3).text == "done"
    assert [request.tool_choice for request in turns.requests] == ["auto", "auto", "none"]

    turns = Turns(*endless, obeys=False)
    with pytest.raises(CallFailure) as failure:
        turns.ask(rate, max_steps=3)
    assert (failure.value.kind, len(turns.requests), len(turns.model.tool_uses)) == ("out_of_steps", 3, 2)


def test_calls_and_results_are_limited():
    def page():
        return "x" * 100_000

    turns = Turns([("page", {})] * (MOST_CALLS_PER_TURN + 1))
    turns.ask(page)
    assert [len(result) for result in turns.results[:-1]] == [LONGEST_RESULT] * MOST_CALLS_PER_TURN
    assert "Not run" in turns.results[-1]


def test_a_full_window_ends_the_research():
    def page():
        return "word " * 10_000

    turns = Turns(*[[("page", {})]] * 50, window=4000)
    assert turns.ask(page, max_steps=50, max_tokens=500).text == "done"
    assert 2 < len(turns.requests) < 10
    assert 2000 < max(map(estimate_input_tokens, turns.requests)) < 3500


@given(st.text(max_size=3000), st.integers(400, 1000), st.integers(1, 12))
def test_a_cut_document_or_list_of_hits_is_still_json(text, most, count):
    about = {"document_id": "d", "title": "", "url": "", "captured_at": datetime(2025, 1, 1, tzinfo=UTC)}
    cut = as_text(Document(**about, text=text * 40), most)
    assert len(cut) <= most
    assert (text * 40).startswith(json.loads(cut)["text"].removesuffix(" [...]"))
    hits = json.loads(cut := as_text([Hit(**about, snippet=text, score=1.5)] * count, most))
    assert len(hits) == 1 or len(cut) <= most
    assert (hits[0]["snippet"], "score" in hits[0]) == (text, False)


def test_a_plain_strategys_tools_run_on_its_own_thread_and_may_ask_the_model():
    @strategy
    def mine(case, model):
        database = sqlite3.connect(":memory:")

        def count() -> int:
            return database.execute("SELECT 7").fetchone()[0]

        def consult() -> str:
            return model.ask("And you?").text

        def first() -> str:
            return next(iter(()))

        return float(model.ask(case.question, tools=[count, consult, first]).text)

    turns = Turns([("count", {}), ("consult", {}), ("first", {})], answer="0.3")
    forecast = asyncio.run(named("mine", mine={"kind": mine}).answer(a_case(), turns.model))
    assert (forecast.probability, turns.results[:2]) == (0.3, ["7", "0.3"])
    assert "StopIteration" in turns.results[2]
