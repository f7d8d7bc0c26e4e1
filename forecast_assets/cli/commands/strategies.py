"""`forecast strategies`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import print_table, say


@app.command()
def strategies(name: Annotated[str | None, typer.Argument(help="Explain this one's options.")] = None) -> None:
    """List the strategies, with their options and calls per case."""
    from forecast_assets.errors import ForecastError
    from forecast_assets.strategies.descriptions import describe, listing
    from forecast_assets.strategies.registry import Registry

    home = open_home()
    registry = Registry(home.settings, home.path)
    if name:
        for entry in describe(registry, name):
            say(f"{entry.name}: {entry.about}\nCalls per case: {entry.calls}\n")
            print_table(["option", "value", "meaning"], entry.options)
            say()
        return
    entries, problems = listing(registry)
    print_table(
        ["strategy", "kind", "calls per case", "options"], ([e.name, e.kind, e.calls, e.brief] for e in entries)
    )
    say("\nEvery kind takes calibrate and market_weight; all but ensemble take context, snapshots, show_price, samples")
    say("and temperature. Set any in the name, as in 'direct[samples=5]'. `forecast strategies NAME` explains them.")
    if problems:
        raise ForecastError("\n".join(problems))
