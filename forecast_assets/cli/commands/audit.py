"""`forecast audit`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from forecast_assets.cli.app import Daily, app, do_and_print, open_home
from forecast_assets.cli.output import print_table, say
from forecast_assets.errors import ForecastError

if TYPE_CHECKING:
    from forecast_assets.home import Home


@app.command()
def audit(
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Retry if the judge's reply was unreadable.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the verdicts of models that [audit] no longer names.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Measure the screen and the judge on labelled passages instead.")
    ] = False,
    judge: Annotated[
        str | None, typer.Option(help="A model to read what forecasters were shown, or with --check to measure.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="With --check: read only this many passages.")] = None,
    daily: Daily = False,
) -> None:
    """Screen what forecasters are shown for leaked outcomes."""
    from forecast_assets.api import leaks

    def print_done(done: dict[str, Any]) -> None:
        if forget:
            say(f"Forgot {done['forgotten']:,} verdicts.")
        say(f"Screened {done['screened']:,} new snapshots, and the rules of {done['rules_screened']:,} markets.")
        if judge or home.settings.audit.judge or home.settings.audit.close_filter:
            spent = f"${done['cost_usd']:.4f} spent"
            say(f"Models: {done['judged']:,} judged, {done['unjudged']:,} unusable replies, {spent}.")
        _print_totals(home)

    if check and (retry_failed or forget or daily):
        raise ForecastError("--check reads only its own passages, so it takes no --retry-failed, --forget or --daily.")
    if limit and not check:
        raise ForecastError("--limit needs --check.")
    home = open_home()
    if check:
        done = leaks.check_judge(judge, limit=limit, home=home)
        _print_check(done["accuracy"])
        if done["short check"]:
            say(f"\n{done['short check']}.")
        return
    do_and_print(
        lambda: leaks.audit(judge=judge, retry_failed=retry_failed, forget=forget, daily=daily, home=home), print_done
    )


def _print_totals(home: "Home") -> None:
    from forecast_assets.api.leaks import audit_totals

    totals, read, excluded, latest = audit_totals(home)
    if totals["snapshots"]:
        say(
            "Of {snapshots:,} snapshots in all, {leaking:,} state the outcome and {odds:,} quote odds.".format(**totals)
        )
    if totals["unjudged"]:
        remedy = "Try --retry-failed." if home.settings.audit.judge else "A backtest has those that it shows judged."
        say(f"No checked judge has read {totals['unjudged']:,}. {remedy}")
    if totals["unknown"]:
        say(f"For {totals['unknown']:,}, no screen could tell whether they state the outcome.")
    if totals["waiting"]:
        say(f"{totals['waiting']:,} cannot be screened until their event has a question.")
    if read["passages"]:
        say(
            "Of {passages:,} passages that forecasters found or read, {leaking:,} state the outcome and {odds:,} quote "
            "odds. No checked judge has read {unjudged:,}.".format(**read)
        )
    say(f"Cases excluded for a leak: {excluded:,}.")
    if latest:
        say()
        print_table(["event or market", "since", "evidence"], [list(row.values()) for row in latest])
        say('\nFor all of them: forecast sql "FROM leaks"')


def _print_check(rows: list[dict[str, Any]]) -> None:
    from forecast_assets.leaks.check import share_in_words

    say(f"On {rows[0]['passages']} invented, model-labelled passages, with 95% intervals:")
    for flag, title in (("states_outcome", "Finding a stated outcome"), ("quotes_odds", "Finding quoted odds")):
        say(f"\n{title}")
        print_table(
            ["screen", "recall", "precision", "no verdict", "wrongly cleared"],
            [
                [
                    row["judge"],
                    *(share_in_words(row["found"], row[whole]) for whole in ("labelled", "flagged")),
                    row["unjudged"],
                    row["wrongly_cleared"],
                ]
                for row in rows
                if row["flag"] == flag
            ],
        )
    if all(row["judge"] == "keyless" for row in rows):
        say("\nTo measure a model too, add --judge MODEL.")
