"""The daily loop's backtest, for tests that are not about Dagster."""

from forecast_assets.backtesting.asking import ask
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.daily_loop import due_forecasters


def run_unattended(home):
    """Each due forecaster's summary, by name."""
    backtest = Backtest(home, BacktestRequest(tuple(due_forecasters(home)[0]), unattended=True))
    return {name: ask(backtest, name).summary for name in backtest.forecasters}
