"""What the UI and the webhook say about the results."""

import random

import dagster as dg
import pytest

from forecast_assets.defs.alerts import winner_alerts
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.home import Home
from forecast_assets.report.headline import headline
from forecast_assets.report.results import Results
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.settings import Settings
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question
from forecast_assets_tests.defs.daemon import launch


def add_weeks(home, weeks):
    """Ten events a week, on which `sharp` is far better than the market."""
    chance = random.Random(weeks[0])
    asked = [
        question(f"q{week}-{n}", as_of=day(7 * week), price=chance.uniform(0.4, 0.6), outcome=n % 2)
        for week in weeks
        for n in range(10)
    ]
    ids = add_questions(home, asked)
    sharp = [abs((q["status"] == "yes") - chance.uniform(0.1, 0.3)) for q in asked]
    add_forecasts(home, "m/sharp", dict(zip(ids, sharp, strict=True)), model="m")
    add_forecasts(home, "market", {case: q["price"] for case, q in zip(ids, asked, strict=True)}, kind="market")


@pytest.fixture
def watched(home_path, monitor):
    home = Home(home_path, Settings(alerts={"webhook_url": f"{monitor.url}/hook"}))
    add_weeks(home, range(30))
    return home


def test_the_leaderboard_leads_with_the_reports_verdict_and_plot(watched, instance):
    made = launch(watched, instance, "evaluate", dg.RunRequest()).asset_materializations_for_node("statistics")
    (metadata,) = (each.metadata for each in made if each.asset_key == dg.AssetKey("leaderboard"))
    assert list(metadata)[:2] == ["verdict", "preview"]
    assert metadata["verdict"].value == headline(Results(watched))[0]
    verdict, plot, *rest = metadata["preview"].value.split("\n\n")
    (table,) = (part for part in rest if part.startswith("|"))
    assert "m/sharp beats the market" in verdict and "(data:image/png;base64," in plot
    assert table.startswith(
        "| Rank |  | Forecaster | Cases | Events | Brier | Skill | 95% interval | Against the market |"
    )


def test_a_win_is_announced_once_and_only_by_the_test_that_survives_daily_looks(watched, monitor):
    def look():
        evaluate(watched)
        dg.materialize([winner_alerts], resources={"home": watched})
        return watched.store.rows("SELECT test, winner FROM comparisons")

    assert look() == [{"test": "fixed", "winner": "m/sharp"}] and monitor.requests == []
    add_weeks(watched, range(30, 60))
    monitor.routes["/hook"] = HttpResponse(500)
    assert look() == [{"test": "sequential", "winner": "m/sharp"}]

    monitor.routes["/hook"], monitor.requests[:] = {}, []
    look()
    add_weeks(watched, range(60, 62))
    look()
    (posted,) = monitor.requests
    assert "m/sharp is better than market on market questions" in posted.json()["text"]
