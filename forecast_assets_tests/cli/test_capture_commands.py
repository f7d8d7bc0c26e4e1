"""`forecast capture`, `resolve`, `status` and `sandbox`."""

import os

import pytest

from forecast_assets.home import Home
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets_tests.exchanges import Stub, column, configure, kalshi_market, kalshi_page, sandboxed


def test_a_source_with_only_its_address_set_is_captured_and_resolved(forecast, home_path):
    with Stub({"/v2/events": kalshi_page(kalshi_market())}) as stub:
        home = configure(home_path, {"kalshi": {"base_url": f"{stub.url}/v2"}})
        assert "No source is enabled" in forecast("capture", fails=True).err
        assert "Did you mean `kalshi`?" in forecast("capture", "--source", "kalshy", fails=True).err
        assert "kalshi: 1 open markets, 1 recorded." in forecast("capture", "--source", "kalshi").out
        settled = kalshi_market(status="finalized", result="yes")
        stub.routes = {"/v2/events": {"events": []}, "/v2/markets": {"markets": [settled]}}
        assert "1 settlements are new or changed" in forecast("resolve").out
    assert column(home, "SELECT (outcome, origin)::VARCHAR FROM resolutions") == ["(1, capture)"]
    forecast("verify")


def test_status_shows_gaps_errors_and_growth(forecast, home_path):
    with sandboxed(home_path, ["kalshi"], events_per_day=2) as played:
        played.capture(0, 3)
        played.resolve(3)
        played.go_to(5)
        played.exchanges.interfere = lambda _: FAULTS["500"]
        assert "kalshi is incomplete: GET /events: HTTP 500" in forecast("capture", fails=True).err
    shown = forecast("status").out
    assert shown.startswith("SYNTHETIC")
    assert ["kalshi", "failed", "2", "0", "3"] in [line.split() for line in shown.splitlines()]
    assert "kalshi missed 2026-01-06 to 2026-01-07, 2026-01-09\n" in shown
    assert "kalshi capture: GET /events: HTTP 500" in shown and "MB a year" in shown and "$0.00 today" in shown


def test_status_of_an_empty_home(forecast):
    assert "No markets yet" in forecast("status").out


def test_the_sandboxs_clock_moves_only_forward_and_only_in_its_own_home(forecast, home_path):
    assert "2026-01-08 06:00" in forecast("sandbox", "advance", "--days", 3).out
    assert "only goes forward" in forecast("sandbox", "advance", "--days", -1, fails=True).err
    assert Home(home_path / "sandbox").banner and not Home(home_path).banner


def test_a_users_own_folder_named_sandbox_is_left_alone(forecast, home_path):
    (home_path / "sandbox").mkdir()
    (home_path / "sandbox" / "notes.txt").touch()
    assert "is not a sandbox" in forecast("sandbox", "advance", fails=True).err


def test_a_mistake_in_the_settings_costs_no_capture_and_fails_the_command(forecast, home_path):
    with Stub({"/v2/events": kalshi_page(kalshi_market())}) as stub:
        home = configure(home_path, {"kalshi": {"base_url": f"{stub.url}/v2"}})
        forecast("capture", "--source", "kalshi")
        with (home_path / "forecast.toml").open("a") as file:
            file.write("\n[backtest]\nbugdet_usd = 3\n")
        stub.routes = {"/v2/events": kalshi_page(kalshi_market(ticker="LATER"))}
        assert "bugdet_usd" in forecast("capture", "--source", "kalshi", fails=True).err
    assert "kalshi:LATER" in column(home, "SELECT market_id FROM markets")


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("bugdet_usd = 3", "bugdet_usd"),
        ('models = ["gtp"]', "gtp"),
        ('models = ["gpt-5.5"]\nstrategies = ["mine"]\nstrategy_files = ["gone.py"]', "gone.py"),
    ],
)
def test_the_ui_starts_again_with_a_mistake_in_the_settings(forecast, home_path, monkeypatch, mistake, named):
    monkeypatch.chdir(home_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr("forecast_assets.defs.ui.services.run_services", lambda *_: None)
    (file := home_path / "forecast.toml").write_text("[backtest]\n")
    assert "warning" not in forecast("ui", "--port", 0).err
    file.write_text(f"[backtest]\n{mistake}\n")
    assert named in forecast("ui", "--port", 0).err.partition("warning: ")[2]
