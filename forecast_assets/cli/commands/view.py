"""The command that serves the explorer."""

from pathlib import Path
from typing import Annotated

import typer

from forecast_assets.cli.app import AllowedHosts, Host, Port, app, open_home
from forecast_assets.utils.progress import notice


@app.command()
def view(
    home: Annotated[
        Path | None, typer.Argument(exists=True, file_okay=False, help="Default: FORECAST_HOME, or the current folder.")
    ] = None,
    port: Port = 3001,
    host: Host = "127.0.0.1",
    allow_host: AllowedHosts = None,
) -> None:
    """Explore the results, cases and prompts in a browser."""
    from forecast_assets.api.explorer import view

    opened = open_home(home)
    notice("Open this address in a browser. Ctrl-C stops the explorer.")
    view(port=port, host=host, allow_hosts=allow_host or (), home=opened)
