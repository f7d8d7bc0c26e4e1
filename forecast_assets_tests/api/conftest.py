import shutil

import pytest

from forecast_assets.api.forecasting import run_backtest
from forecast_assets.defs.backtest import BacktestChoices
from forecast_assets.home import Home
from forecast_assets.sandbox.home import as_toml
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import add_questions, day, question


@pytest.fixture(scope="session")
def api():
    with ModelApi() as server:
        yield server


@pytest.fixture(scope="session")
def backtested(tmp_path_factory, api):
    """A home in which `m/direct` has answered eight cases. Four of them have a price that is two days old."""
    path = tmp_path_factory.mktemp("backtested")
    model = {"base_url": api.base_url, "released": "2025-01-01", "usd_per_million_input": 1, "backoff_seconds": 0}
    (path / "forecast.toml").write_text(as_toml({"models": {"m": model | {"usd_per_million_output": 1, "retries": 0}}}))
    home = Home(path)
    old = [{"market_id": f"test:q{n}", "origin": "user", "quoted_at": day(7 * n - 2), "price": 0.3} for n in range(4)]
    home.store.add(PRICES, old)
    add_questions(
        home, [question(f"q{n}", as_of=day(7 * n), price=0.6 if n > 3 else None, outcome=n % 2) for n in range(8)]
    )
    run_backtest(home, BacktestChoices(unattended=False))
    home.ledger.close()
    return path


@pytest.fixture
def copy_of(backtested):
    """Copies that home with its run history, and adds text to its settings."""

    def copy(path, more_settings=""):
        shutil.copytree(backtested, path, dirs_exist_ok=True)
        with (path / "forecast.toml").open("a") as file:
            file.write(f"\n{more_settings}\n")
        return path

    return copy
