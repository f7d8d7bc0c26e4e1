"""`forecast sandbox`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from forecast_assets.cli.app import app
from forecast_assets.cli.output import say
from forecast_assets.utils.progress import notice

sandbox_app = typer.Typer(help="Invented exchanges, web and models, to try the daily loop.", no_args_is_help=True)
app.add_typer(sandbox_app, name="sandbox")


@sandbox_app.command()
def serve() -> None:
    """Run the sandbox's servers on loopback until stopped."""
    from forecast_assets.home import Home
    from forecast_assets.sandbox.home import sandbox_in, serving

    with serving(sandbox_in(Home())) as sandbox, suppress(KeyboardInterrupt):
        notice(
            f"SYNTHETIC: serving the sandbox, where it is {sandbox.home.now():%Y-%m-%d %H:%M} UTC.\n"
            f"In another terminal, set FORECAST_HOME to {sandbox.home.path} and run `forecast ui`.\n"
            "`forecast sandbox advance` then moves its clock. Stop this with Ctrl-C."
        )
        while True:
            time.sleep(3600)


@sandbox_app.command()
def advance(
    days: Annotated[float, typer.Option(metavar="N", help="How far. Days that are skipped stay missed.")] = 1,
) -> None:
    """Move the sandbox's clock forward."""
    from forecast_assets.home import Home
    from forecast_assets.sandbox import home as sandbox

    say(f"SYNTHETIC: in the sandbox it is now {sandbox.advance(sandbox.sandbox_in(Home()), days):%Y-%m-%d %H:%M} UTC.")
