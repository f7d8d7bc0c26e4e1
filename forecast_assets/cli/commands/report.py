"""`forecast report`."""

from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say

_OUT = "The .html file to write, or a .png for the leaderboard's plot alone. Default: report.html in the home."


@app.command()
def report(out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT)] = None) -> None:
    """Write the results as one HTML file, and print its path."""
    from forecast_assets.cli.runs import Runs
    from forecast_assets.report.page import destination

    home = open_home()
    path = destination(home, out)
    with Runs(home) as runs:
        runs.prepare_cases()
        made = runs.job("report", config={"write_report": {"out": str(path)}})
    say(made["report"]["path"])
