"""`forecast mcp`."""

from datetime import datetime
from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.utils.progress import notice


@app.command()
def mcp(
    forecaster: Annotated[str, typer.Option(metavar="NAME", help="The name to store the client's answers under.")],
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the view `cases`.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use only N events.")] = None,
    released: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="Its model's release, which a new name needs. Earlier cases are left out.",
        ),
    ] = None,
    hide_price: Annotated[bool, typer.Option("--hide-price", help="Do not show the market's price.")] = False,
) -> None:
    """Serve cases to an MCP client, over stdio."""
    from forecast_assets.api.mcp_server import mcp_server
    from forecast_assets.api.mcp_session import ClientSession

    with ClientSession(open_home(), forecaster, where, limit, released and released.date(), hide_price) as session:
        notice(f"Serving cases to an MCP client as `{forecaster}`. `forecast evaluate` scores its answers.")
        mcp_server(session).run()
