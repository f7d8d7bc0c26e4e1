"""`forecast quickstart`."""

from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.commands.public_data import Clone, ForecastSets
from forecast_assets.errors import ForecastError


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
    from forecast_assets.cli.quickstart import run_quickstart, run_tour

    copies = {"--from": folder, "--forecast-sets": forecast_sets, "--prophet-arena": prophet_arena}
    for flag, path in copies.items():
        if path and offline:
            raise ForecastError(f"--offline uses invented markets, and {flag} reads real ones. Choose one.")
        if path and not path.expanduser().exists():
            raise ForecastError(f"{flag} names {path}, which does not exist.")
    home = open_home()
    if offline or home.synthetic or not run_quickstart(home, folder, forecast_sets, prophet_arena, model, events):
        run_tour(home)
