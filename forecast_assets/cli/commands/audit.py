"""`forecast audit`."""

from typing import Annotated

import typer

from forecast_assets.cli.app import app, open_home
from forecast_assets.cli.output import print_table, say
from forecast_assets.errors import ForecastError

_TOTALS = """
    SELECT count(*) AS snapshots, count(*) FILTER (states_outcome) AS leaking, count(*) FILTER (quotes_odds) AS odds,
        count(*) FILTER (states_outcome IS NULL) AS waiting
    FROM snapshots
"""
_EXCLUDED = """
    SELECT count(*) FROM cases c SEMI JOIN leaks l
        ON l.event_id = c.event_id AND l.since <= c.as_of AND coalesce(l.market_id, c.market_id) = c.market_id
"""
_LATEST = """
    SELECT coalesce(market_id, event_id) AS subject, strftime(since, '%Y-%m-%d %H:%M') AS since, evidence[:100]
    FROM leaks ORDER BY since DESC, subject LIMIT 10
"""


@app.command()
def audit(
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Retry if the judge's reply was unreadable.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the verdicts of models that [audit] no longer names.")
    ] = False,
) -> None:
    """Screen snapshots for leaked outcomes and quoted odds."""
    from forecast_assets.cli.runs import Runs

    home = open_home()
    with Runs(home) as runs:
        config = {"audits": {"retry_failed": retry_failed, "forget": forget}, "explanations": {"keyless": True}}
        done = runs.job("prepare_cases", config=config)["audits"]
    if forget:
        say(f"Forgot {done['forgotten']:,} verdicts.")
    say(f"Screened {done['screened']:,} new snapshots.")
    if home.settings.audit.judge or home.settings.audit.close_filter:
        say(f"Models: {done['judged']:,} judged, {done['unjudged']:,} unjudged, ${done['cost_usd']:.4f} spent.")
    totals = home.store.rows(_TOTALS)[0]
    say("Of {snapshots:,} snapshots in all, {leaking:,} state the outcome and {odds:,} quote odds.".format(**totals))
    if totals["snapshots"] and not home.settings.audit.judge:
        say("The keyless screen finds only results that are stated plainly. To add a model, set [audit] judge.")
    if totals["waiting"]:
        say(f"{totals['waiting']:,} cannot be screened until their event has a question.")
    say(f"Cases excluded for a leak: {home.store.value(_EXCLUDED):,}.")
    if latest := home.store.rows(_LATEST):
        say()
        print_table(["event or market", "since", "evidence"], [list(row.values()) for row in latest])
        say('\nFor all of them: forecast sql "FROM leaks"')
    if done["stopped"]:
        raise ForecastError("The audit is incomplete. Run it again to go on.")
