"""How many weeks of history an undecided verdict asks for, and when it says that none would do."""

import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.weeks_needed import LAST_MONDAY, SCENARIOS, TODAY, Exchange, kept
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.evaluation.history_needed import Outlook, Supply, history_needed, layout_of
from forecast_assets.evaluation.paired import DEFAULTS, paired_test
from forecast_assets.evaluation.power import ASSUMED, SampleShape
from forecast_assets.home import Home
from forecast_assets.imports.history.weeks import WEEK, asking_days
from forecast_assets.report.power import effect_of_history, history_to_settle, planned_effect
from forecast_assets.report.results import Results
from forecast_assets.report.use_cases import results_of_run
from forecast_assets.store.tables.history import HISTORY_ATTEMPTS, HISTORY_DRAWS
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question

PLENTY = replace(Supply.assumed(90), pool=3000)
OUTLOOK = Outlook(ASSUMED, 0.01, DEFAULTS)


def test_the_expected_cases_are_those_that_a_draw_gives():
    exchange = Exchange(SCENARIOS[0], np.random.default_rng(0))
    drawn = exchange.cases(list(range(40)), 200)
    found = SampleShape.of(drawn.event, drawn.week)
    days = [LAST_MONDAY - n * WEEK for n in range(40)]
    expected = layout_of(days, exchange.supply().gain(days, 200, TODAY))
    for name in ("cases", "events", "in_cell", "in_event"):
        assert getattr(expected, name) == pytest.approx(getattr(found, name), rel=0.15)


def test_the_advice_comes_true_about_as_often_as_it_says():
    plans, whole, half = kept(replace(SCENARIOS[0], worse=1.1, weeks_since_release=40), trials=20)
    assert len(plans) > 15 and half < 0.7 <= whole


@pytest.mark.parametrize("weeks", [5, 26])
def test_the_gap_that_a_plan_states_is_found_four_times_in_five(weeks):
    random, event = np.random.default_rng(0), np.repeat(np.arange(200), 2)
    gap = ASSUMED.expected_test(SampleShape.of(event, event % weeks), DEFAULTS).detectable
    noise = 0.15 * np.sqrt(0.5) * (random.normal(size=(300, 200))[:, event] + random.normal(size=(300, 400)))
    found = [paired_test(gap + own, event, event % weeks).p_value < 0.05 for own in noise]
    assert np.mean(found) == pytest.approx(0.8, abs=0.06)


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
    weeks, since = re.match(rf"At a rough guess, (\d+) weeks .* if the true gap is 0.006: run {command}", said).groups()
    assert len(asking_days(date.fromisoformat(since), close.now().date() - timedelta(days=1))) == int(weeks)
    assert advice(close, "twin").startswith("A gap of 0.0001 is too small for history to settle.")
    assert "Only more imported forecasts" in advice(close, "entrant")
    assert "no snapshots for reader" in advice(close, "reader")


def test_dry_runs_use_the_same_arithmetic_and_what_has_been_rebuilt(close):
    planned = Backtest(close, BacktestRequest(("market", "m/direct")))
    said = planned_effect(close, planned.cases["case_id"].to_pylist(), planned)
    assert "should detect a gap of 0.01 on market questions: run `forecast import" in said and "Import first" in said

    days = asking_days(date(2025, 6, 1), date(2025, 8, 1))
    one, two = (effect_of_history(close, sources, days, 200) for sources in (["kalshi"], ["kalshi", "manifold"]))
    events = [int(re.search(r"about ([\d,]+) events", said)[1].replace(",", "")) for said in (one, two)]
    assert events[1] == pytest.approx(2 * events[0], rel=0.1)
    assert re.search(r"0.01 takes about \d+ weeks of 200 events: `forecast import history --source kalshi", one)
    weeks = [{"source": "kalshi", "as_of": np.datetime64(monday, "us").item()} for monday in days]
    attempt = {"origin": "history", "complete": True, "events_per_week": 200, "open_events": 400}
    close.store.add(HISTORY_ATTEMPTS, [week | attempt for week in weeks])
    close.store.add(HISTORY_DRAWS, [week | {"market_id": "kalshi:m", "event_key": "e"} for week in weeks])
    assert "next to no case" in effect_of_history(close, ["kalshi"], days, 200)
    assert "should add about" in effect_of_history(close, ["kalshi"], days, 400)


def test_cases_that_a_limit_left_out_come_before_history(tmp_path):
    home, random = Home(tmp_path), np.random.default_rng(0)
    asked = [question(f"m{n}", as_of=day(7 * (n % 20)), price=0.5, outcome=n % 2) for n in range(900)]
    ids, outcomes = add_questions(home, asked), np.arange(40) % 2
    for name, losses in (("a", 0.18 + random.permutation(np.linspace(-0.1, 0.1, 40))), ("b", np.full(40, 0.2))):
        add_forecasts(home, name, dict(zip(ids, np.abs(outcomes - np.sqrt(losses)), strict=False)))
    results = results_of_run(home, ["a", "b"], pa.table({"case_id": ids[:40]}), None, None)
    (pair,) = results.rows("all_comparisons")
    assert history_to_settle(results, pair).startswith("The other 860 matured cases here should settle it")


def test_a_lead_over_old_prices_is_planned_as_if_nothing_were_known(tmp_path):
    home = Home(tmp_path)
    asked = [question(f"m{n}", as_of=day(7 * (n % 10)), outcome=n % 2) for n in range(60)]
    quotes = [{"market_id": f"test:m{n}", "quoted_at": day(7 * (n % 10) - 5), "price": 0.5} for n in range(60)]
    home.store.add(PRICES, [quote | {"known_at": quote["quoted_at"], "origin": "user"} for quote in quotes])
    ids = add_questions(home, asked)
    add_forecasts(home, "market", dict.fromkeys(ids, 0.5), kind="market")
    add_forecasts(home, "mine", {case: abs(n % 2 - 0.1 - n % 7 / 50) for n, case in enumerate(ids)})
    evaluate(home)
    (pair,) = home.store.rows("FROM all_comparisons")
    assert pair["doubt"] == "old_price" and pair["difference"] > 0.2
    assert "should detect a gap of 0.01 on market questions: run" in history_to_settle(Results(home), pair)
