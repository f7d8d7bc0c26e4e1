"""Faults must leave the same tables as an undisturbed run."""

import errno
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.markets.capture import capture
from forecast_assets.store import files
from forecast_assets_tests.exchanges import sandboxed

SMALL = {"rules_per_day": 5, "follow": {"events_per_day": 4}}
# Only the instants of reading and writing may differ.
_CONTENTS = {
    "events_history": "* EXCLUDE (known_at, recorded_at, batch_id)",
    "markets_history": "* EXCLUDE (known_at, recorded_at, batch_id)",
    "prices_history": "* EXCLUDE (known_at, recorded_at, batch_id) REPLACE (quoted_at::DATE AS quoted_at)",
    "followed_history": "* EXCLUDE (known_at, recorded_at, batch_id)",
    "case_times_history": "* EXCLUDE (known_at, recorded_at, batch_id)",
    "resolutions_history": "* EXCLUDE (known_at, recorded_at, batch_id)",
    "case_outcomes": "case_id, price, close_at, outcome, matured, excluded",
    "capture_days": "*",
}
# Ends the process as a kill does, with nothing flushed, at the start or the end of its nth write.
_DIES = """
import os, signal, sys
from forecast_assets.home import Home
from forecast_assets.markets.capture import capture
from forecast_assets.store import files

moments, write = iter(range(int(sys.argv[2]), -1, -1)), files.write_whole

def write_or_die(path, content):
    for step in (lambda: write(path, content), lambda: None):
        if not next(moments):
            os.kill(os.getpid(), signal.SIGKILL)
        step()

home = Home(sys.argv[1])
home.store
files.write_whole = write_or_die
capture(home)
"""


def contents(home):
    refresh_cases(home)
    return {view: home.store.rows(f"SELECT {columns} FROM {view} ORDER BY ALL") for view, columns in _CONTENTS.items()}


@pytest.fixture(scope="module")
def one_day(tmp_path_factory):
    with sandboxed(tmp_path_factory.mktemp("calm"), ["kalshi", "manifold"], capture=SMALL) as played:
        played.capture(0)
        return contents(played.home)


def test_an_exchange_with_thirty_percent_errors(tmp_path):
    ended = []
    for fault_rate in (0, 0.3):
        with sandboxed(tmp_path / str(fault_rate), own={"timeout_seconds": 0.3}, capture=SMALL) as played:
            played.exchanges.fault_rate, played.exchanges.page_size = fault_rate, 4
            played.capture(0, 7)
            played.resolve(12)
            ended.append((contents(played.home), len(played.exchanges.requests)))
    (calm, calm_requests), (disturbed, requests) = ended
    assert disturbed == calm and all(calm.values())
    assert requests > 1.25 * calm_requests


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_kills_and_a_rerun(home_path, one_day):
    with sandboxed(home_path, ["kalshi", "manifold"], capture=SMALL) as played:
        for moment in random.Random(0).sample(range(1, 8), 3):
            assert subprocess.run([sys.executable, "-c", _DIES, home_path, str(moment)], check=False).returncode == -9
        played.capture(0)
        assert contents(played.home) == one_day


@pytest.mark.parametrize("room", [1, 4])
def test_a_full_disk_and_a_rerun(home_path, one_day, monkeypatch, room):
    with sandboxed(home_path, ["kalshi", "manifold"], capture=SMALL) as played:
        write, store = files.write_whole, played.home.store

        def write_until_full(path, content):
            if len(store.written) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(path, content)

        with monkeypatch.context() as patch, pytest.raises(ForecastError, match="No space left"):
            patch.setattr(files, "write_whole", write_until_full)
            capture(played.home)
        played.capture(0)
        assert contents(played.home) == one_day


def test_two_captures_at_once(home_path, one_day):
    with sandboxed(home_path, ["kalshi", "manifold"], capture=SMALL) as played, ThreadPoolExecutor() as pool:
        _ = played.home.store
        list(pool.map(capture, [Home(home_path), Home(home_path)]))
        assert contents(played.home) == one_day
