"""Three commands on an empty home establish a true gap. benchmarks/first_day.py does so at full size, for 0.01."""

import json
from datetime import timedelta

import pytest

from forecast_assets.sandbox.forecasters import CAREFUL, HASTY, answer
from forecast_assets.sandbox.home import sandbox_in, serving, true_gap
from forecast_assets.sandbox.lifelike import LifelikeWorld
from forecast_assets.sandbox.world import START

STRATEGY = "direct[context=corpus]"


def test_history_news_and_a_backtest_name_the_better_reader(home, forecast, monkeypatch):
    # A fraction of the cases can show only a larger gap: the square of this.
    monkeypatch.setattr("forecast_assets.sandbox.forecasters.SLIP", 0.25)
    world = LifelikeWorld(events_per_day=0.7, sources=("polymarket",), start=START - timedelta(weeks=14))
    with serving(sandbox_in(home), world) as sandbox:
        monkeypatch.setenv("FORECAST_HOME", str(sandbox.home.path))
        # Later weeks would need CC-NEWS, whose pages are slow to read.
        forecast("import", "history", "--since", world.start.date(), "--until", (START - timedelta(weeks=3)).date())
        forecast("import", "news")
        ran = forecast("backtest", "--model", CAREFUL, "--model", HASTY, "--strategy", STRATEGY)
    careful, hasty = (f"{model}/{STRATEGY}" for model in (CAREFUL, HASTY))
    (pair,) = sandbox.home.store.rows("FROM comparisons WHERE a = ? AND b = ?", [careful, hasty])
    assert pair["established"] and pair["winner"] == careful
    assert pair["low"] < -true_gap(sandbox, careful, hasty) < pair["high"]
    assert true_gap(sandbox, careful, hasty) == pytest.approx(0.25**2, abs=0.02)
    assert "Worded as they were later, and checked for leaks" in ran.out
    # Results are crawled under the date on which their story began, and still reach no case.
    leaks = sandbox.home.store.rows("FROM passage_audits WHERE states_outcome")
    assert not [leak for leak in leaks if world.event(leak["event_id"]).subject in leak["evidence"]]


@pytest.mark.parametrize("model", [CAREFUL, HASTY])
def test_without_news_a_reader_knows_nothing(model):
    world = LifelikeWorld()
    prompt = f"It is now {START.date()}.\nId: {world.numbered(500).markets[0].market_id}"
    assert json.loads(answer(world, {"model": model, "messages": prompt}).text)["probability"] == 0.5
