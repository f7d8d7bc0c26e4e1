"""Each check passes on a sound archive, and fails on one with its fault."""

from datetime import timedelta

import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.definitions import definitions
from forecast_assets.errors import ForecastError
from forecast_assets.store.schema import View
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets_tests.archives import add_forecasts, add_questions, question

OWN_COLUMNS = "SELECT * EXCLUDE (recorded_at, batch_id) FROM {} ORDER BY case_id LIMIT 1"


@pytest.fixture
def sound(home):
    ids = add_questions(home, [*(question(f"q{n}", outcome=n % 2) for n in range(4)), question("pending")])
    add_forecasts(home, "ann", dict.fromkeys(ids[:3], 0.6))
    return home


def failing(home, job="check_archive"):
    result = definitions(home).resolve_job_def(job).execute_in_process(raise_on_error=False)
    assert result.get_asset_check_evaluations()
    return {check.check_name: check.description for check in result.get_asset_check_evaluations() if not check.passed}


def test_a_sound_archive_passes_until_a_sealed_file_changes(sound):
    assert failing(sound, "evaluate") == failing(sound) == {}
    file = max((sound.data / "records" / "case_inputs").glob("2*.parquet"))
    file.chmod(0o600)
    file.write_bytes(file.read_bytes() + b"x")
    assert f"changed: case_inputs/{file.name}" in failing(sound)["seals_verify"]


@pytest.mark.parametrize("fault", ["wording", "snapshots"])
def test_an_input_from_after_as_of_stops_a_backtest(sound, fault):
    (case,) = sound.store.rows(OWN_COLUMNS.format("built_cases"))
    late = {"worded_at": case["as_of"] + timedelta(seconds=1)} if fault == "wording" else {"snapshots": 1}
    sound.store.append(CASES, [case | late])
    assert failing(sound, "prepare_cases") == {"no_input_after_as_of": "1 cases hold something from after their as_of."}
    with Runs(sound) as runs, pytest.raises(ForecastError, match="no_input_after_as_of"):
        runs.prepare_cases()


def test_too_many_failures_are_named(sound):
    (row,) = sound.store.rows(OWN_COLUMNS.format("forecast_versions"))
    sound.store.append(FORECASTS, [row | {"status": "failed", "probability": None, "error_kind": "refused"}])
    assert list(failing(sound, "evaluate")) == ["failures_under_the_limit"]


def test_a_case_that_vanishes_unexplained_is_noticed(sound):
    views = sound.store.views
    views["exclusions"] = View("exclusions", doc="", sql=f"FROM ({views['exclusions'].sql}) WHERE reason <> 'pending'")
    assert list(failing(sound)) == ["counts_add_up"]
