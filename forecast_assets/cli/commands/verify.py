"""`forecast verify`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError

_UNSEALED_SHOWN = 10


@app.command()
def verify(
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head hash published earlier, to check as well.")
    ] = None,
) -> None:
    """Check that no record or cached reply has been altered.

    Prints the head hash, which you can publish to prove later what the archive held today.
    """
    from forecast_assets.store import seals

    home = open_home()
    report = seals.verify(home.store, head)
    problems = list(map(str, report.problems))
    if home.settings.storage.ledger_url or (home.data / "ledger.sqlite").exists():
        try:
            say(f"Checked {home.ledger.check():,} cached replies.")
        except ForecastError as error:
            problems.append(" ".join(str(error).split()).removesuffix("."))
    for problem in problems:
        say(problem)
    for name in report.unsealed[:_UNSEALED_SHOWN]:
        say(f"not sealed yet: {name}")
    if report.unsealed:
        say(f"Files not sealed yet: {len(report.unsealed):,}. The next run seals them.")
    say(f"Checked {report.files:,} sealed files in {report.seals:,} seals.")
    for seal in report.heads:
        say(f"head: {seal}")
    if problems:
        more = f", and {len(problems) - 1:,} more" if len(problems) > 1 else ""
        raise ForecastError(f"The archive fails its check. {problems[0]}{more}.")
    say("The archive is intact" + (", and holds the published head." if head else "."))
