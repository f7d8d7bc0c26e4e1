"""The schedule, sensors, checks and hooks, evaluated in this process against the sandbox."""

import os
import subprocess
import sys
from datetime import timedelta

import dagster as dg
import pytest

from forecast_assets.cli.runs import Runs
from forecast_assets.definitions import definitions
from forecast_assets.defs import loop
from forecast_assets.defs.forecasts import due_forecasts
from forecast_assets.defs.housekeeping import DEAD_TAG, HOST_TAG, clear_dead_runs, prune_run_logs
from forecast_assets.errors import ForecastError
from forecast_assets.markets.alerts import send_heartbeat
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.exchanges import Stub, column, sandboxed

Status = dg.DagsterRunStatus
TODAY = "2026-01-05"


@pytest.fixture
def monitor():
    with Stub({"/hook": {}, "/ping": {}}) as server:
        yield server


@pytest.fixture
def played(home_path, monitor):
    alerts = {"webhook_url": f"{monitor.url}/hook", "heartbeat_url": f"{monitor.url}/ping"}
    with sandboxed(home_path, ["kalshi", "polymarket"], events_per_day=2, alerts=alerts) as sandbox:
        yield sandbox


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened


class Ticks:
    """Evaluates a sensor as the daemon does, keeping its cursor."""

    def __init__(self, sensor, home, instance):
        self.sensor, self.cursor = sensor, None
        self.given = {"instance": instance, "resources": {"home": home}, "definitions": definitions(home)}

    def __call__(self):
        with dg.build_sensor_context(cursor=self.cursor, **self.given) as context:
            tick = self.sensor.evaluate_tick(context)
        self.cursor = tick.cursor
        return tick.run_requests


def add_run(instance, job, status, tags=None):
    return instance.add_run(dg.DagsterRun(job_name=job, status=status, tags=tags or {}))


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
        event = run.get_run_failure_event()
        with dg.build_run_status_sensor_context(
            "failure_alert", event, instance, run.dagster_run, resources={"home": home}
        ).for_run_failure() as context:
            loop.failure_alert(context)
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
        dg.build_schedule_context(instance, resources={"home": played.home}) as context,
    ):
        request = loop.daily_capture(context)
        assert request.partition_key == TODAY
        add_run(instance, "daily", Status.STARTED, request.tags)
        assert isinstance(loop.daily_capture(context), dg.SkipReason)


def test_one_backtest_per_batch_and_one_at_a_time(played, instance):
    tick = Ticks(loop.new_settlements, played.home, instance)
    played.capture(0), played.resolve(0)
    assert tick() == []
    played.go_to(1)
    assert tick() == []
    played.resolve(1)
    assert (len(tick()), tick()) == (1, [])
    played.resolve(1)
    assert tick() == []

    running = add_run(instance, "backtest_due", Status.STARTED)
    played.resolve(25)
    assert tick() == []
    instance.delete_run(running.run_id)
    (request,) = tick()
    add_run(instance, "backtest_due", Status.SUCCESS, request.tags)
    played.resolve(26)
    assert tick() == []

    # Had the budget run out, the next day would go on, once.
    instance.report_runless_asset_event(dg.AssetMaterialization(due_forecasts.key, metadata={"left": 3}))
    (request,) = tick()
    add_run(instance, "backtest_due", Status.SUCCESS, request.tags)
    assert tick() == []
    add_run(instance, "backtest_due", Status.FAILURE, request.tags | {DEAD_TAG: "true"})
    assert len(tick()) == 1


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
