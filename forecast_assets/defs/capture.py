"""Today's markets and prices, new settlements, and the checks that say whether they are keeping up."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.days import DAYS, refuse_other_days
from forecast_assets.defs.records import HomeResource, checks_for, recorded, recorded_each
from forecast_assets.markets.alerts import send_heartbeat
from forecast_assets.markets.attempts import Attempt, complete_today, failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.health import FRESH_FOR, stale_sources, thin_sources
from forecast_assets.markets.resolutions import resolve
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS

_DAILY = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=2), warn_window=FRESH_FOR)
# First out of the queue, in no pool, and under no limit that a backtest could fill.
_FIRST = {"dagster/priority": "10"}
_TABLES = (EVENTS, MARKETS, PRICES)


class Sources(dg.Config):
    sources: list[str] = Field([], description="Read these, enabled or not. Unset, the enabled ones.")
    skip_complete: bool = Field(False, description="Leave out the sources that are already complete today.")


# One step, since one reading of an exchange gives all three.
@dg.multi_asset(
    specs=[
        dg.AssetSpec(t.name, group_name="capture", description=t.doc, kinds={"parquet"}, freshness_policy=_DAILY)
        for t in _TABLES
    ],
    check_specs=[check for table in _TABLES for check in checks_for(table.name, table)],
    partitions_def=DAYS,
    can_subset=True,
)
def open_markets(
    context: dg.AssetExecutionContext, config: Sources, home: HomeResource
) -> Iterator[dg.MaterializeResult]:
    """Reads each source's open list. A source that fails is reported by `capture_complete`, so that the rest go on."""
    refuse_other_days(context, home)
    attempts = capture(home, config.sources, config.skip_complete)
    yield from recorded_each(context, home, {table.name: _about(attempts) for table in _TABLES})


@dg.asset(group_name="capture", partitions_def=DAYS, deps=["prices"])
def capture_complete(context: dg.AssetExecutionContext, home: HomeResource) -> None:
    """Fails the run if a source is incomplete, after everything that could be read is stored. Sends the heartbeat."""
    read = context.instance.get_records_for_run(context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    if not read.records:
        refuse_other_days(context, home)
    for made in filter(None, (record.asset_materialization for record in read.records)):
        if "incomplete" in made.metadata:
            raise dg.Failure(str(made.metadata["incomplete"].value), allow_retries=False)
    if complete_today(home, "capture") >= set(home.settings.sources.enabled):
        send_heartbeat(home)


@dg.asset(
    group_name="settlement",
    deps=["markets"],
    check_specs=checks_for("resolutions", RESOLUTIONS),
    kinds={"parquet"},
    freshness_policy=_DAILY,
)
def resolutions(context: dg.AssetExecutionContext, config: Sources, home: HomeResource) -> dg.MaterializeResult:
    """How tracked markets settled, asked for explicitly. Recent settlements are checked again."""
    attempts = resolve(home, config.sources, config.skip_complete)
    if trouble := failures(attempts):
        raise dg.Failure(trouble, metadata=_about(attempts))
    return recorded(context, home, **_about(attempts))


@dg.asset_check(asset="prices")
def fresh(home: HomeResource) -> dg.AssetCheckResult:
    """Every enabled source has had a complete capture in the last 30 hours."""
    return _verdict(stale_sources(home, "capture"), dg.AssetCheckSeverity.ERROR)


@dg.asset_check(asset="prices")
def usual_volume(home: HomeResource) -> dg.AssetCheckResult:
    """No source lists under half of its median over its last seven complete days."""
    return _verdict(thin_sources(home), dg.AssetCheckSeverity.WARN)


@dg.asset_check(asset="resolutions")
def checked_lately(home: HomeResource) -> dg.AssetCheckResult:
    """Every enabled source has been asked for its settlements in the last 30 hours."""
    return _verdict(stale_sources(home, "resolve"), dg.AssetCheckSeverity.WARN)


capture_job = dg.define_asset_job("capture", dg.AssetSelection.groups("capture"), tags=_FIRST)
daily_job = dg.define_asset_job("daily", dg.AssetSelection.groups("capture", "snapshots"), tags=_FIRST)
resolve_job = dg.define_asset_job("resolve", [resolutions], tags=_FIRST)


def _about(attempts: list[Attempt]) -> dict[str, Any]:
    counts = {a.source: {"seen": a.seen, "kept": a.kept, "rejected": a.rejected} for a in attempts}
    return {"sources": counts} | ({"incomplete": trouble} if (trouble := failures(attempts)) else {})


def _verdict(problems: list[str], severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=not problems, severity=severity, description="; ".join(problems) or None)
