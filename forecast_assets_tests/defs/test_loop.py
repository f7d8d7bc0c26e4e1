"""The schedule, sensors, checks and hooks, evaluated in this process against the sandbox."""

import os
import subprocess
import sys
from datetime import timedelta

import dagster as dg
import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.definitions import definitions
from forecast_assets.defs import loop
from forecast_assets.defs.alerts import settings_alert
from forecast_assets.defs.days import UI_VARIABLE
from forecast_assets.defs.housekeeping import HOST_TAG, clear_dead_runs, prune_run_logs
from forecast_assets.defs.resources import home_with_last_good_settings
from forecast_assets.errors import ForecastError
from forecast_assets.explorer.token import home_token
from forecast_assets.home import Home
from forecast_assets.markets.alerts import send_heartbeat
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.defs.daemon import Ticks, add_run, alert_of
from forecast_assets_tests.exchanges import column

Status = dg.DagsterRunStatus
TODAY = "2026-01-05"


def test_everything_is_on_by_default_and_capture_is_in_no_pool(home):
    defs = definitions(home)
    assert {each.default_status.value for each in (*defs.sensors, *defs.schedules)} == {"RUNNING"}
    assert {node.definition.pool for job in ("daily", "resolve") for node in defs.resolve_job_def(job).nodes} == {None}


def test_yesterday_cannot_be_captured(played):
    with Runs(played.home) as runs, pytest.raises(ForecastError, match="the past is not captured again"):
        runs.job("daily", "2026-01-04")
    assert not played.exchanges.requests


def test_one_failed_source_fails_the_run_last_and_is_reported_once(played, instance, monitor):
    home, job = played.home, definitions(played.home).resolve_job_def("daily")
    played.exchanges.interfere = lambda request: FAULTS["500"] if "kalshi" in request.path else None
    for _ in range(2):
        run = job.execute_in_process(partition_key=TODAY, instance=instance, raise_on_error=False)
        alert_of(run, instance, home)
    assert {"prices", "snapshots"} <= {e.asset_key.to_user_string() for e in run.get_asset_materialization_events()}
    assert {c.check_name for c in run.get_asset_check_evaluations() if not c.passed} == {"fresh", "usual_volume"}
    assert column(home, "SELECT DISTINCT source FROM markets") == ["polymarket"]
    (posted,) = monitor.requests
    assert posted.path == "/hook" and "kalshi is incomplete" in posted.json()["text"]

    played.exchanges.interfere = lambda _: None
    run = job.execute_in_process(partition_key=TODAY, instance=instance)
    assert all(check.passed for check in run.get_asset_check_evaluations())
    assert monitor.requests[-1].path == "/ping"


def test_an_alert_that_fails_does_not_show_its_address(played, monitor, capsys):
    monitor.routes["/ping"] = HttpResponse(500)
    assert not send_heartbeat(played.home)
    assert capsys.readouterr().err == "The heartbeat could not be sent: HTTP 500.\n"


def test_catching_up_at_start_up_and_hourly(played, instance, monkeypatch):
    tick = Ticks(loop.catch_up, played.home, instance)
    daily, resolve = tick()
    assert (daily.job_name, daily.partition_key, resolve.job_name) == ("daily", TODAY, "resolve")
    assert tick() == []
    monkeypatch.setattr(os, "getppid", lambda: -1)
    assert len(tick()) == 2
    played.go_to(0, hour=6.1)
    assert tick() == []
    # It failed without having started.
    add_run(instance, "resolve", Status.FAILURE)
    assert (len(tick()), tick()) == (2, [])

    played.capture(0), played.resolve(0)
    played.go_to(0, hour=8)
    # Every source is complete, but no run has got through the snapshots.
    assert [request.job_name for request in tick()] == ["daily"]
    add_run(instance, "daily", Status.SUCCESS, daily.tags)
    played.go_to(0, hour=9)
    assert tick() == []

    add_run(instance, "daily", Status.STARTED, daily.tags)
    played.go_to(3)
    assert [request.partition_key for request in tick()] == ["2026-01-08", None]


def test_the_schedule_asks_for_today_unless_that_is_under_way(played):
    with (
        dg.instance_for_test() as instance,
        dg.build_schedule_context(
            instance, resources={"home": played.home}, repository_def=definitions(played.home).get_repository_def()
        ) as context,
    ):
        request = loop.daily_capture(context)
        assert request.partition_key == TODAY
        add_run(instance, "daily", Status.STARTED, request.tags)
        assert isinstance(loop.daily_capture(context), dg.SkipReason)


def test_dead_runs_are_cleared_and_old_logs_pruned(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone, dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        gone.wait()

        def started_by(pid, tags=None):
            run = add_run(instance, "backtest", Status.NOT_STARTED, tags)
            instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "backtest", pid=pid), run.run_id)
            return run.run_id

        dead, alive, elsewhere = started_by(gone.pid), started_by(os.getpid()), started_by(gone.pid, {HOST_TAG: "far"})
        slots = instance.event_log_storage
        slots.set_concurrency_slots("forecasts", 1)
        slots.claim_concurrency_slot("forecasts", dead, "step")
        assert clear_dead_runs(instance) == [dead]
        assert instance.get_run_by_id(dead).status == Status.FAILURE
        assert not slots.get_concurrency_info("forecasts").claimed_slots

        assert prune_run_logs(instance, utc_now() - timedelta(days=1)) == 0
        assert prune_run_logs(instance, utc_now() + timedelta(days=1)) == 1
        assert set(instance.get_run_ids()) == {alive, elsewhere}


def test_the_schedules_own_tick_at_midnight_gives_a_run_that_captures_the_new_day(played):
    played.capture(0)
    played.go_to(1, hour=0)
    defs = definitions(played.home)
    with dg.instance_for_test() as instance:
        context = dg.build_schedule_context(
            instance, played.home.now(), {"home": played.home}, defs.get_repository_def()
        )
        (request,) = loop.daily_capture.evaluate_tick(context).run_requests
    assert (loop.daily_capture.cron_schedule, loop.daily_capture.execution_timezone) == ("0 0 * * *", "UTC")
    assert request.tags["dagster/partition"] == "2026-01-06"
    defs.resolve_job_def("daily").execute_in_process(request.run_config, partition_key=request.partition_key)
    assert column(played.home, "SELECT max(quoted_at)::DATE::TEXT FROM prices") == ["2026-01-06"]


def test_days_end_at_the_homes_clock_and_are_reloaded_once_it_moves(played, instance, monitor, monkeypatch):
    def last_day(home):
        return definitions(home).resolve_job_def("daily").partitions_def.get_last_partition_key()

    assert last_day(played.home) == TODAY
    before, real = utc_now(), last_day(Home(played.home.path / "real"))
    assert f"{before:%Y-%m-%d}" <= real <= f"{utc_now():%Y-%m-%d}"

    monkeypatch.setenv(UI_VARIABLE, monitor.url)
    loaded = definitions(played.home)
    played.go_to(2)
    assert Ticks(loop.catch_up, played.home, instance, loaded)() == []
    assert "reloadRepositoryLocation" in monitor.requests[0].json()["query"]
    assert monitor.requests[0].headers["authorization"] == f"Bearer {home_token(played.home)}"
    assert last_day(played.home) == "2026-01-07"


def test_a_backfill_leaves_a_captured_day_green_and_a_missed_one_red(played):
    played.capture(0, 2)
    asked = len(played.exchanges.requests)
    with Runs(played.home) as runs:
        made = runs.job("capture", TODAY)
        assert "was captured at the time" in made["prices"]["nothing to do"] and "capture_complete" in made
        assert made["prices"]["sources"]["kalshi"]["seen"] > 0
        with pytest.raises(ForecastError, match="A missed day stays missing"):
            runs.job("capture", "2026-01-06")
    assert len(played.exchanges.requests) == asked


def test_with_a_wrong_setting_capture_and_alerts_go_on_and_say_what_is_wrong(played, instance, monitor):
    file = played.home.path / "forecast.toml"
    sound = file.read_text()
    home_with_last_good_settings()
    file.write_text(f"{sound}\n[backtest]\nbugdet_usd = 3\n")

    defs, home = definitions(), home_with_last_good_settings()
    assert [request.job_name for request in Ticks(loop.catch_up, home, instance)()] == ["daily", "resolve"]
    assert defs.resolve_job_def("daily").execute_in_process(partition_key=TODAY).success
    assert defs.resolve_job_def("resolve").execute_in_process().success
    assert not defs.resolve_job_def("evaluate").execute_in_process(raise_on_error=False).success

    tick, check = Ticks(settings_alert, home, instance), defs.resolve_job_def("check_settings")
    assert (len(tick()), tick()) == (1, [])
    alert_of(check.execute_in_process(instance=instance, raise_on_error=False), instance, home)
    text = monitor.requests[-1].json()["error"]
    assert text.startswith("forecast.toml: ") and "bugdet_usd" in text and "last good settings" in text

    file.write_text(sound)
    tick.home = home_with_last_good_settings()
    assert len(tick()) == 1 and check.execute_in_process().success
