"""Today's markets and prices, new settlements, and the checks that say whether they are keeping up."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.days import DAYS, is_past
from forecast_assets.defs.records import HomeResource, columns_of, recorded, recorded_each
from forecast_assets.defs.steps import capture_step
from forecast_assets.home import Home
from forecast_assets.markets.alerts import send_heartbeat
from forecast_assets.markets.attempts import Attempt, complete_today, failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.health import FRESH_FOR, stale_sources, thin_sources
from forecast_assets.markets.resolutions import resolve
from forecast_assets.store.tables.capture import CAPTURE_ATTEMPTS, FOLLOWED, REJECTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS

_DAILY = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=2), warn_window=FRESH_FOR)
# First out of the queue, in no pool, and under no limit that a backtest could fill.
_FIRST = {"dagster/priority": "10"}
_PURPOSES = {
    EVENTS: "Freezes each day's open events: the groups of markets that move together.",
    MARKETS: "Freezes each open market's question, rules and closing time, as they were worded that day.",
    PRICES: "Freezes each open market's price that day, which is what forecasters are later scored against.",
}
# A source's complete attempt if it had one that day, and otherwise its last.
_ATTEMPTS_ON = """
    SELECT source, step, day, seen, kept, rejected, error FROM capture_attempts_history
    WHERE step = 'capture' AND day = ?::DATE
    QUALIFY row_number() OVER (PARTITION BY source ORDER BY complete DESC, recorded_at DESC) = 1 ORDER BY source
"""


class Sources(dg.Config):
    sources: list[str] = Field([], description="Read these, enabled or not. Unset, the enabled ones.")
    skip_complete: bool = Field(False, description="Leave out the sources that are already complete today.")


# One step, since one reading of an exchange gives all three.
@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table.name,
            group_name="capture",
            description=purpose,
            metadata=columns_of(table),
            kinds={"parquet"},
            freshness_policy=_DAILY,
        )
        for table, purpose in _PURPOSES.items()
    ],
    partitions_def=DAYS,
    can_subset=True,
)
@capture_step
def open_markets(
    context: dg.AssetExecutionContext, config: Sources, home: HomeResource
) -> Iterator[dg.MaterializeResult]:
    """Reads each source's open list. A source that fails is reported by `capture_complete`, so that the rest go on."""
    attempts, note = _attempts_on(home, context.partition_key), {}
    if is_past(context, home, stored=any(attempt.seen or not attempt.error for attempt in attempts)):
        note = {"nothing to do": "This day was captured at the time, and is kept as it was."}
    else:
        attempts = capture(home, config.sources, config.skip_complete)
    yield from recorded_each(context, home, {table.name: note | _about(attempts) for table in _PURPOSES})


@dg.asset(
    group_name="capture", partitions_def=DAYS, deps=["prices"], metadata=columns_of(CAPTURE_ATTEMPTS, REJECTS, FOLLOWED)
)
@capture_step
def capture_complete(context: dg.AssetExecutionContext, home: HomeResource) -> None:
    """Fails the run if a source is incomplete, after everything that could be read is stored. Sends the heartbeat."""
    read = context.instance.get_records_for_run(context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    if not read.records:
        attempts = _attempts_on(home, context.partition_key)
        is_past(context, home, stored=bool(attempts))
        if trouble := failures(attempts):
            raise dg.Failure(trouble, allow_retries=False)
    for made in filter(None, (record.asset_materialization for record in read.records)):
        if "incomplete" in made.metadata:
            raise dg.Failure(str(made.metadata["incomplete"].value), allow_retries=False)
    if complete_today(home, "capture") >= set(home.settings.sources.enabled):
        send_heartbeat(home)


@dg.asset(
    group_name="settlement",
    deps=["markets"],
    metadata=columns_of(RESOLUTIONS),
    kinds={"parquet"},
    freshness_policy=_DAILY,
)
@capture_step
def resolutions(context: dg.AssetExecutionContext, config: Sources, home: HomeResource) -> dg.MaterializeResult:
    """Asks the exchanges how markets settled, which gives cases their outcomes. Recent ones are checked again."""
    attempts = resolve(home, config.sources, config.skip_complete)
    if trouble := failures(attempts):
        raise dg.Failure(trouble, metadata=_about(attempts))
    return recorded(context, home, **_about(attempts))


@dg.asset_check(asset="prices")
@capture_step
def fresh(home: HomeResource) -> dg.AssetCheckResult:
    """Every enabled source has had a complete capture in the last 30 hours."""
    return _verdict(stale_sources(home, "capture"), dg.AssetCheckSeverity.ERROR)


@dg.asset_check(asset="prices")
@capture_step
def usual_volume(home: HomeResource) -> dg.AssetCheckResult:
    """No source lists under half of its median over its last seven complete days."""
    return _verdict(thin_sources(home), dg.AssetCheckSeverity.WARN)


@dg.asset_check(asset="resolutions")
@capture_step
def checked_lately(home: HomeResource) -> dg.AssetCheckResult:
    """Every enabled source has been asked for its settlements in the last 30 hours."""
    return _verdict(stale_sources(home, "resolve"), dg.AssetCheckSeverity.WARN)


capture_job = dg.define_asset_job(
    "capture",
    dg.AssetSelection.groups("capture"),
    tags=_FIRST,
    description="Records today's open markets and their prices.",
)
daily_job = dg.define_asset_job(
    "daily",
    dg.AssetSelection.groups("capture", "snapshots"),
    tags=_FIRST,
    description="All that can only be recorded today: markets and prices, then what the web says about them.",
)
resolve_job = dg.define_asset_job(
    "resolve", [resolutions], tags=_FIRST, description="Asks the exchanges which markets have settled."
)


def _attempts_on(home: Home, day: str) -> list[Attempt]:
    return [Attempt(**row) for row in home.store.rows(_ATTEMPTS_ON, [day])]


def _about(attempts: list[Attempt]) -> dict[str, Any]:
    counts = {a.source: {"seen": a.seen, "kept": a.kept, "rejected": a.rejected} for a in attempts}
    return {"sources": counts} | ({"incomplete": trouble} if (trouble := failures(attempts)) else {})


def _verdict(problems: list[str], severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=not problems, severity=severity, description="; ".join(problems) or None)
