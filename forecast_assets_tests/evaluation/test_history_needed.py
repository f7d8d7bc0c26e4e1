"""How many weeks of history an undecided verdict asks for, and when it says that none would do."""

import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from benchmarks.weeks_needed import LAST_MONDAY, SCENARIOS, TODAY, Exchange, kept
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.history_needed import Supply, history_needed
from forecast_assets.evaluation.paired import DEFAULTS
from forecast_assets.evaluation.power import ASSUMED, Layout, Outlook
from forecast_assets.home import Home
from forecast_assets.imports.history.weeks import WEEK, asking_days
from forecast_assets.report.power import effect_of_history, history_to_settle, planned_effect
from forecast_assets.report.results import Results
from forecast_assets.store.tables.history import HISTORY_ATTEMPTS, HISTORY_DRAWS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question

PLENTY = replace(Supply.assumed(90), pool=3000)
OUTLOOK = Outlook(ASSUMED, 0.01, DEFAULTS)


def test_the_expected_cases_are_those_that_a_draw_gives():
    exchange = Exchange(SCENARIOS[0], np.random.default_rng(0))
    drawn = exchange.cases(list(range(40)), 200)
    found = Layout.of(drawn.event, drawn.week)
    expected = exchange.supply().gain([LAST_MONDAY - n * WEEK for n in range(40)], 200, TODAY)
    for name in ("cases", "events", "in_cell", "in_event"):
        assert getattr(expected, name) == pytest.approx(getattr(found, name), rel=0.15)


def test_the_advice_comes_true_about_as_often_as_it_says():
    plans, whole, half = kept(replace(SCENARIOS[0], worse=1.1, weeks_since_release=40), trials=20)
    assert len(plans) > 15 and half < 0.7 <= whole


def test_the_test_that_will_apply_decides_how_many_weeks():
    def weeks(**changes):
        return len(history_needed(replace(OUTLOOK, **changes), {"polymarket": PLENTY}, None, TODAY).days)

    first = weeks()
    assert weeks(sequential=True) > 1.5 * first and weeks(family=10) > 1.2 * first
    # However large the gap, a verdict needs three weeks.
    assert 3 <= weeks(effect=0.3) <= 4


def test_only_weeks_after_the_release_and_not_yet_rebuilt_count():
    released = TODAY - 12 * WEEK
    since, days = np.datetime64(released, "us").item(), asking_days(released, TODAY)
    plan = history_needed(OUTLOOK, {"polymarket": PLENTY}, since, TODAY)
    assert plan.chance >= 0.8 and plan.events_per_week > 200 and min(plan.days) >= released

    done = replace(PLENTY, pool=200, rebuilt=dict.fromkeys(days, 200))
    assert history_needed(OUTLOOK, {"polymarket": done}, since, TODAY) is None
    assert max(history_needed(replace(OUTLOOK, effect=0.03), {"polymarket": done}, None, TODAY).days) < released
    assert history_needed(OUTLOOK, {"polymarket": done, "kalshi": PLENTY}, since, TODAY).sources[-1] == "kalshi"


@pytest.fixture(scope="module")
def close(tmp_path_factory):
    """Pairs that 120 events over 12 weeks leave undecided."""
    path, random = tmp_path_factory.mktemp("close"), np.random.default_rng(1)
    (path / "forecast.toml").write_text('[models.m]\nbase_url = "http://127.0.0.1:9/v1"\nreleased = 2025-01-01\n')
    home, outcomes = Home(path), random.integers(0, 2, 120)
    asked = [question(f"m{n}", as_of=day(7 * (n % 12)), price=0.5, outcome=int(y)) for n, y in enumerate(outcomes)]
    ids = add_questions(home, asked)
    for name, gap, about in (
        ("base", None, {}),
        ("better", 0.006, {}),
        ("twin", 0.0001, {}),
        ("entrant", 0.005, {"kind": "imported"}),
        ("reader", 0.005, {"options": '{"context": "rag"}'}),
    ):
        losses = np.full(120, 0.2) if gap is None else 0.2 - gap + random.permutation(np.linspace(-0.1, 0.1, 120))
        add_forecasts(home, name, dict(zip(ids, np.abs(outcomes - np.sqrt(losses)), strict=True)), **about)
    evaluate(home)
    return home


def advice(home, other):
    (pair,) = home.store.rows("FROM all_comparisons WHERE a = 'base' AND b = ?", [other])
    assert not pair["established"]
    return history_to_settle(Results(home), pair)


def test_an_undecided_pair_gets_a_command_or_the_reason_why_not(close):
    said = advice(close, "better")
    command = r"`forecast import history --source polymarket --since (\S+)`"
    weeks, since = re.match(rf"About (\d+) more weeks .* if the true gap is 0.006: run {command}", said).groups()
    assert len(asking_days(date.fromisoformat(since), close.now().date() - timedelta(days=1))) == int(weeks)
    assert advice(close, "twin").startswith("The gap is too small for history to settle.")
    assert "entrant was imported" in advice(close, "entrant")
    assert "no snapshots for reader" in advice(close, "reader")


def test_dry_runs_use_the_same_arithmetic_and_what_has_been_rebuilt(close):
    planned = Backtest(close, BacktestRequest(("market", "m/direct")))
    said = planned_effect(close, planned.cases["case_id"].to_pylist(), planned)
    assert "should detect a gap of 0.01 on market questions: run `forecast import" in said and "Import first" in said

    days = asking_days(date(2025, 6, 1), date(2025, 8, 1))
    assert "could detect a Brier difference" in effect_of_history(close, "kalshi", days, 200)
    weeks = [{"source": "kalshi", "origin": "history", "as_of": np.datetime64(monday, "us").item()} for monday in days]
    close.store.add(
        HISTORY_ATTEMPTS, [w | {"complete": True, "events_per_week": 200, "open_events": 400} for w in weeks]
    )
    close.store.add(HISTORY_DRAWS, [week | {"market_id": "kalshi:m", "event_key": "e"} for week in weeks])
    assert "next to no case" in effect_of_history(close, "kalshi", days, 200)
    assert "should add about" in effect_of_history(close, "kalshi", days, 400)
