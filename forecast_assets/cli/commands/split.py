"""`forecast split`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import paragraph


@app.command()
def split(
    cut: Annotated[str | None, typer.Option(metavar="TIME", help="Put the cut at this date or ISO time (UTC).")] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Move the cut past every event that has been seen.")] = False,
) -> None:
    """Show or move the split into dev and test events."""
    from forecast_assets.cases.split import changed_split, status_in_words

    for text in status_in_words(changed_split(open_home().store, cut, renew)):
        paragraph(text)
