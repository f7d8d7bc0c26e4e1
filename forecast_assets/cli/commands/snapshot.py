"""`forecast snapshot`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import plain, say
from forecast_assets.utils.progress import notice


@app.command()
def snapshot(
    pipeline: Annotated[
        list[str] | None, typer.Option(help="rag, grounded, news or extractive. Repeat it for several.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, metavar="USD", help="Spending cap. Default: budget_usd.")
    ] = None,
) -> None:
    """Freeze what the web says today about the followed events."""
    from forecast_assets.cli.runs import Runs
    from forecast_assets.defs.days import today

    home = open_home()
    choices = {
        "pipelines": pipeline or list(home.settings.context.chosen_pipelines),
        "budget_usd": home.settings.backtest.budget_usd if budget is None else budget,
    }
    with Runs(home) as runs:
        taken = runs.job("snapshot", today(home), {"snapshots": choices})["snapshots"]
    if not taken["events"]:
        say("No followed event has a case tonight, so none needs a snapshot. `forecast capture` chooses them.")
        return
    added = ", ".join(f"{count:,} {name}" for name, count in taken["added"].items()) or "no"
    say(f"Added {added} snapshots for ${taken['spent_usd']:.2f}.")
    say(f"{taken['covered']:,} of {taken['events']:,} followed events have evidence today.")
    if taken["unfinished"]:
        notice(
            f"{taken['unfinished']:,} events are unfinished: {plain(taken['commonest_error'])}\n"
            "Run this again today to do what is missing. The view snapshot_attempts lists each one."
        )
