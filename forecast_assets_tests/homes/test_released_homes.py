"""Each zip is a home written by a release, made by scripts/freeze_home.py. Every later release must open it whole."""

import json
import zipfile
from pathlib import Path

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.home import Home
from forecast_assets.sandbox.home import set_clock
from forecast_assets.store.files import FORMAT
from forecast_assets.store.seals import verify
from forecast_assets.utils.clock import as_utc


@pytest.fixture(params=range(1, FORMAT + 1))
def released(request, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name(f"format-{request.param}.zip")) as archive:
        archive.extractall(tmp_path)
    # A sandbox's clock runs on with the real one, and cases arise as it does. Set it back to the last write.
    set_clock(tmp_path, as_utc(Home(tmp_path).store.value("SELECT max(known_at) FROM forecasts_history")))
    return Home(tmp_path)


def comparable(rows, columns):
    # Rounded, since a score's last digit may depend on the processor.
    rounded = ([round(v, 9) if isinstance(v := row[column], float) else v for column in columns] for row in rows)
    return sorted(json.dumps(row, default=str) for row in rounded)


def test_every_row_and_column_is_still_there_and_the_seals_hold(released):
    held = json.loads((released.path / "held.json").read_bytes())
    assert all(held[view] for view in ("scores", "snapshots", "leaderboard", "calls_history", "prompts_history"))
    for view, rows in held.items():
        columns = list(rows[0]) if rows else []
        assert comparable(released.store.rows(f"FROM {view}"), columns) == comparable(rows, columns), view
    assert verify(released.store).ok


def test_the_program_and_an_analyst_see_the_same_in_every_view(released):
    store = released.store
    with store.connect() as analyst:
        for view in store.views:
            ours, theirs = store.query(f"FROM {view}"), analyst.sql(f"FROM {view}").to_arrow_table()
            columns = theirs.column_names
            assert ours.schema == theirs.schema, view
            assert comparable(ours.to_pylist(), columns) == comparable(theirs.to_pylist(), columns), view


def test_nothing_is_paid_for_again(released):
    name = released.store.value("SELECT forecaster FROM forecasters WHERE strategy = 'direct'")
    assert refresh_cases(released) == 0
    summary = Backtest(released, BacktestRequest((name,))).run(name)
    assert (summary.paid_calls, summary.failed, summary.left) == (0, 0, 0)
    call_ids = released.store.query("SELECT call_id FROM calls")[0].to_pylist()
    assert len(released.ledger.find(call_ids)) == len(call_ids)
