"""Today's markets, prices and web snapshots, new settlements, and the checks that say whether they keep up."""

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.days import DAYS, is_past
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import Unfinished, capture_step, columns_of, made_in_this_run, recorded, recorded_each
from forecast_assets.home import Home
from forecast_assets.home.spending import daily_cap
from forecast_assets.llm.budget import Cap
from forecast_assets.markets.attempts import Attempt, complete_today, failures
from forecast_assets.markets.following import followed_today, requote
from forecast_assets.markets.health import FRESH_FOR, stale_sources, thin_sources
from forecast_assets.store.tables.context import (
    DOCUMENTS,
    SNAPSHOT_ATTEMPTS,
    SNAPSHOT_QUERIES,
    SNAPSHOT_SOURCES,
    SNAPSHOTS,
)
from forecast_assets.store.tables.forecasts import CALLS
from forecast_assets.store.tables.markets import (
    CAPTURE_ATTEMPTS,
    EVENTS,
    FOLLOWED,
    MARKETS,
    PRICES,
    REJECTS,
    RESOLUTIONS,
)

if TYPE_CHECKING:
    from forecast_assets.context.snapshots import Taken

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
_MOSTLY_TAKEN_ON = """
    SELECT 2 * count(DISTINCT event_id) FILTER (status <> 'failed') >= count(DISTINCT event_id) AND count(*) > 0
    FROM snapshot_attempts WHERE day = ?::DATE
"""


class Sources(dg.Config):
    sources: list[str] = Field([], description="Read these, enabled or not. Unset, the enabled ones.")
    skip_complete: bool = Field(False, description="Leave out the sources that are already complete today.")


class SnapshotChoices(dg.Config):
    pipelines: list[str] = Field([], description="Run these, even if [context] is not enabled. Unset, its own.")
    budget_usd: float | None = Field(None, ge=0, description="This run's cap. Unset, it shares daily_budget_usd.")
    every_event: bool = Field(False, description="Fail if any event is unfinished, not only if most have no snapshot.")
    first_events: list[str] = Field([], description="Take these followed events before the others.")
    limit: int | None = Field(None, ge=1, description="Take only this many events.")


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
    from forecast_assets.markets.capture import capture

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
    from forecast_assets.markets.alerts import send_heartbeat

    if (read := made_in_this_run(context, dg.AssetKey(PRICES.name))) is None:
        attempts = _attempts_on(home, context.partition_key)
        is_past(context, home, stored=bool(attempts))
        read = _about(attempts)
    if "incomplete" in read:
        raise dg.Failure(read["incomplete"], allow_retries=False)
    if complete_today(home, "capture") >= set(home.settings.sources.enabled):
        send_heartbeat(home)


@dg.asset(
    group_name="snapshots",
    partitions_def=DAYS,
    deps=["prices"],
    metadata=columns_of(SNAPSHOTS, DOCUMENTS, CALLS, SNAPSHOT_SOURCES, SNAPSHOT_QUERIES, SNAPSHOT_ATTEMPTS),
    kinds={"parquet"},
)
@capture_step
def snapshots(context: dg.AssetExecutionContext, config: SnapshotChoices, home: HomeResource) -> dg.MaterializeResult:
    """Freezes what the web says today about each followed event, as evidence for later backtests."""
    from forecast_assets.context.snapshots import take_snapshots

    if is_past(context, home, stored=home.store.value(_MOSTLY_TAKEN_ON, [context.partition_key])):
        return recorded(home, **{"nothing to do": "This day's snapshots were taken at the time."})
    followed = followed_today(home) if home.settings.context.enabled or config.pipelines else []
    events = sorted(followed, key=lambda event: event not in config.first_events)[: config.limit]
    own_budget = config.budget_usd
    cap = daily_cap(home) if own_budget is None else Cap(context.run.root_run_id or context.run.run_id, own_budget)
    taken = take_snapshots(home, events, [cap], config.pipelines)
    requote(home, events)
    _report_trouble(context, taken)
    summary = vars(taken) | {"added": dict(taken.added)}
    if taken.unfinished and config.every_event:
        raise Unfinished(
            f"{taken.unfinished:,} events are unfinished: {taken.commonest_error}\n"
            "Run this again today to do what is missing. The view snapshot_attempts lists each one.",
            summary,
        )
    return recorded(home, **summary)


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
    from forecast_assets.imports.history.follow_up import follow_up_source, rebuilt_sources
    from forecast_assets.markets.resolutions import resolve

    attempts = resolve(home, config.sources, config.skip_complete)
    about, troubles, rebuilt = _about(attempts), [failures(attempts)], rebuilt_sources(home)
    for source in home.settings.sources.chosen(config.sources):
        if source in rebuilt:
            followed = follow_up_source(home, source)
            counts = about["sources"].setdefault(source, {"seen": 0, "kept": 0, "rejected": 0})
            counts["seen"] += followed.asked
            counts["kept"] += followed.found
            troubles += [f"{source}'s rebuilt cases are not up to date: {why}" for why in followed.failures]
    if trouble := "\n".join(filter(None, troubles)):
        raise dg.Failure(trouble, metadata=about)
    return recorded(home, **about)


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


SETTLEMENT = dg.AssetSelection.assets(resolutions)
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
snapshot = dg.define_asset_job(
    "snapshot", [snapshots], description="Takes today's web snapshots. A rerun does only what is missing."
)
resolve_job = dg.define_asset_job(
    "resolve", SETTLEMENT, tags=_FIRST, description="Asks the exchanges which markets have settled."
)


def _attempts_on(home: Home, day: str) -> list[Attempt]:
    return [Attempt(**row) for row in home.store.rows(_ATTEMPTS_ON, [day])]


def _about(attempts: list[Attempt]) -> dict[str, Any]:
    counts = {a.source: {"seen": a.seen, "kept": a.kept, "rejected": a.rejected} for a in attempts}
    return {"sources": counts} | ({"incomplete": trouble} if (trouble := failures(attempts)) else {})


def _verdict(problems: list[str], severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=not problems, severity=severity, description="; ".join(problems) or None)


def _report_trouble(context: dg.AssetExecutionContext, taken: "Taken") -> None:
    # ddgs fails in the same way when it finds nothing, so a few such events are no reason to raise the alarm.
    if taken.failed > taken.events / 2:
        raise dg.Failure(
            f"{taken.failed:,} of {taken.events:,} events have no snapshot: {taken.commonest_error}\n"
            "What was gathered is kept, and `forecast snapshot` does the rest if it is run again today."
        )
    if taken.unfinished:
        context.log.warning("%d of %d events are unfinished: %s", taken.unfinished, taken.events, taken.commonest_error)
