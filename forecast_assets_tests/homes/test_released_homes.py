"""Each zip is a home written by a release, made by scripts/freeze_home.py. Every later release must open it whole."""

import json
import zipfile
from datetime import datetime
from pathlib import Path

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.migrations import migrate
from forecast_assets.sandbox.home import serving, set_clock
from forecast_assets.store.files import FORMAT
from forecast_assets.store.seals import verify
from forecast_assets.utils.clock import as_utc

RELEASES = sorted(path.stem for path in Path(__file__).parent.glob("*.zip"))
MODEL = "synthetic-oracle"


def unpacked(release, folder):
    with zipfile.ZipFile(Path(__file__).with_name(f"{release}.zip")) as archive:
        archive.extractall(folder)
    # A sandbox's clock runs on with the real one, and cases arise as it does. Set it back to the last write.
    written = max(row["known_at"] for row in json.loads((folder / "held.json").read_bytes())["forecasts_history"])
    set_clock(folder, as_utc(datetime.fromisoformat(written)))
    return Home(folder)


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    return unpacked(request.param, tmp_path)


def comparable(rows, columns):
    # Rounded, since a score's last digit may depend on the processor.
    rounded = ([round(v, 9) if isinstance(v := row[column], float) else v for column in columns] for row in rows)
    return sorted(json.dumps(row, default=str) for row in rounded)


def test_todays_format_has_a_frozen_home():
    formats = set()
    for release in RELEASES:
        with zipfile.ZipFile(Path(__file__).with_name(f"{release}.zip")) as archive:
            formats.add(json.loads(archive.read("data/records/format.json"))["format"])
    assert formats == set(range(1, FORMAT + 1))


def test_every_row_and_column_is_still_there_and_the_seals_hold(released):
    migrate(released)
    held = json.loads((released.path / "held.json").read_bytes())
    assert all(held[view] for view in ("scores", "snapshots", "leaderboard", "calls_history", "prompts_history"))
    for view, rows in held.items():
        columns = list(rows[0]) if rows else []
        assert comparable(released.store.rows(f"FROM {view}"), columns) == comparable(rows, columns), view
    assert verify(released.store).ok


def test_the_program_and_an_analyst_see_the_same_in_every_view(tmp_path):
    store = unpacked("format-1", tmp_path).store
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


def test_every_sort_of_forecaster_keeps_its_version_and_answers(tmp_path):
    answers = "SELECT * EXCLUDE (stale) FROM forecasts WHERE forecaster <> 'base-rate' AND NOT stale ORDER BY ALL"
    with serving(unpacked("a3d6ec9", tmp_path).path) as sandbox:
        home = sandbox.home
        before = home.store.rows(answers)
        assert all(any(row[column] for row in before) for column in ("live", "probabilities", "cdf", "prompt_id"))
        assert refresh_cases(home) == 0
        # A backtest that shows context now has it judged, which is new work, so this one is only planned.
        informed = f"{MODEL}/with-snapshots"
        assert Backtest(home, BacktestRequest((informed,))).missing(informed).num_rows == 0
        names = tuple(name for name in forecaster_names(home) if name != informed)
        assert {f"{MODEL}/{name}" for name in ("cautious", "learner", "panel", "calibrated")} < set(names)
        backtest = Backtest(home, BacktestRequest(names))
        assert [backtest.run(name).stopped for name in names] == [""] * len(names)
        assert home.store.rows(answers) == before
        assert not sandbox.models.requests


def test_a_learner_whose_method_has_changed_keeps_its_answers_until_it_is_upgraded(tmp_path):
    with serving(unpacked("format-1", tmp_path).path) as sandbox:
        name, answers = f"{MODEL}/learner", "FROM forecasts WHERE strategy = 'learner' ORDER BY ALL"
        with (tmp_path / "forecast.toml").open("a") as settings:
            settings.write('[strategies.learner]\nkind = "reflection"\nsamples = 1\nbatch_size = 2\nmax_updates = 1\n')
        home = Home(tmp_path)
        before = home.store.rows(answers)
        assert "--upgrade" in Backtest(home, BacktestRequest((name,))).run(name).stopped
        assert before and home.store.rows(answers) == before and not sandbox.models.requests
        upgraded = Backtest(home, BacktestRequest((name,), upgrade=True)).run(name)
        assert upgraded.new_version and upgraded.answered == len(before)
        again = Backtest(home, BacktestRequest((name,))).run(name)
        assert (again.answered, again.paid_calls, again.cached_calls, again.stopped) == (0, 0, 0, "")
