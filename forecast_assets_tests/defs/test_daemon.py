"""The real daemon and UI against the sandbox. The tests share one `forecast ui`, and run in order.

The first two always run. The others take minutes, so they run only where FORECAST_TEST_DAEMON is set.
"""

import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import dagster as dg
import httpx
import psutil
import pytest
from playwright.sync_api import expect

from forecast_assets.defs.housekeeping import ACTIVE
from forecast_assets.defs.instance import open_instance
from forecast_assets.explorer.token import token_file
from forecast_assets.home import Home
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.home import Sandbox, advance, as_toml, sandbox_in, serving
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.world import World
from forecast_assets_tests.browser import chromium
from forecast_assets_tests.exchanges import Stub, column

pytestmark = pytest.mark.timeout(1500)
slow = pytest.mark.skipif(not os.environ.get("FORECAST_TEST_DAEMON"), reason="set FORECAST_TEST_DAEMON=1")

PATIENCE_MS = 180_000

_BACKFILL = """
mutation { launchPartitionBackfill(backfillParams: {
    assetSelection: [{path: ["events"]}, {path: ["markets"]}, {path: ["prices"]}], partitionNames: ["2026-01-04"]
}) { __typename } }
"""


@contextmanager
def ui(home, log, *options):
    """Yields the process, and the address that it printed."""
    command = [sys.executable, "-m", "forecast_assets", "ui", "--port", "0", *options]
    environment = os.environ | {"FORECAST_HOME": str(home.path), "FORECAST_TICK_SECONDS": "4"}
    with log.open("w") as file:
        process = psutil.Popen(command, env=environment, stdout=file, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        until(lambda: "?token=" in log.read_text() or process.poll() is not None)
        yield process, re.findall(r"http://\S+\?token=\w+", log.read_text())[0]
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        for left in psutil.wait_procs(family, timeout=20)[1]:
            with suppress(psutil.NoSuchProcess):
                left.kill()


def until(condition):
    deadline = time.monotonic() + 10 * 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in ten minutes"
        time.sleep(0.5)
    return result


@dataclass
class Running:
    sandbox: Sandbox
    instance: dg.DagsterInstance
    process: psutil.Popen
    address: str
    log: Path

    @property
    def url(self):
        return self.address.partition("/?")[0]

    @property
    def token(self):
        return self.address.partition("=")[2]

    def runs(self, job, status):
        return self.instance.get_runs(dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus[status]]))


def edit_settings(home, change):
    file = home.path / "forecast.toml"
    settings = tomllib.loads(file.read_text())
    file.write_text(as_toml(settings | change(settings)))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("daemon"), World(events_per_day=1, sources=("kalshi",))
    with serving(sandbox_in(Home(folder)), world) as sandbox:
        # Each forecaster is a process of its own, and one model shows as much as five.
        kept = "synthetic-oracle"
        edit_settings(sandbox.home, lambda settings: {"models": {kept: settings["models"][kept]}, "strategies": {}})
        # These markets settle while the daemon is off, and it finds that out by itself.
        assert not failures([*capture(sandbox.home), *resolve(sandbox.home)])
        advance(sandbox.home.path, 25)
        with open_instance(sandbox.home) as instance, ui(sandbox.home, folder / "ui.log") as started:
            yield Running(sandbox, instance, *started, folder / "ui.log")


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(running, browser):
    with browser.new_context(base_url=running.url, viewport={"width": 1600, "height": 800}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        (opened := context.new_page()).goto(running.address)
        yield opened


def test_a_settlement_leads_to_forecasts_and_a_leaderboard_exactly_once(running):
    sandbox, instance, runs, home = running.sandbox, running.instance, running.runs, running.sandbox.home

    def sensor_ticks():
        state = next(s for s in instance.all_instigator_state() if s.instigator_name == "new_settlements")
        return len(instance.get_ticks(state.instigator_origin_id, state.selector_id))

    until(lambda: runs("daily", "SUCCESS") and runs("resolve", "SUCCESS"))
    assert f"capture will contact: kalshi (127.0.0.1:{sandbox.exchanges.port})" in running.log.read_text()
    assert column(home, "SELECT count(*) > 0 FROM snapshots") == [True]

    with httpx.Client(base_url=running.url, timeout=120, trust_env=False) as client:
        assert client.post("/graphql", json={"query": _BACKFILL}).status_code == 401
        assert not instance.get_backfills()
        headers = {"Authorization": f"Bearer {running.token}"}
        client.post("/graphql", json={"query": _BACKFILL}, headers=headers).raise_for_status()
    until(lambda: runs("__ASSET_JOB", "FAILURE"))
    until(lambda: column(home, "FROM leaderboard WHERE forecaster LIKE 'synthetic%'"))
    ticks = sensor_ticks()
    until(lambda: sensor_ticks() >= ticks + 2 and not instance.get_runs(dg.RunsFilter(statuses=ACTIVE)))

    assert len(instance.get_runs(dg.RunsFilter(job_name="backtest_due"))) == 1
    asked = column(home, "SELECT count(*) FROM forecasts WHERE forecaster LIKE 'synthetic%'")
    assert [len(sandbox.models.requests)] == asked != [0]
    (failed,) = runs("__ASSET_JOB", "FAILURE")
    reasons = instance.all_logs(failed.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    assert "the past is not captured again" in reasons[0].dagster_event.step_failure_data.error.to_string()


def test_nothing_else_listens_and_the_token_is_nowhere_else(running):
    ports, sockets = set(), set()
    for process in (running.process, *running.process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            assert running.token not in f"{process.cmdline()} {process.environ()}"
            ports |= {one.laddr.port for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
            sockets |= {one.laddr for one in process.net_connections("unix") if one.laddr}
    assert [f"http://127.0.0.1:{port}" for port in ports] == [running.url]
    assert sockets and not any(Path(name).parent.stat().st_mode & 0o077 for name in sockets)
    holders = set()
    for path in filter(Path.is_file, running.log.parent.rglob("*")):
        with suppress(FileNotFoundError):
            holders |= {path} if running.token.encode() in path.read_bytes() else set()
    assert holders == {running.log, token_file(running.sandbox.home)}
    assert not any(path.stat().st_mode & 0o077 for path in holders)


@slow
def test_the_verdict_is_on_the_first_screen_beside_a_link_to_the_explorer(running, page):
    made = running.instance.get_latest_materialization_event(dg.AssetKey("leaderboard")).asset_materialization
    page.goto("/assets/leaderboard")
    expect(page.get_by_text(made.metadata["verdict"].value).first).to_be_in_viewport(timeout=PATIENCE_MS)
    page.get_by_role("link", name="Open the explorer").click()
    expect(page.get_by_role("link", name="synthetic-oracle/direct").first).to_be_visible(timeout=PATIENCE_MS)


@slow
def test_a_page_on_another_port_cannot_use_the_browsers_cookie(running, page):
    before = len(running.instance.get_backfills())
    with Stub({"/": {}}) as other:
        page.goto(f"{other.url}/")
        attempts = """async ([url, query]) => {
            await fetch(`${url}/graphql?query=${encodeURIComponent(query)}`,
                {method: "POST", mode: "no-cors", credentials: "include"}).catch(() => null);
            const socket = new WebSocket(`${url.replace("http", "ws")}/graphql`, "graphql-ws");
            return new Promise(done => { socket.onopen = () => done("open"); socket.onerror = () => done("refused"); });
        }"""
        assert page.evaluate(attempts, [running.url, _BACKFILL]) == "refused"
        page.evaluate("url => { location = url }", f"{running.url}/explorer/")
    page.get_by_role("link", name="Continue to it").click()
    expect(page.get_by_role("link", name="Leaderboard").first).to_be_visible(timeout=PATIENCE_MS)
    assert len(running.instance.get_backfills()) == before


@slow
def test_a_new_day_in_the_sandbox_is_captured_once_the_definitions_are_reloaded(running):
    day = f"{advance(running.sandbox.home.path, 1):%Y-%m-%d}"
    until(lambda: any(run.tags["dagster/partition"] == day for run in running.runs("daily", "SUCCESS")))
    assert column(running.sandbox.home, "SELECT max(quoted_at)::DATE::TEXT FROM prices") == [day]


def materialize(page, address):
    page.goto(address)
    page.get_by_role("button", name="Materialize").first.click()
    return page.get_by_role("dialog").filter(has_text="Launch runs")


def choose_forecasters(dialog, *names):
    dialog.get_by_text("Select a partition").click()
    for name in names:
        dialog.page.get_by_text(name, exact=True).filter(visible=True).last.click()
    dialog.get_by_text("Launch runs").click()


def backfill_succeeds(running, dialog):
    """Launches it and waits. Returns the assets that it materialised."""
    instance, page = running.instance, dialog.page
    before = {backfill.backfill_id for backfill in instance.get_backfills()}
    dialog.get_by_role("button", name="Launch backfill").click()
    (launched,) = until(lambda: {backfill.backfill_id for backfill in instance.get_backfills()} - before)
    page.goto("about:blank")
    until(lambda: instance.get_backfill(launched).status.name != "REQUESTED")
    assert instance.get_backfill(launched).status.name == "COMPLETED_SUCCESS"
    page.goto(f"/runs/b/{launched}")
    expect(page.locator("body")).to_contain_text(re.compile(r"Status\s*Succeeded"), timeout=PATIENCE_MS)
    done = instance.get_backfill(launched).asset_backfill_data
    assert not set(done.failed_and_downstream_subset.asset_keys)
    return {key.to_user_string() for key in done.materialized_subset.asset_keys}


@slow
def test_materialize_all_succeeds(running, page):
    dialog = materialize(page, "/asset-groups")
    dialog.get_by_text("Latest", exact=True).click()
    assert backfill_succeeds(running, dialog) >= {"prices", "forecastbench", "due_forecasts", "leaderboard", "report"}
    asked = running.instance.get_latest_materialization_event(dg.AssetKey("due_forecasts")).asset_materialization
    assert set(asked.metadata["runs"].value) == {"market", "base-rate", "coin", "synthetic-oracle/direct"}


@slow
def test_a_backfill_of_forecasts_and_all_that_follows_succeeds_with_nothing_to_analyse(running, page):
    dialog = materialize(page, f"""/asset-groups~{quote('key:"forecasts"+')}/""")
    choose_forecasters(dialog, "coin", "synthetic-oracle/direct")
    assert backfill_succeeds(running, dialog) >= {"forecasts", "leaderboard", "staleness_trend", "report"}


@slow
def test_a_trial_is_launched_as_the_docs_say(running, page):
    def finished():
        return {run.run_config["ops"]["forecasts"]["config"]["limit"] for run in running.runs("trial", "SUCCESS")}

    dialog = materialize(page, "/locations/forecast_assets/jobs/trial")
    choose_forecasters(dialog, "coin")
    dialog.get_by_role("button", name="Launch 1 run").click()
    assert until(finished) == {10}

    page.goto("/locations/forecast_assets/jobs/trial")
    page.get_by_role("button", name="Materialize").first.locator("xpath=following::button[1]").click()
    page.get_by_text("Open launchpad", exact=True).click()
    coin = page.get_by_text("coin", exact=True).filter(visible=True)
    # A click before the partitions have loaded opens nothing.
    until(lambda: coin.count() or page.get_by_placeholder("Partition").click())
    coin.last.click()
    page.locator(".CodeMirror-line", has_text="limit: 10").click()
    for key in ("End", "Backspace"):
        page.keyboard.press(key)
    page.get_by_role("dialog").get_by_role("button", name="Materialize").click()
    until(lambda: len(running.runs("trial", "SUCCESS")) == 2)
    assert finished() == {10, 1}


@slow
@pytest.mark.parametrize(
    ("name", "price", "shown"),
    [
        ("dear", 1, r"dear/direct is unfinished: 0 answered.*raise \[backtest\] budget_usd"),
        ("locked", 0, "wants a key"),
    ],
)
def test_the_page_of_a_failed_run_says_what_to_change(running, page, name, price, shown):
    instance, forecaster = running.instance, f"{name}/direct"
    with ModelApi(key="unknown") as api:
        model = {"base_url": api.base_url, "released": "2025-01-01"}
        model |= {"usd_per_million_input": price, "usd_per_million_output": price}
        chosen = {"budget_usd": 0, "models": ["synthetic-oracle"]}
        edit_settings(running.sandbox.home, lambda old: {"models": old["models"] | {name: model}, "backtest": chosen})
        # As the sensor would, up to a minute later.
        instance.add_dynamic_partitions("forecaster", [forecaster])
        dialog = materialize(page, "/assets/forecasts")
        choose_forecasters(dialog, forecaster)
        dialog.get_by_role("button", name="Launch 1 run").click()
        its_runs = dg.RunsFilter(tags={"dagster/partition": forecaster})
        (run,) = until(lambda: [run for run in instance.get_runs(its_runs) if run.is_finished])
    assert run.is_failure
    page.goto(f"/runs/{run.run_id}")
    expect(page.get_by_text(re.compile(shown)).first).to_be_visible(timeout=PATIENCE_MS)
    assert "The above exception was caused by" not in page.locator("body").inner_text()


_OWN_DEFINITIONS = """
import dagster as dg

defs = dg.Definitions(assets=[dg.AssetSpec("mine")])
"""


@slow
@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM", "the daemon dies"])
def test_everything_stops_together(tmp_path, ending):
    (own := tmp_path / "mine.py").write_text(_OWN_DEFINITIONS)
    with ui(Home(tmp_path), log := tmp_path / "ui.log", "--definitions", own) as (process, address):
        with httpx.Client(base_url=address.partition("/?")[0], timeout=600, trust_env=False) as client:
            client.get(address)
            assert "mine" in client.post("/graphql", json={"query": "{ assetNodes { assetKey { path } } }"}).text
        until(lambda: "Instance is configured" in log.read_text())
        family = process.children(recursive=True)
        folder = Path(family[0].environ()["TMPDIR"])
        if ending == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        elif ending == "SIGTERM":
            process.terminate()
        else:
            next(child for child in family if "dagster._daemon" in child.cmdline()).kill()
        died = ending == "the daemon dies"
        assert process.wait(120) == died
        assert ("error: Dagster's daemon has ended" in log.read_text()) == died
        left = psutil.wait_procs(family, timeout=60)[1]
        assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
        assert not folder.exists()
