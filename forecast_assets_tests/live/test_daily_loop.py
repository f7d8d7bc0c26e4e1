"""The daily loop's live forecasts, in the sandbox."""

import re
from datetime import timedelta

import dagster as dg
import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.prediction import daily_prediction
from forecast_assets.cases.building import refresh_cases
from forecast_assets.defs.alerts import settings_alert
from forecast_assets.defs.daily_backtest import new_settlements
from forecast_assets.defs.live import unanswered_cases
from forecast_assets.evaluation.live_skill import live_skill
from forecast_assets.home import Home
from forecast_assets.report.page import Report
from forecast_assets.sandbox.forecasters import answer
from forecast_assets.sandbox.model_api import ModelApi, Scripted, prompt_of
from forecast_assets.settings.backtest import LiveSettings
from forecast_assets_tests.archives import add_questions
from forecast_assets_tests.defs.daemon import Ticks, alert_of, first_line, launch
from forecast_assets_tests.exchanges import Stub, column, sandboxed

NAMES = ["cheater/direct", "honest/direct"]


def planted(played):
    """`cheater` answers as of the day on which it is asked, whatever the case's date. Live, that is honest."""

    def reply(body):
        prompt = prompt_of(body)
        if body["model"] == "cheater":
            prompt = re.sub(r"(?<=It is now )\d{4}-\d\d-\d\d", f"{played.home.now():%Y-%m-%d}", prompt)
        return answer(played.world, {"model": "synthetic-oracle", "messages": [{"role": "user", "content": prompt}]})

    return reply


def test_a_week_of_live_forecasts_of_every_type_is_scored_for_free_and_exposes_a_cheater(home_path, forecast):
    with ModelApi() as api:
        served = {"base_url": api.base_url, "released": "2025-01-01", "usd_per_million_input": 0}
        models = {name: served | {"model": name, "usd_per_million_output": 0} for name in ("cheater", "honest")}
        tables = {"models": models, "live": {"forecasters": NAMES}, "capture": {"follow": {"events_per_day": 100}}}
        with sandboxed(home_path, events_per_day=7, numeric=True, **tables) as played:
            home, api.answer = played.home, planted(played)
            played.capture(0)
            for day in range(14, 21):
                played.capture(day)
                played.go_to(day + 1, hour=1)
                refresh_cases(home)
                done = dict(daily_prediction(home, f"day {day}").run_all())
                assert all(done[name].answered and not done[name].stopped for name in NAMES)
            live = column(home, "SELECT case_id FROM forecasts WHERE forecaster = ? AND live", NAMES[0])
            calls = len(api.requests)

            played.resolve(46)
            scored = "SELECT DISTINCT question_type FROM typed_attempts WHERE live AND status = 'ok'"
            assert set(column(home, scored)) == {"choice", "numeric", "date"} and len(api.requests) == calls
            backtest = Backtest(home, BacktestRequest(tuple(NAMES)))
            assert set(backtest.missing(NAMES[0])["case_id"].to_pylist()).isdisjoint(live)
            assert all(backtest.run(name).answered for name in NAMES)
            backtest.run_absent_baselines()

    rows = {(row["forecaster"], row["question_type"], row["reference"]): row for row in live_skill(home)}
    assert rows[NAMES[0], "binary", "market"]["finding"] == "worse_live"
    assert not any(row["finding"] for key, row in rows.items() if key[0] == NAMES[1])
    for kind, view, loss in (
        ("binary", "scores", "brier"),
        ("choice", "choice_scores", "brier"),
        ("numeric", "numeric_scores", "crps"),
    ):
        sql = f"""
            SELECT avg(m.{loss} - f.{loss}) FROM {view} f JOIN {view} m USING (case_id)
            WHERE f.forecaster = ? AND m.forecaster = 'market' AND f.live AND f.matured
        """
        assert rows[NAMES[1], kind, "market"]["live_skill"] == pytest.approx(home.store.value(sql, [NAMES[1]]))
    finding = f"Live, {NAMES[0]} did worse than in backtests"
    assert finding in forecast("evaluate").out
    assert finding in Report(home).html()
    assert finding not in forecast("evaluate", "--forecaster", NAMES[1]).out


def test_the_loop_keeps_to_the_daily_budget_and_makes_up_for_an_outage(desk, monkeypatch):
    def configured(budget, names=("web/direct", "m/mistyped")):
        settings = desk.home.settings
        live = LiveSettings(forecasters=names)
        backtest = settings.backtest.model_copy(update={"daily_budget_usd": budget})
        sources = settings.sources.model_copy(
            update={"manifold": settings.sources.manifold.model_copy(update={"enabled": False})}
        )
        return Home(
            desk.home.path, settings.model_copy(update={"live": live, "backtest": backtest, "sources": sources})
        )

    add_questions(desk.home, [desk.open_question("a"), desk.open_question("old", 30)], desk.home.now() - timedelta(1))
    with dg.DagsterInstance.ephemeral() as instance:
        assert dict(daily_prediction(configured(0), "day").run_all())["web/direct"].left == 1
        assert Ticks(unanswered_cases, configured(0), instance)() == [] and not desk.api.requests

        home, usual = configured(1), desk.api.answer
        desk.api.answer = lambda _: Scripted(status=401)
        (request,) = Ticks(new_settlements, home, instance)()
        run = launch(home, instance, "backtest_due", request)
        (check,) = (check for check in run.get_asset_check_evaluations() if not check.passed)
        assert "web/direct: 1 of 1 cases left" in check.description and "mistyped" in check.description
        assert not run.success and run.asset_materializations_for_node("due_forecasts")
        with Stub({"/hook": {}}) as monitor:
            monkeypatch.setenv("FORECAST_WEBHOOK_URL", f"{monitor.url}/hook")
            alert_of(run, instance, home)
        (alert,) = (request.json()["error"] for request in monitor.requests)
        assert "web/direct is unfinished: 1 of 1 case unanswered" in alert and "key" in alert and "mistyped" in alert

        home, desk.api.answer = configured(1, ["web/direct"]), usual
        (request,) = Ticks(unanswered_cases, home, instance)()
        assert launch(home, instance, "predict", request).success
        assert desk.pairs("SELECT market_id, live FROM forecasts WHERE model = 'web'") == {"test:a": True}
        assert home.ledger.spent(f"daily:{home.store.value('SELECT max(predicted_at) FROM forecasts'):%Y-%m-%d}") > 0
        assert Ticks(unanswered_cases, home, instance)() == []


@pytest.mark.parametrize(
    ("name", "budget", "problem"),
    [("m/direkt", 1, "Did you mean `direct`"), ("both", 0, "daily_budget_usd"), ("both", 1, None)],
)
def test_settings_that_would_lose_the_day_raise_the_alert_at_once(desk, name, budget, problem):
    with (desk.home.path / "forecast.toml").open("a") as file:
        file.write(f'\n[live]\nforecasters = ["{name}"]\n[backtest]\ndaily_budget_usd = {budget}\n')
    home = Home(desk.home.path)
    with dg.DagsterInstance.ephemeral() as instance:
        runs = [launch(home, instance, "check_settings", asked) for asked in Ticks(settings_alert, home, instance)()]
    assert [problem in first_line(run) for run in runs] == [True] * bool(problem)
