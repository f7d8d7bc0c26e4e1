"""`forecast sandbox`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from forecast_assets.cli.app import app
from forecast_assets.cli.output import say
from forecast_assets.utils.progress import notice

_DAILY_LOOP = "  forecast ui\n`forecast sandbox advance` then moves its clock."
_REBUILDING = """  forecast import history --since {since}
  forecast import news
  forecast backtest --model synthetic-careful --model synthetic-hasty --strategy 'direct[context=corpus]'
Where they find news, synthetic-careful is truly better by 0.01 in Brier."""

sandbox_app = typer.Typer(help="Invented exchanges, news and models, to try things offline.", no_args_is_help=True)
app.add_typer(sandbox_app, name="sandbox")


@sandbox_app.command()
def serve(
    past_weeks: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=260, help="Give a new sandbox this much history and news to import."),
    ] = None,
) -> None:
    """Run the sandbox's servers on loopback until stopped."""
    from forecast_assets.home import Home
    from forecast_assets.sandbox.home import sandbox_in, serving
    from forecast_assets.sandbox.world import START

    with serving(sandbox_in(Home(), past_weeks)) as sandbox, suppress(KeyboardInterrupt):
        began = sandbox.exchanges.world.start
        steps = _REBUILDING.format(since=began.date()) if began < START else _DAILY_LOOP
        notice(
            f"{sandbox.home.banner}\nServing the sandbox, where it is {sandbox.home.now():%Y-%m-%d %H:%M} UTC.\n"
            f"In another terminal, set FORECAST_HOME to {sandbox.home.path} and run:\n{steps}\n"
            "Stop this with Ctrl-C."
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
    from forecast_assets.settings import Settings

    now = sandbox.advance(path := sandbox.sandbox_in(Home()), days)
    say(f"{Home(path, Settings()).banner}\nIn the sandbox it is now {now:%Y-%m-%d %H:%M} UTC.")
