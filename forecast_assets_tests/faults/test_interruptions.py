"""Each fault is followed by a rerun, and the final tables are compared with those of an undisturbed run."""

import os
import random
import shutil
import signal
import threading
from contextlib import contextmanager

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.defs.instance import open_instance
from forecast_assets.home import Home
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.markets.capture import capture
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.home import MORNING, as_toml, set_clock
from forecast_assets.sandbox.model_api import ModelApi, default_answer
from forecast_assets.sandbox.web import ImitationWeb
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.seals import verify
from forecast_assets_tests.backtesting.daily import run_unattended
from forecast_assets_tests.faults.processes import start
from forecast_assets_tests.rounds import plain_round

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

CASES, CONCURRENCY, KILLS = 60, 4, 2
SCORED = (
    "SELECT case_id, forecaster, probability, cost_usd FROM forecasts",
    "SELECT count(*) FROM forecasts_history",
    "SELECT call_id, prompt, reply FROM calls_history",
    "SELECT calls, round(cost_usd, 9) FROM spend",
    "SELECT rank, forecaster, n, round(brier, 9), round(skill_low, 9), round(cost_usd, 9) FROM leaderboard",
    "SELECT a, b, round(p_holm, 9), verdict FROM comparisons",
)


def tables(path, queries):
    store = Home(path).store
    assert verify(store).ok
    found = [store.rows(f"FROM ({query}) ORDER BY ALL") for query in queries]
    assert all(found)
    return found


def copy_of(path):
    return shutil.copytree(path, path.with_name(os.urandom(4).hex()))


def killed_and_rerun(path, arguments, steps):
    """Kills land on seeded steps of the undisturbed run. A rerun has less to do, so a later one may come too late."""
    draw = random.Random(str(arguments[0]))
    first, *later = (draw.randint(1, max(steps // share, 1)) for share in range(1, KILLS + 1))
    assert start(path, *arguments, kill_at_step=first).wait().process.exitcode == -signal.SIGKILL
    for step in later:
        start(path, *arguments, kill_at_step=step).wait()
    start(path, *arguments).succeeds()


def assert_survives_kills(path, arguments, queries):
    calm, disturbed = copy_of(path), copy_of(path)
    killed_and_rerun(disturbed, arguments, start(calm, *arguments).succeeds().steps)
    assert tables(disturbed, queries) == tables(calm, queries)


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("faults") / "blank")
    _ = home.store
    open_instance(home).dispose()
    return home.path


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return plain_round(tmp_path_factory.mktemp("clone"), CASES)


@pytest.fixture(scope="module")
def imported(blank, clone):
    home = Home(copy_of(blank))
    import_forecastbench(home, clone)
    refresh_cases(home)
    return home.path


@contextmanager
def with_model(imported, **server):
    with ModelApi(**server) as api:
        model = {"model": "m", "base_url": api.base_url, "released": "2025-01-01", "concurrency": CONCURRENCY}
        model |= {"usd_per_million_input": 1, "usd_per_million_output": 2, "backoff_seconds": 0, "retries": 20}
        path = copy_of(imported)
        (path / "forecast.toml").write_text(as_toml({"models": {"m": model | {"timeout_seconds": 2}}}))
        yield path, api


@pytest.fixture(scope="module")
def undisturbed(imported):
    with with_model(imported) as (path, _):
        steps = start(path, "backtest").succeeds().steps
    return tables(path, SCORED), steps


def test_a_killed_import_loses_and_doubles_nothing(blank, clone):
    views = ("events", "markets", "prices", "resolutions", "cases")
    queries = [f"SELECT * EXCLUDE (recorded_at, batch_id) FROM {view}" for view in views]
    queries += [f"SELECT count(*) FROM {view}_history WHERE NOT withdrawn" for view in views]
    assert_survives_kills(blank, ("import", "forecastbench", "--from", clone), queries)


def test_a_killed_evaluation_ends_with_the_same_tables(imported):
    run_unattended(home := Home(copy_of(imported)))
    assert_survives_kills(home.path, ("evaluate",), SCORED[-2:])


def test_a_killed_backtest_pays_again_only_for_calls_in_flight(imported, undisturbed):
    expected, steps = undisturbed
    with with_model(imported) as (path, api):
        command = interrupted_at_call(path, api, CASES // 2, signal.SIGKILL)
        assert command.process.exitcode == -signal.SIGKILL
        killed_and_rerun(path, ("backtest",), steps // 2)
        assert CASES <= api.answered <= CASES + (KILLS + 1) * CONCURRENCY
    assert tables(path, SCORED) == expected


def test_ctrl_c_keeps_what_was_paid_for(imported, undisturbed):
    with with_model(imported, delay=0.05) as (path, api):
        command = interrupted_at_call(path, api, CASES // 4, signal.SIGINT)
        assert command.process.exitcode == 130
        assert "What was paid for is kept" in command.log.read_text() and "Traceback" not in command.log.read_text()
        assert 0 < Home(path).store.value("SELECT count(*) FROM forecasts WHERE model = 'm'") < CASES
        start(path, "backtest").succeeds()
        assert api.answered == CASES
    assert tables(path, SCORED) == undisturbed[0]


def interrupted_at_call(path, api, number, signal_number):
    sent = threading.Lock()

    def answer(body):
        if len(api.requests) >= number and sent.acquire(blocking=False):
            os.kill(command.process.pid, signal_number)
        return default_answer(body)

    api.answer = answer
    command = start(path, "backtest")
    return command.wait()


def test_two_runs_at_once_pay_once(imported, undisturbed):
    with with_model(imported, delay=0.1) as (path, api):
        for command in [start(path, "backtest"), start(path, "backtest")]:
            command.succeeds()
        assert api.answered == CASES
    assert tables(path, SCORED) == undisturbed[0]


def test_a_model_with_30_percent_errors_gives_the_same_tables(imported, undisturbed):
    with with_model(imported, fault_rate=0.3) as (path, api):
        start(path, "backtest").succeeds()
        assert len(api.requests) > 1.2 * CASES
    assert tables(path, SCORED) == undisturbed[0]


@pytest.fixture
def in_sandbox(blank):
    """A home beside servers whose world stands still, so that every run sees the same prices and pages."""
    world, moment = World(events_per_day=2), START + MORNING
    with Exchanges(world, lambda: moment) as exchanges, ImitationWeb(world, lambda: moment) as web:
        path = copy_of(blank)
        set_clock(path, moment)
        tables = {"sources": exchanges.source_settings, "context": web.context_settings}
        (path / "forecast.toml").write_text(as_toml(tables | {"capture": {"follow": {"events_per_day": 2}}}))
        yield path


def test_a_killed_capture_loses_and_doubles_nothing(in_sandbox):
    queries = (
        "SELECT market_id, question, rules, close_at FROM markets_history",
        "SELECT market_id, price FROM prices_history",
        "SELECT market_id, as_of FROM case_times_history",
        "SELECT event_id FROM followed_history",
    )
    assert_survives_kills(in_sandbox, ("capture",), queries)


def test_a_killed_snapshot_run_loses_and_doubles_nothing(in_sandbox):
    capture(Home(in_sandbox))
    queries = ("SELECT event_id, pipeline, position, text FROM snapshots_history", "SELECT text FROM documents_history")
    assert_survives_kills(in_sandbox, ("snapshot",), queries)
