"""`forecast import forecastbench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forecast_assets.cli.app import import_app, open_home
from forecast_assets.cli.output import say

if TYPE_CHECKING:
    from forecast_assets.cli.runs import Runs

Clone = Annotated[Path | None, typer.Option("--from", metavar="DIR", help="Read a clone of forecastbench-datasets.")]


@import_app.command()
def forecastbench(folder: Clone = None) -> None:
    """Import ForecastBench's public rounds."""
    from forecast_assets.cli.runs import Runs

    with Runs(open_home()) as runs:
        run_import(runs, folder)


def run_import(runs: "Runs", folder: Path | None) -> None:
    config = {"folder": str(folder.expanduser().resolve())} if folder else {}
    made = runs.job("import_forecastbench", config={"forecastbench": config})["forecastbench"]
    say(
        f"ForecastBench: {made['rounds']} rounds, {made['markets']:,} markets, {made['rows added']:,} rows added, "
        f"{made['combinations_skipped']:,} combination questions skipped."
    )
    say(f"Data: {made['attribution']}")
