import base64
import json

import dagster as dg
import pytest

from forecast_assets.definitions import definitions
from forecast_assets.defs.instance import open_instance
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.report.page import Report
from forecast_assets_tests.archives import add_forecasts, add_questions, question

PNG = b"\x89PNG"


def test_an_empty_home_gets_a_page_that_says_what_to_do(home):
    html = Report(home).write().read_text(encoding="utf-8")
    assert "There are no scored forecasts yet." in html and "<code>forecast quickstart</code>" in html
    with pytest.raises(ForecastError, match="no scored forecasts to draw"):
        Report(home).write(home.path / "board.png")


def test_the_command_evaluates_first_and_needs_no_prices(forecast, home_path):
    (home_path / "sandbox.json").write_text(json.dumps({"offset_seconds": 0}))
    home = Home(home_path)
    cases = add_questions(home, [question(f"q{n}", outcome=n % 2, origin="forecastbench") for n in range(40)])
    add_forecasts(home, "m/good", {case: 0.1 + 0.7 * (n % 2) for n, case in enumerate(cases)})
    add_forecasts(home, "m/poor", {case: 0.3 + n / 100 for n, case in enumerate(cases)})

    out = home_path / "new folder" / "sent.html"
    assert forecast("report", "--out", out).out == f"{out}\n"
    html = out.read_text(encoding="utf-8")
    for words in ("<title>SYNTHETIC", "m/good leads and did better than m/poor on this one date.", "Index"):
        assert words in html
    assert "CC BY-SA 4.0" in html
    assert "days old" not in html
    assert not (home_path / "report.html").exists()

    with open_instance(home) as instance:
        made = instance.get_latest_materialization_event(dg.AssetKey("report")).asset_materialization.metadata
    assert (made["path"].value, made["data"].value) == (str(out), home.banner)
    for name in ("leaderboard plot", "reliability plot"):
        assert base64.b64decode(made[name].value.partition("base64,")[2][:-1]).startswith(PNG)


def test_a_png_is_the_leaderboard_alone(crowded, tmp_path):
    assert crowded.report.write(tmp_path / "board.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize("name", ["forecast.toml", "report.pdf", "folder.html"])
def test_another_kind_of_file_is_refused_before_any_work(forecast, home_path, name):
    (home_path / "folder.html").mkdir()
    assert "--out must name an .html file" in forecast("report", "--out", home_path / name, fails=True).err
    assert {path.name for path in home_path.iterdir()} <= {"folder.html", "data"}


def test_the_daily_loop_writes_the_report_and_the_evaluation_does_not(home):
    defs, report = definitions(home), dg.AssetKey("report")
    assert report in defs.resolve_job_def("backtest_due").asset_layer.executable_asset_keys
    assert report not in defs.resolve_job_def("evaluate").asset_layer.executable_asset_keys
