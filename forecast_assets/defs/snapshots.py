"""Each day's web evidence about the followed events, and accounts of how their markets resolved."""

import dagster as dg
from pydantic import Field

from forecast_assets.context import snapshot_store
from forecast_assets.context.explanations import explain_new_settlements
from forecast_assets.context.snapshots import Taken, take_snapshots
from forecast_assets.defs.cases import AFTER_CASES, Spending
from forecast_assets.defs.days import DAYS, is_past
from forecast_assets.defs.forecasts import Unfinished
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import capture_step, step
from forecast_assets.home.spending import daily_cap
from forecast_assets.llm.budget import Cap
from forecast_assets.markets.following import followed_today, requote
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.explanations import EXPLANATIONS

_MOSTLY_TAKEN_ON = """
    SELECT 2 * count(DISTINCT event_id) FILTER (status <> 'failed') >= count(DISTINCT event_id) AND count(*) > 0
    FROM snapshot_attempts WHERE day = ?::DATE
"""


class SnapshotChoices(dg.Config):
    pipelines: list[str] = Field([], description="Run these, even if [context] is not enabled. Unset, its own.")
    budget_usd: float | None = Field(None, ge=0, description="This run's cap. Unset, it shares daily_budget_usd.")
    every_event: bool = Field(False, description="Fail if any event is unfinished, not only if most have no snapshot.")


@dg.asset(
    group_name="snapshots",
    partitions_def=DAYS,
    deps=["prices"],
    metadata=columns_of(SNAPSHOTS, *(table for table in snapshot_store.TABLES if table is not SNAPSHOTS)),
    kinds={"parquet"},
)
@capture_step
def snapshots(context: dg.AssetExecutionContext, config: SnapshotChoices, home: HomeResource) -> dg.MaterializeResult:
    """Freezes what the web says today about each followed event, as evidence for later backtests."""
    if is_past(context, home, stored=home.store.value(_MOSTLY_TAKEN_ON, [context.partition_key])):
        return recorded(context, home, **{"nothing to do": "This day's snapshots were taken at the time."})
    events = followed_today(home) if home.settings.context.enabled or config.pipelines else []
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
            "snapshots",
        )
    return recorded(context, home, **summary)


@dg.asset(
    group_name="cases",
    deps=["cases", "resolutions"],
    automation_condition=AFTER_CASES,
    metadata=columns_of(EXPLANATIONS),
    kinds={"parquet"},
)
@step
def explanations(context: dg.AssetExecutionContext, config: Spending, home: HomeResource) -> dg.MaterializeResult:
    """Accounts of how markets resolved, for learners to study. Only if [context] names an explanation_model."""
    explained = 0 if config.keyless else explain_new_settlements(home, [daily_cap(home), *config.command_caps()])
    return recorded(context, home, explained=explained)


snapshot = dg.define_asset_job(
    "snapshot", [snapshots], description="Takes today's web snapshots. A rerun does only what is missing."
)


def _report_trouble(context: dg.AssetExecutionContext, taken: Taken) -> None:
    # ddgs fails in the same way when it finds nothing, so a few such events are no reason to raise the alarm.
    if taken.failed > taken.events / 2:
        raise dg.Failure(
            f"{taken.failed:,} of {taken.events:,} events have no snapshot: {taken.commonest_error}\n"
            "What was gathered is kept, and `forecast snapshot` does the rest if it is run again today."
        )
    if taken.unfinished:
        context.log.warning("%d of %d events are unfinished: %s", taken.unfinished, taken.events, taken.commonest_error)
