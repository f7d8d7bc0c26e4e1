"""`forecast import history`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import Names, do_and_print, import_app, open_home
from forecast_assets.cli.output import print_blocks
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK


@import_app.command()
def history(
    since: Annotated[str, typer.Option(metavar="DATE", help="The first day, such as a model's release.")],
    sources: Annotated[
        Names,
        typer.Option(
            "--source",
            metavar="S",
            help="polymarket, kalshi or manifold, even if disabled. Repeatable. Default: the enabled ones.",
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last day. Default: yesterday.")] = None,
    events_per_week: Annotated[
        int, typer.Option(min=1, metavar="N", help="From each source. A larger number later adds to each week.")
    ] = EVENTS_PER_WEEK,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say how long it would take and what it could show. Ask for nothing.")
    ] = False,
) -> None:
    """Rebuild past weeks' cases from an exchange's own history.

    Each Monday gets a draw from the events that were open then, with the prices of then. Run it again to resume it,
    to add new weeks, or to learn how pending markets have settled.
    """
    from forecast_assets.api.history import import_history

    home = open_home()
    do_and_print(
        lambda: import_history(
            sources or (), since=since, until=until, events_per_week=events_per_week, dry_run=dry_run, home=home
        ),
        lambda done: print_blocks(done.blocks),
    )
