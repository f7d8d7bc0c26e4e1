"""What strategies with shared calls, or with many, pay for."""

import json

import pytest

from forecast_assets.sandbox.model_api import Scripted
from forecast_assets_tests.archives import add_questions, question


def test_an_event_is_one_call_whose_cost_its_markets_share(lab):
    lab.configure(model="concurrency = 1")
    add_questions(lab.home, [question(name, event="e", outcome=0) for name in "abcd"])
    text = json.dumps([{"id": f"test:{name}", "probability": 0.3} for name in "abc"])
    lab.api.answer = lambda body: Scripted(text=text, input_tokens=300, output_tokens=100)
    assert lab.plan("event").estimates()["m/event"].usage.calls == 1
    summary = lab.run("event")
    assert (summary.paid_calls, summary.answered, summary.failed) == (1, 3, 1)
    assert lab.answers("m/event", "cost_usd") == pytest.approx(dict.fromkeys("abcd", 0.0001))


def test_five_samples_are_five_calls_and_cases_run_at_once(lab):
    lab.api.delay = 0.2
    add_questions(lab.home, [question(name, outcome=0) for name in "abc"])
    assert lab.run("direct[samples=5]").paid_calls == lab.api.answered == 15
    assert lab.api.most_in_flight > 5
    assert lab.run("direct[samples=6]").paid_calls == 3


def test_a_short_budget_goes_to_finished_conversations(lab):
    lab.configure(model="concurrency = 64")
    add_questions(lab.home, [question(f"q{i}", outcome=0) for i in range(20)])
    name = "conversation[agents=2,arguments=2,rounds=2]"
    lab.run(name, limit=1)
    summary = lab.run(name, budget_usd=3.5 * lab.home.store.value("SELECT sum(cost_usd) FROM calls"))
    assert summary.stopped and summary.answered >= 3
    assert lab.home.store.value("SELECT count(DISTINCT case_id) FROM calls ANTI JOIN forecasts USING (case_id)") <= 1
