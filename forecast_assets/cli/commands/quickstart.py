"""`forecast quickstart`."""

from typing import TYPE_CHECKING, Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.commands.forecastbench import Clone, run_import
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.cli.runs import Runs
    from forecast_assets.home import Home

_REPORT = "Open the report in a browser: {}"
_AFTER_THE_TOUR = """
SYNTHETIC: these markets and forecasters are invented. synthetic-oracle knows the true probabilities.
They live in their own home. To look around, set FORECAST_HOME to {path} and try:
  forecast status                  what was captured and settled
  forecast sql "FROM leaderboard"  query any view
  forecast sandbox serve           run its exchanges, web and models, for `forecast ui` in another terminal"""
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
    offline: Annotated[bool, typer.Option("--offline", help="Download nothing, and use invented markets.")] = False,
) -> None:
    """Try everything once, with no API key.

    Imports real questions, backtests a small embedded model, ranks it and writes the report.
    """
    from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
    from forecast_assets.cli.backtests import run_forecasters
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.cli.runs import Runs
    from forecast_assets.imports.forecastbench.download import Unreachable
    from forecast_assets.strategies.baselines import BASELINES

    if offline and folder:
        raise ForecastError("--offline plays the sandbox, and --from reads real questions. Choose one.")
    home = open_home()
    if offline or home.synthetic:
        return _tour(home)
    with Runs(home) as runs:
        try:
            run_import(runs, folder)
        except Unreachable as error:
            notice(f"Playing the synthetic sandbox instead of real questions. {' '.join(str(error).split())}")
            return _tour(home)
        runs.prepare_cases()
        run_forecasters(runs, Backtest(home, BacktestRequest(tuple(BASELINES))))
        remark = _try_model(runs, model, events)
        report = runs.job("report")["report"]["path"]
    print_leaderboard(home)
    say(f"\n{remark}\n\n{_REPORT.format(report)}\n{_NEXT_STEPS}")
    return None


def _tour(parent: "Home") -> None:
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.cli.runs import Runs
    from forecast_assets.sandbox.tour import played

    with played(parent) as backtest, Runs(home := backtest.home) as runs:
        made = runs.backtest(backtest.cap, [backtest], lambda stage: list(runs.forecasters(stage)), last="report")
    report = made["report"]["path"]
    print_leaderboard(home)
    say(f"\n{_REPORT.format(report)}")
    say(_AFTER_THE_TOUR.format(path=home.path))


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
