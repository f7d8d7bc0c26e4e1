"""`forecast report`."""

from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import Forecasters, Side, Where, app, open_home
from forecast_assets.cli.output import say

_OUT = (
    "The .html file to write, or a .png for the leaderboard's plot alone. Default: report.html in the home, or with "
    "a filter report-dev.html, report-test.html or report-filtered.html."
)


@app.command()
def report(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT)] = None,
    where: Where = None,
    split: Side = None,
    forecaster: Forecasters = None,
) -> None:
    """Write the results as one HTML file, and print its path."""
    from forecast_assets.cli.runs import Runs
    from forecast_assets.evaluation.result_filter import ResultFilter
    from forecast_assets.report.page import destination

    home, chosen = open_home(), ResultFilter.of(where, split, forecaster)
    path = destination(home, out, chosen)
    with Runs(home) as runs:
        runs.prepare_cases()
        if chosen:
            config = {"where": where, "split": split, "forecasters": forecaster or [], "out": str(path)}
            runs.job("filtered_report", config={"write_filtered_report": config})
        else:
            runs.job("report", config={"write_report": {"out": str(path)}})
    say(str(path))
