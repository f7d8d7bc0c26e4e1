"""`forecast errors`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import Side, Where, app, open_home
from forecast_assets.cli.output import paragraph, print_table, say


@app.command()
def errors(
    forecaster: Annotated[
        str, typer.Argument(help="A forecaster, or a version of one: name@previous or name@VERSION.")
    ],
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="List the cases that lost most against this rival.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many cases to list.")] = 10,
    where: Where = None,
    split: Side = None,
) -> None:
    """List the cases that cost a forecaster most."""
    from forecast_assets.evaluation.costliest import costliest_cases

    worst = costliest_cases(open_home(), forecaster, against, limit, where, split)
    paragraph(worst.summary())
    if worst.rows.num_rows:
        say()
        print_table(*worst.table())
        say()
    for note in worst.notes():
        say(note)
    for note in () if worst.sample.exploratory else worst.sample.notes():
        paragraph(note)
