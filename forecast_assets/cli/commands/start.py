"""Getting started: `forecast quickstart`, `init` and `doctor`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.commands.backtest import print_asked
from forecast_assets.cli.commands.imports import Clone, ForecastSets
from forecast_assets.cli.output import paragraph, print_leaderboard, say
from forecast_assets.errors import ForecastError
from forecast_assets.imports.public_data import LICENCES
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.api.quickstart import ModelTried
    from forecast_assets.home import Home

_NEXT_STEPS = """What to try next:
  forecast init                write forecast.toml, and add your own model in four lines
  forecast backtest --dry-run  see what ranking it would cost, and how many weeks of history it needs
  forecast ui                  start capturing markets every day
  forecast view                explore these results in a browser, down to each prompt"""


@app.command()
def quickstart(
    folder: Clone = None,
    forecast_sets: ForecastSets = None,
    prophet_arena: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read Prophet Arena from this copy.")
    ] = None,
    model: Annotated[str, typer.Option(help="The model to try.")] = "smollm2-360m",
    events: Annotated[int, typer.Option(min=1, metavar="N", help="How many events it answers.")] = 30,
    offline: Annotated[bool, typer.Option("--offline", help="Download nothing, and use invented markets.")] = False,
) -> None:
    """Try everything once, with no API key.

    Ranks ForecastBench's real entrants against the market, tries a small embedded model with and without news on
    Prophet Arena's events, and writes the report.
    """
    from forecast_assets.api import quickstart as api
    from forecast_assets.sandbox import tour

    copies = {"--from": folder, "--forecast-sets": forecast_sets, "--prophet-arena": prophet_arena}
    for flag, path in copies.items():
        if path and offline:
            raise ForecastError(f"--offline uses invented markets, and {flag} reads real ones. Choose one.")
        if path and not path.expanduser().exists():
            raise ForecastError(f"{flag} names {path}, which does not exist.")
    home = open_home()
    # A sandbox takes no real data.
    if not (offline or home.banner):
        if report := api.quickstart(
            home, folder, forecast_sets, prophet_arena, model, events, partial(_print_step, home)
        ):
            say(f"\nThe report is one file, to read or send: {report}\n{_NEXT_STEPS}")
            return
        notice(tour.INSTEAD_OF_REAL_DATA)
    home, report = api.offline_tour(home)
    print_leaderboard(home)
    say(f"\nThe report is one file, to read or send: {report}")
    say(tour.what_next(home))


def _print_step(home: "Home", done: object) -> None:
    from forecast_assets.api.imports import ImportedDataSet
    from forecast_assets.api.quickstart import EntrantsRanked, ModelTried
    from forecast_assets.backtesting.asking import Asked

    match done:
        case ImportedDataSet():
            paragraph(" ".join([done.summary, LICENCES[done.origin], *done.notes]))
        case EntrantsRanked():
            say()
            print_leaderboard(home, brief=True)
            say()
        case Asked():
            print_asked(done)
        case ModelTried():
            _print_trial(home, done)


def _print_trial(home: "Home", tried: "ModelTried") -> None:
    from forecast_assets.api.results import compare
    from forecast_assets.report.pairs import pair_in_brief

    try:
        if tried.error:
            raise tried.error
        paragraph(pair_in_brief(home, compare(*tried.pair, home=home)))
    except ForecastError as error:
        paragraph(f"{tried.model} could not be run and compared, so the report does without that. {error}")
        return
    paragraph(
        "This only shows how the parts fit together: a model small enough to embed cannot forecast well. Once "
        "earlier events have settled, its answers are pulled towards 0.5 by as much as those called for."
    )


@app.command()
def init() -> None:
    """Write a commented forecast.toml."""
    from forecast_assets.home import Home
    from forecast_assets.settings import FILE_NAME, Settings, example_settings
    from forecast_assets.store.files import write_whole

    file = Home(settings=Settings()).path / FILE_NAME
    if file.exists():
        raise ForecastError(f"{file} exists already, and was left as it is.")
    write_whole(file, example_settings().encode())
    say(f"Wrote {file}. Add a model to it, then try `forecast backtest --dry-run`.")


@app.command()
def doctor(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these models and services.")
    ] = None,
    budget: Annotated[float, typer.Option(min=0, metavar="USD", help="The most that it may spend.")] = 1,
    save: Annotated[
        bool, typer.Option("--save", help="Write the replies, without keys, to doctor.json in the home.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would try and spend, and stop.")] = False,
) -> None:
    """Try each configured model and service.

    Sends each a small real request, reads the reply as a run would, and says what to change. It stores no market data.
    """
    from forecast_assets.doctor.checkup import Checkup
    from forecast_assets.store.files import write_whole
    from forecast_assets.utils.disk import make_private

    home = open_home()
    checkup = Checkup(home, names or (), budget)
    say(checkup.plan())
    if dry_run:
        say(f"It would try: {', '.join(checkup.names)}.")
        return
    results, width = [], max(map(len, checkup.names), default=0)
    for result in checkup.run():
        say(f"{'works' if result.works else 'FAILS'}  {result.name:{width}}  {result.message}")
        results.append(result)
    if spent := checkup.spent_usd:
        say(f"Spent ${spent:.4f}.")
    if save:
        write_whole(home.path / "doctor.json", json.dumps(list(map(asdict, results)), indent=1).encode())
        make_private(home.path / "doctor.json")
        say(f"The replies are in {home.path / 'doctor.json'}.")
    if failed := [result.name for result in results if not result.works]:
        raise ForecastError(f"Not working: {', '.join(failed)}.")
