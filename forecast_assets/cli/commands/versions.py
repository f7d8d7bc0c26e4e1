"""`forecast versions`, `forecast diff` and `forecast hide`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import paragraph, print_table, say


@app.command()
def versions(
    forecaster: Annotated[str | None, typer.Argument(help="Default: every forecaster that was run here.")] = None,
) -> None:
    """List a forecaster's versions, with labels and scores."""
    from forecast_assets.forecasters.version_history import HEADERS, MEANING, list_versions, version_cells

    if not (rows := list_versions(open_home(), forecaster)):
        say("No forecaster has been run here yet. Run `forecast backtest`.")
        return
    first = 1 if forecaster else 0
    print_table(HEADERS[first:], (version_cells(row)[first:] for row in rows))
    say()
    paragraph(MEANING)


@app.command()
def diff(
    old: Annotated[str, typer.Argument(help="name@VERSION. A plain name alone shows its last edit.")],
    new: Annotated[str | None, typer.Argument(help="Default: the current version.")] = None,
) -> None:
    """Show what changed between two versions."""
    from forecast_assets.forecasters.version_history import diff_versions

    say(diff_versions(open_home(), old, new))


@app.command()
def hide(
    forecasters: Annotated[list[str], typer.Argument(metavar="FORECASTER...", help="A name, or one name@VERSION.")],
    undo: Annotated[bool, typer.Option("--undo", help="Show it again.")] = False,
) -> None:
    """Leave an abandoned trial out of the results. Nothing is deleted."""
    from forecast_assets.cli.runs import Runs
    from forecast_assets.forecasters.roster import hide_forecasters

    home = open_home()
    for sentence in hide_forecasters(home, forecasters, undo):
        say(sentence)
    with Runs(home) as runs:
        runs.job("evaluate")
