"""What makes a forecast live, and that nothing replaces one."""

from datetime import timedelta

import pytest

from forecast_assets import strategy
from forecast_assets.cases.open_cases import OpenCases
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.panel import read_panel
from forecast_assets.forecasters.computed import retract
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import Scripted, default_answer
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets_tests.archives import add_questions

STORED = "SELECT * FROM forecasts_history WHERE predicted_at IS NOT NULL OR forecaster LIKE '%/%' ORDER BY ALL"


def test_a_live_forecast_is_scored_with_no_call_and_nothing_replaces_it(desk):
    home, asked = desk.home, desk.open_question("a", price=0.4)
    add_questions(home, [asked])
    (answer,) = desk.predict("m/direct")
    assert (answer["live"], answer["price"], len(desk.api.requests)) == (True, 0.4, 1)
    stored = home.store.rows(STORED)

    corrected = asked | {"price": 0.6, "market": asked["market"] | {"question": "Will it, after all?"}}
    add_questions(home, [corrected])
    desk.predict("m/direct", retry_failed=True)
    desk.settle("a")
    desk.backtest("m/direct", retry_failed=True)
    desk.backtest("m/direct", rerun=True)
    retract(home.store, "m/direct")
    replacement = {name: stored[0][name] for name in FORECASTS.schema.names} | {
        "probability": 1.0,
        "predicted_at": None,
    }
    assert home.store.append(FORECASTS, [replacement]) == 0

    assert (home.store.rows(STORED), len(desk.api.requests)) == (stored, 1)
    (scored,) = home.store.rows("SELECT live, brier FROM scores WHERE forecaster = 'm/direct'")
    assert scored == {"live": True, "brier": pytest.approx((1 - answer["probability"]) ** 2)}
    assert desk.pairs("SELECT live, stale FROM forecasts WHERE forecaster = 'm/direct'") == {True: False}


def test_only_a_live_forecast_counts_for_a_model_that_may_know_more(desk):
    """`known` turns out to have resolved before it was answered, and `late` is answered two days after its as_of."""
    home = desk.home
    hours = {"live": 2, "known": 2, "late": 48}
    add_questions(home, [desk.open_question(name, old) for name, old in hours.items()], home.now() + timedelta(days=30))
    desk.predict("m/direct", "web/direct", "undated/direct", "both")
    desk.settle("live", "late")
    desk.settle("known", hours_ago=1)

    assert desk.pairs("SELECT market_id, bool_or(live) FROM forecasts GROUP BY ALL") == {
        "test:live": True,
        "test:known": False,
        "test:late": False,
    }
    scored = {"m/direct": 3, "web/direct": 1, "undated/direct": 1, "both": 1, "coin": 3, "base-rate": 3}
    assert desk.pairs("SELECT forecaster, count(*) FROM scores GROUP BY ALL") == scored
    left_out = {"web/direct": 2, "undated/direct": 2, "both": 2}
    assert desk.pairs("SELECT forecaster, count(*) FROM exclusions WHERE reason = 'not_live' GROUP BY ALL") == left_out
    entrants = read_panel(home).entrants
    assert {e.name: len(e.scored) for e in entrants if len(e.scored)} == scored
    assert {e.name: e.left_out["not_live"] for e in entrants if e.left_out["not_live"]} == left_out
    with pytest.raises(ForecastError, match="searches the web"):
        desk.backtest("web/direct")


def test_a_model_released_after_the_case_is_scored_on_it_if_live(desk):
    settings = desk.home.settings
    tomorrow = settings.models["m"].model_copy(update={"released": desk.home.now().date() + timedelta(days=1)})
    desk.home = home = Home(desk.home.path, settings.model_copy(update={"models": {"m": tomorrow}}))
    add_questions(home, [desk.open_question("a"), desk.open_question("late", 48)], home.now() + timedelta(days=30))
    desk.predict("m/direct")
    desk.settle("a", "late")
    assert desk.pairs("SELECT market_id, before_release FROM scores WHERE forecaster = 'm/direct'") == {"test:a": False}
    (entrant,) = (e for e in read_panel(home).entrants if e.name == "m/direct")
    assert (len(entrant.scored), entrant.left_out) == (1, {"before_release": 1})
    assert not entrant.before_release[entrant.scored.at].any()


def test_a_strategy_may_search_the_web_only_in_a_prediction(desk):
    @strategy
    def searcher(case, model):
        model.ask(case.question, web_search=True)
        return 0.7

    settings = desk.home.settings.model_copy(update={"strategies": {"searcher": {"kind": searcher}}})
    desk.home = Home(desk.home.path, settings)
    add_questions(desk.home, [desk.open_question("a"), desk.open_question("late", 48), desk.open_question("b", 72)])
    assert [row["status"] for row in desk.predict("m/searcher", chosen=OpenCases("market_id <> 'test:b'"))] == [
        "ok"
    ] * 2
    desk.settle("a", "late", "b")
    (summary,) = desk.backtest("m/searcher")
    assert "may not search the web" in summary.first_failure and len(desk.api.requests) == 2
    assert desk.pairs("SELECT market_id, live FROM scores WHERE forecaster = 'm/searcher'") == {"test:a": True}


def test_a_failure_is_not_final(desk):
    add_questions(desk.home, [desk.open_question("a")])
    desk.api.answer = lambda _: Scripted(text="Who knows?")
    assert [(row["status"], row["probability"]) for row in desk.predict("m/direct")] == [("failed", None)]
    desk.api.answer = default_answer
    assert [row["status"] for row in desk.predict("m/direct")] == ["failed"]
    assert [(row["status"], row["live"]) for row in desk.predict("m/direct", retry_failed=True)] == [("ok", True)]
