"""The asset `forecasts` as the UI and the daily loop run it, and what follows it."""

import os
import signal

import dagster as dg
import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.definitions import definitions
from forecast_assets.defs.backtest import configured_forecasters
from forecast_assets.defs.daily_backtest import due_forecasters, ended_batches, new_settlements
from forecast_assets.defs.housekeeping import DEAD_TAG
from forecast_assets.defs.instance import open_instance
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi, Scripted, default_answer
from forecast_assets.settings import Settings
from forecast_assets.store.seals import verify
from forecast_assets_tests.archives import add_questions, question
from forecast_assets_tests.defs.daemon import Ticks, add_run, first_line, launch
from forecast_assets_tests.exchanges import column

Status = dg.DagsterRunStatus
EVENTS = 12


@pytest.fixture
def api():
    with ModelApi() as server:
        yield server


@pytest.fixture
def configured(home, api):
    """Gives the home of twelve settled events with other settings. Its model `m` has a price."""
    add_questions(home, [question(f"q{n}", outcome=n % 2) for n in range(EVENTS)])
    model = {"base_url": api.base_url, "released": "2025-01-01", "concurrency": 1}
    model |= {"usd_per_million_input": 1, "usd_per_million_output": 1}

    def with_settings(strategies=None, url=api.base_url, **backtest):
        models = {"m": model | {"base_url": url}}
        return Home(home.path, Settings(models=models, strategies=strategies or {}, backtest=backtest))

    return with_settings


def run(home, instance, name, job="backtest", tags=None, **choices):
    instance.add_dynamic_partitions("forecaster", [name])
    config = {"ops": {"forecasts": {"config": choices}}} if choices else None
    return launch(home, instance, job, dg.RunRequest(partition_key=name, run_config=config, tags=tags))


def answers(home, name):
    return home.store.value("SELECT count(*) FROM forecasts WHERE forecaster = ?", [name])


def test_a_mistyped_strategy_gets_no_partition_and_fails_no_peer(configured, instance):
    home = configured(strategies={"mine": {"kind": "direct"}})
    instance.add_dynamic_partitions("forecaster", ["m/drect"])
    assert run(home, instance, "m/direct", forecasters=["m/drect", "m/direct"]).success
    assert "drect" in first_line(run(home, instance, "m/drect"))

    mistyped = Home(
        home.path, home.settings.model_copy(update={"backtest": Settings(backtest={"strategies": ["yesno"]}).backtest})
    )
    Ticks(configured_forecasters, mistyped, instance)()
    assert [name for name in instance.get_dynamic_partitions("forecaster") if "/" in name] == ["m/direct", "m/mine"]


def test_with_no_budget_a_run_is_unfinished_and_names_the_setting(configured, instance, api):
    home = configured(budget_usd=0)
    line = first_line(run(home, instance, "m/direct"))
    assert "m/direct is unfinished: 0 answered, 12 left" in line and "raise [backtest] budget_usd" in line
    assert "raise [backtest] daily_budget_usd" in first_line(
        run(configured(), instance, "m/direct", tags={"dagster/sensor_name": "any"})
    )
    assert not api.requests and not instance.get_materialized_partitions(dg.AssetKey("forecasts"))
    assert run(home, instance, "m/direct", budget_usd=1).success and answers(home, "m/direct") == EVENTS


def test_a_refused_key_is_the_first_line_of_the_failure(configured, instance):
    with ModelApi(lambda _: Scripted(status=401)) as refusing:
        assert "key" in first_line(run(configured(url=refusing.base_url), instance, "m/direct"))


def test_a_model_with_no_cases_yet_has_nothing_to_do(home_path, instance, api):
    home = Home(home_path, Settings(models={"m": {"base_url": api.base_url, "released": "2025-01-01"}}))
    (made,) = run(home, instance, "m/direct").get_asset_materialization_events()
    assert "no settled cases" in made.materialization.metadata["nothing to do"].value


def test_a_trial_stays_a_trial_when_the_run_history_is_gone(configured, instance):
    home = configured(strategies={"x": {"kind": "direct"}, "y": {"kind": "direct"}})
    assert run(home, instance, "m/x", "trial").success and answers(home, "m/x") == 10
    instance.wipe()
    assert run(home, instance, "m/x").success and answers(home, "m/x") == 10
    assert run(home, instance, "m/x", where="true").success and answers(home, "m/x") == EVENTS

    # One that [backtest] lists takes every case, and one that a backfill sweeps up does not.
    assert run(home, instance, "m/direct", limit=1).success and answers(home, "m/direct") == 1
    assert run(home, instance, "m/direct").success and answers(home, "m/direct") == EVENTS
    with dg.instance_for_test() as stored:
        assert run(home, stored, "m/y", tags={"dagster/backfill": "b"}).success and answers(home, "m/y") == 10


def test_a_forecaster_that_is_run_alone_is_tested_against_the_market_on_all_its_cases(configured, instance, forecast):
    home, behind = configured(), "Tested against the market on only some of their cases"
    add_questions(home, [question(f"p{n}", price=0.4, outcome=n % 2) for n in range(EVENTS)])
    assert run(home, instance, "market", limit=3).success
    Backtest(home, BacktestRequest(("m/direct",), limit=6)).run("m/direct")
    assert behind in forecast("evaluate").out

    assert run(home, instance, "m/direct").success
    assert behind not in forecast("evaluate").out
    assert column(home, "SELECT n FROM comparisons WHERE a = 'm/direct' AND b = 'market'") == [EVENTS]


def test_a_cancelled_run_keeps_and_seals_its_answers_and_the_next_goes_on(configured):
    def answer(body):
        if len(server.requests) == 5:
            os.kill(os.getpid(), signal.SIGINT)
        return default_answer(body)

    with ModelApi(answer) as server, Runs(home := configured(url=server.base_url)) as runs:
        runs.instance.add_dynamic_partitions("forecaster", ["m/direct"])
        with pytest.raises(KeyboardInterrupt):
            runs.job("backtest", "m/direct")
        kept = answers(home, "m/direct")
        assert 0 < kept < EVENTS and not verify(home.store).unsealed
        assert not runs.instance.get_materialized_partitions(dg.AssetKey("forecasts"))
        runs.job("evaluate")
        assert "interrupted" in home.store.value(unfinished := "SELECT max(unfinished) FROM leaderboard")
        assert runs.job("backtest", "m/direct")["forecasts"]["answered"] == EVENTS - kept
        runs.job("evaluate")
        assert home.store.value(unfinished) is None
        assert len(server.requests) <= EVENTS + 1


def test_the_daily_backtest_is_one_run_per_forecaster_and_then_the_report(configured):
    home = configured(strategies={"x": {"kind": "direct"}}, daily_budget_usd=1)
    instance = open_instance(home)
    defs, cursor = definitions(home), None

    def following():
        nonlocal cursor
        names = ("cases", "audits", "leaderboard", "report")
        result = dg.evaluate_automation_conditions(defs, instance, dg.AssetSelection.assets(*names), cursor=cursor)
        cursor = result.cursor
        return {name for name in names if result.get_num_requested(dg.AssetKey(name))}

    instance.report_runless_asset_event(dg.AssetMaterialization("resolutions"))
    assert following() == set()
    (request,) = Ticks(new_settlements, home, instance)()
    assert launch(home, instance, "backtest_due", request).success
    assert following() == set() and column(home, "FROM forecasts") == []

    requests = Ticks(due_forecasters, home, instance)()
    assert [each.partition_key for each in requests if "/" in each.partition_key] == ["m/direct"]
    assert all(launch(home, instance, "backtest", each).success for each in requests)
    assert home.ledger.spent(f"daily:{home.store.value('SELECT max(day) FROM spend')}") > 0
    assert (following(), following()) == ({"leaderboard", "report"}, set())

    # What an unfinished run did answer is evaluated too.
    assert not run(home, instance, "m/yes-no", budget_usd=0).success
    assert (following(), following()) == ({"leaderboard", "report"}, set())
    instance.report_runless_asset_event(dg.AssetMaterialization("user_files"))
    assert following() == {"cases", "audits", "leaderboard", "report"}


def test_a_paid_model_waits_for_a_daily_budget_and_goes_on_once_it_is_set(configured, instance):
    tick = Ticks(new_settlements, home := configured(), instance)
    (request,) = tick()
    made = launch(home, instance, "backtest_due", request).asset_materializations_for_node("due_forecasts")[0].metadata
    assert "m/direct" not in made["due"].value and "daily_budget_usd" in made["stopped"].value["m/direct"]
    assert tick() == []
    tick.home = configured(daily_budget_usd=1)
    assert (len(tick()), tick()) == (1, [])


def test_with_no_daemon_the_released_job_still_ends_in_a_leaderboard(configured):
    home = configured(daily_budget_usd=1)
    result = definitions(home).resolve_job_def("backtest_due").execute_in_process()
    assert column(home, "SELECT n FROM leaderboard WHERE forecaster = 'm/direct'") == [EVENTS]
    # Having nothing to analyse is a success with a reason.
    made = {e.asset_key.to_user_string(): e.materialization.metadata for e in result.get_asset_materialization_events()}
    assert "--experiment conversation-sweeps" in made["sweeps"]["nothing to analyse"].value and "report" in made


def test_one_backtest_per_batch_and_one_at_a_time(played, instance):
    tick = Ticks(new_settlements, played.home, instance)
    played.capture(0), played.resolve(0)
    assert tick() == []
    played.go_to(1)
    assert tick() == []
    played.resolve(1)
    (request,) = tick()
    played.resolve(1)
    assert tick() == []

    running = add_run(instance, "backtest", Status.STARTED, request.tags)
    played.resolve(25)
    assert tick() == []
    instance.delete_run(running.run_id)
    assert len(tick()) == 1
    played.resolve(26)
    assert tick() == []

    # A failure goes on the next day, and a run that a reboot ended goes on at once.
    failed = add_run(instance, "backtest", Status.FAILURE, request.tags)
    assert (len(tick()), tick()) == (1, [])
    instance.add_run_tags(failed.run_id, {DEAD_TAG: "true"})
    add_run(instance, "backtest", Status.FAILURE, request.tags | {DEAD_TAG: "true"})
    assert len(tick()) == 1


@pytest.mark.parametrize("synthetic", [False, True])
def test_an_optional_import_that_nobody_asked_for_blocks_nothing(home, synthetic):
    if synthetic:
        (home.path / "sandbox.json").write_text('{"offset_seconds": 0}')
    home = Home(home.path, Settings(imports={"forecastbench_url": "http://127.0.0.1:9"}))
    result = (
        definitions(home)
        .resolve_implicit_global_asset_job_def()
        .execute_in_process(
            asset_selection=list(map(dg.AssetKey, ["forecastbench", "cases", *([] if synthetic else ["wikipedia"])]))
        )
    )
    reason = result.asset_materializations_for_node("forecastbench")[0].metadata["nothing to do"].value
    assert ("sandbox" if synthetic else "optional") in reason and result.asset_materializations_for_node("cases")


def test_the_sensor_collects_a_batch_once_it_has_ended(configured, instance, api):
    home, api.batch.held = configured(), True
    assert run(home, instance, "m/direct", batch=True).success
    tick = Ticks(ended_batches, home, instance)
    assert tick() == []
    api.batch.end()
    (request,) = tick()
    made = launch(home, instance, "collect_batches", request).get_asset_materialization_events()
    assert [event.partition for event in made if event.asset_key.path == ["forecasts"]] == ["m/direct"]
    scored = column(home, "SELECT count(*) FROM scores WHERE forecaster = 'm/direct'")
    assert (scored, api.requests, tick()) == ([EVENTS], [], [])
