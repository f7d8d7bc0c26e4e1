"""The command that serves the explorer."""

from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.utils.progress import notice


@app.command()
def view(
    home: Annotated[
        Path | None, typer.Argument(exists=True, file_okay=False, help="Default: FORECAST_HOME, or the current folder.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 3001,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that browsers may use. Repeatable.")
    ] = None,
) -> None:
    """Explore the results, cases and prompts in a browser."""
    from forecast_assets.api.explorer import view

    opened = open_home(home)
    notice("Open this address in a browser. Ctrl-C stops the explorer.")
    view(port=port, host=host, allow_hosts=allow_host or (), home=opened)
