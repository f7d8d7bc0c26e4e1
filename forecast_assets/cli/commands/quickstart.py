"""`forecast quickstart`."""

from typing import TYPE_CHECKING, Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.commands.forecastbench import Clone, run_import
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError
from forecast_assets.progress import notice

if TYPE_CHECKING:
    from forecast_assets.cli.runs import Runs

_NEXT_STEPS = """
What to try next:
  forecast init                    write forecast.toml, and add your own model in four lines
  forecast backtest --dry-run      see what it would cost, and what it could detect
  forecast sql "FROM leaderboard"  query any view
  forecast ui                      browse these runs, and start capturing markets every day"""


@app.command()
def quickstart(
    folder: Clone = None,
    model: Annotated[str, typer.Option(help="The model to try.")] = "smollm2-360m",
    events: Annotated[int, typer.Option(min=1, metavar="N", help="How many priced events it answers.")] = 40,
) -> None:
    """The whole job with no key: import real questions, backtest a small embedded model, and rank it."""
    from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
    from forecast_assets.cli.backtests import run_forecasters
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.cli.runs import Runs
    from forecast_assets.strategies.baselines import BASELINES

    home = open_home()
    with Runs(home) as runs:
        run_import(runs, folder)
        run_forecasters(runs, Backtest(home, BacktestRequest(tuple(BASELINES))))
        remark = _try_model(runs, model, events)
        runs.job("evaluate")
    print_leaderboard(home)
    say(f"\n{remark}\n{_NEXT_STEPS}")


def _try_model(runs: "Runs", model: str, events: int) -> str:
    from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
    from forecast_assets.cli.backtests import run_forecasters

    name = f"{model}/yes-no-brief"
    backtest = Backtest(runs.home, BacktestRequest((name,), where="price IS NOT NULL", limit=events))
    notice(f"Asking {model} about {events} events. An embedded model is downloaded on first use.")
    try:
        run_forecasters(runs, backtest)
    except ForecastError as error:
        return f"{model} could not be run, so the leaderboard has the baselines without it. {error}"
    return (
        f"{name} shows how the parts fit together. A model this small, given only the question, cannot forecast well."
    )
