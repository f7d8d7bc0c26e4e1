"""The world's truth, and the tour from an unreachable download to a leaderboard."""

import shlex
import socket
from datetime import timedelta
from functools import partial
from statistics import mean

import dagster as dg
import pytest

from forecast_assets.defs.instance import open_instance
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.sandbox import tour
from forecast_assets.sandbox.home import sandbox_in, serving
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.seals import verify
from forecast_assets_tests.exchanges import column


def test_true_probabilities_are_calibrated_and_coherent():
    events = World(events_per_day=150).events(START)
    asked = [(m.probability(e.opened_at + timedelta(days=2)), m.outcome) for e in events for m in e.markets]
    for low in (0, 0.25, 0.5, 0.75):
        chances, outcomes = zip(*(pair for pair in asked if low <= pair[0] < low + 0.25), strict=True)
        assert mean(outcomes) == pytest.approx(mean(chances), abs=0.06)
    for event in events:
        chances = [market.probability(START) for market in event.markets]
        assert event.kind != "mutually_exclusive" or sum(chances) == pytest.approx(1)
        assert event.kind != "ladder" or chances == sorted(chances, reverse=True)


def test_serving_keeps_a_users_edits_and_is_not_done_twice(home):
    path = sandbox_in(home)
    with serving(path) as first, pytest.raises(ForecastError, match="Another process"), serving(path):
        pass
    with (path / "forecast.toml").open("a") as file:
        file.write("\n[backtest]\nseed = 7\n")
    with socket.create_server(("127.0.0.1", first.exchanges.port)), serving(path) as second:
        assert second.home.settings.backtest.seed == 7
        assert second.home.settings.sources.kalshi.base_url == f"{second.exchanges.url}/kalshi"


def test_an_unreachable_download_leads_to_a_synthetic_leaderboard(forecast, home_path, monkeypatch):
    monkeypatch.setattr(tour, "DAYS", (0, 28))
    monkeypatch.setattr(tour, "_SNAPSHOT_EVENTS", 2)
    monkeypatch.setattr("forecast_assets.sandbox.home.World", partial(World, events_per_day=5))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        (home_path / "forecast.toml").write_text(f'[imports]\nforecastbench_url = "{url}"\nprophet_arena_url = "{url}"')
        ran = forecast("quickstart")
    assert "Playing the synthetic sandbox instead of real questions." in ran.err
    assert ran.err.count("Cannot download") == 2
    assert "SYNTHETIC" in ran.out and "synthetic-oracle/direct" in ran.out

    sandbox = Home(home_path / "sandbox")
    assert shlex.split(ran.out.splitlines()[-1]) == ["forecast", "view", str(sandbox.path)]
    brier = {row["forecaster"]: row["brier"] for row in sandbox.store.rows("FROM leaderboard")}
    assert brier["synthetic-oracle/direct"] < brier["coin"] < brier["synthetic-guesser/direct"]
    assert column(sandbox, "SELECT count(*) > 0 FROM cases WHERE snapshots > 0") == [True]
    assert column(Home(home_path), "FROM markets") == []
    assert (sealed := verify(sandbox.store)).ok and not sealed.unsealed
    with open_instance(sandbox) as instance:
        assert instance.get_materialized_partitions(dg.AssetKey("snapshots")) == {"2026-01-05", "2026-02-02"}

    records = set((sandbox.data / "records").rglob("*.parquet"))
    # The page was drawn above, and drawing it is most of a second tour.
    monkeypatch.setattr("forecast_assets.report.page.Report.html", lambda _: "")
    assert forecast("quickstart", "--offline").out == ran.out
    assert set((sandbox.data / "records").rglob("*.parquet")) == records
