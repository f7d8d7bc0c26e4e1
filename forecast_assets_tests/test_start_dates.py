"""After a model's release date is corrected, every way in scores only the later cases."""

import json
import shutil

import pytest

from forecast_assets.api import archive as analysis
from forecast_assets.api import results as results_api
from forecast_assets.api.runs import Runs
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.home import Home
from forecast_assets.store.tables.results import COMPARISONS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """Ten daily cases, which the stored results count in full. The settings then put the release before the last 4."""
    home = Home(tmp_path_factory.mktemp("corrected"))
    ids = add_questions(home, [question(f"q{n}", as_of=day(n), outcome=n % 2) for n in range(10)])
    dates = {"released": day(0), "starts_at": day(0)}
    for version in ("old", "new"):
        add_forecasts(home, "m/direct", dict.fromkeys(ids, 0.3), version, model="m", model_id="x", **dates)
    for name, member in (("outer", "inner"), ("inner", "m/direct")):
        options = json.dumps({"members": [member]})
        add_forecasts(home, name, dict.fromkeys(ids, 0.4), kind="ensemble", options=options, **dates)
    add_forecasts(home, "m/before", dict.fromkeys(ids, 0.3), model="m", model_id="another", **dates)
    add_forecasts(home, "coin", dict.fromkeys(ids, 0.5), kind="coin")
    evaluate(home)
    table = '[models.m]\nmodel = "x"\nbase_url = "http://127.0.0.1:9/v1"\nreleased = 2025-03-07\n'
    (home.path / "forecast.toml").write_text(table)
    return home.path


@pytest.fixture(autouse=True)
def _in_a_copy(corrected, home_path):
    shutil.copytree(corrected, home_path, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("name", "cases"), [("m/direct", 4), ("m/direct@old", 4), ("inner", 4), ("outer", 4), ("m/before", 10)]
)
def test_its_earlier_versions_and_ensembles_follow_and_another_model_does_not(name, cases):
    assert results_api.compare(name, "coin")["n"] == len(results_api.costliest(name)) == cases


@pytest.mark.parametrize("command", [("compare", "m/direct", "coin"), ("errors", "m/direct")])
def test_commands(forecast, command):
    assert " 4 cases in" in (out := forecast(*command).out) or "of 4 scored cases" in out


def test_sql_and_exports_hand_out_no_outdated_result(forecast, home_path):
    query = "SELECT n, (SELECT count(*) FROM scores s WHERE s.forecaster = l.forecaster) FROM leaderboard l"
    query += " WHERE forecaster = 'm/direct'"
    assert forecast("sql", query, "--format", "csv").out.endswith("\n4,4\n")
    assert forecast("sql", query).err == ""
    settings = home_path / "forecast.toml"
    settings.write_text(settings.read_text().replace("03-07", "03-08"))
    forecast("export", query, "--out", home_path / "n.csv")
    assert (home_path / "n.csv").read_text().split()[-1] == "3,3"
    settings.write_text(settings.read_text().replace("03-08", "03-09"))
    assert analysis.connect().sql(query).fetchall() == [(2, 2)]


def test_the_job_that_hides():
    with Runs(home := Home()) as runs:
        runs.job("hide", config={"hide_and_evaluate": {"forecasters": ["outer"]}})
    assert home.store.value("SELECT n FROM leaderboard WHERE forecaster = 'm/direct'") == 4


def test_opening_again_writes_nothing():
    assert (len(Home().store.written), len(Home().store.written)) == (1, 0)


def test_a_damaged_file_of_forecasters_stops_only_what_reads_it(forecast, home_path):
    max((home_path / "data" / "records" / "forecasters").glob("*.parquet"), key=lambda f: f.stat().st_size).write_text(
        "x"
    )
    assert forecast("sql", "SELECT count(*) FROM markets", "--format", "csv").out.split()[-1] == "10"
    assert "Damaged record file" in forecast("compare", "m/direct", "coin", fails=True).err


def test_verdicts_of_a_test_that_counted_no_looks_are_not_handed_out(forecast):
    evaluate(home := Home())
    rows = home.store.rows("SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM comparisons")
    home.store.publish(COMPARISONS, [row | {"looks": None, "established": True} for row in rows])
    assert rows and forecast("sql", "SELECT count_if(established) FROM comparisons", "--format", "csv").out[-2] == "0"
