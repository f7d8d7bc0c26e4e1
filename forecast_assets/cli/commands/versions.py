"""`forecast versions`, `forecast diff`, `forecast hide` and `forecast split`."""

from typing import Annotated

import typer

import forecast_assets as api
from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import print_blocks, say


@app.command()
def versions(
    forecaster: Annotated[str | None, typer.Argument(help="Default: every forecaster that was run here.")] = None,
) -> None:
    """List a forecaster's versions, with labels and scores."""
    print_blocks(api.versions(forecaster, home=open_home()).blocks)


@app.command()
def diff(
    old: Annotated[str, typer.Argument(help="name@VERSION. A plain name alone shows its last edit.")],
    new: Annotated[str | None, typer.Argument(help="Default: the current version.")] = None,
) -> None:
    """Show what changed between two versions."""
    say(api.diff(old, new, home=open_home()))


@app.command()
def hide(
    forecasters: Annotated[list[str], typer.Argument(metavar="FORECASTER...", help="A name, or one name@VERSION.")],
    undo: Annotated[bool, typer.Option("--undo", help="Show it again.")] = False,
) -> None:
    """Leave an abandoned trial out of the results. Nothing is deleted."""
    say("\n".join(api.hide(forecasters, undo=undo, home=open_home())))


@app.command()
def split(
    cut: Annotated[str | None, typer.Option(metavar="TIME", help="Put the cut at this date or ISO time (UTC).")] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Move the cut past every event that has been seen.")] = False,
) -> None:
    """Show or move the split into dev and test events."""
    from forecast_assets.cases.split import status_in_words

    print_blocks(status_in_words(api.split(cut, renew=renew, home=open_home())))
