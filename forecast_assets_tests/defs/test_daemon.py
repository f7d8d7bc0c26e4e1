"""The real daemon against the sandbox. It takes minutes, so it runs only where FORECAST_TEST_DAEMON is set."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import dagster as dg
import httpx
import psutil
import pytest

from forecast_assets.defs.instance import open_instance
from forecast_assets.sandbox.home import advance, sandbox_in, serving
from forecast_assets.sandbox.world import World
from forecast_assets_tests.exchanges import column

pytestmark = pytest.mark.skipif(not os.environ.get("FORECAST_TEST_DAEMON"), reason="set FORECAST_TEST_DAEMON=1")

_BACKFILL = """
mutation { launchPartitionBackfill(backfillParams: {
    assetSelection: [{path: ["events"]}, {path: ["markets"]}, {path: ["prices"]}], partitionNames: ["2026-01-04"]
}) { __typename } }
"""


@contextmanager
def ui(home, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "forecast_assets", "ui", "--port", str(port)]
    with log.open("w") as file:
        process = psutil.Popen(
            command, env=os.environ | {"FORECAST_HOME": str(home.path)}, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for left in psutil.wait_procs(family, timeout=20)[1]:
            with suppress(psutil.NoSuchProcess):
                left.kill()


def until(condition):
    while not condition():
        time.sleep(2)


@pytest.mark.timeout(1500)
def test_a_settlement_leads_to_forecasts_and_a_leaderboard_exactly_once(home, tmp_path):
    world, log = World(events_per_day=1, sources=("kalshi",)), tmp_path / "ui.log"
    with (
        serving(sandbox_in(home), world) as sandbox,
        open_instance(sandbox.home) as instance,
        ui(sandbox.home, log) as url,
    ):
        home = sandbox.home

        def runs(job, status):
            return instance.get_runs(dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus[status]]))

        def sensor_ticks():
            state = next(s for s in instance.all_instigator_state() if s.instigator_name == "new_settlements")
            return len(instance.get_ticks(state.instigator_origin_id, state.selector_id))

        until(lambda: runs("daily", "SUCCESS") and runs("resolve", "SUCCESS"))
        assert f"capture will contact: kalshi (127.0.0.1:{sandbox.exchanges.port})" in log.read_text()
        assert column(home, "SELECT count(*) > 0 FROM snapshots") == [True]

        httpx.post(f"{url}/graphql", json={"query": _BACKFILL}, timeout=120, trust_env=False).raise_for_status()
        advance(home.path, 25)
        until(
            lambda: (
                runs("__ASSET_JOB", "FAILURE") and column(home, "FROM leaderboard WHERE forecaster LIKE 'synthetic%'")
            )
        )
        ticks = sensor_ticks()
        until(lambda: sensor_ticks() >= ticks + 2 and not runs("backtest_due", "STARTED"))

        assert len(instance.get_runs(dg.RunsFilter(job_name="backtest_due"))) == 1
        asked = column(home, "SELECT count(*) FROM forecasts WHERE forecaster LIKE 'synthetic%'")
        assert [len(sandbox.models.requests)] == asked != [0]
        (failed,) = runs("__ASSET_JOB", "FAILURE")
        reasons = instance.all_logs(failed.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
        assert "the past is not captured again" in reasons[0].dagster_event.step_failure_data.error.to_string()
