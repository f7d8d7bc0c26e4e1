"""Each day's web evidence about the followed events, and accounts of how their markets resolved."""

import dagster as dg
from pydantic import Field

from forecast_assets.context import snapshot_store
from forecast_assets.context.explanations import explain_new_settlements
from forecast_assets.context.snapshots import Taken, take_snapshots
from forecast_assets.defs.cases import Spending
from forecast_assets.defs.days import DAYS, refuse_other_days
from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.llm.budget import Cap
from forecast_assets.markets.following import followed_today, requote
from forecast_assets.spending import daily_cap
from forecast_assets.store.tables.explanations import EXPLANATIONS
from forecast_assets.store.tables.forecasts import CALLS


class SnapshotChoices(dg.Config):
    pipelines: list[str] = Field([], description="Run these, even if [context] is not enabled. Unset, its own.")
    budget_usd: float | None = Field(None, ge=0, description="This run's cap. Unset, it shares daily_budget_usd.")


@dg.asset(
    group_name="snapshots",
    partitions_def=DAYS,
    deps=["prices"],
    check_specs=checks_for("snapshots", *snapshot_store.TABLES),
    kinds={"parquet"},
)
def snapshots(context: dg.AssetExecutionContext, config: SnapshotChoices, home: HomeResource) -> dg.MaterializeResult:
    """What the web says today about each followed event. A rerun does only what is missing."""
    refuse_other_days(context, home)
    events = followed_today(home) if home.settings.context.enabled or config.pipelines else []
    own_budget = config.budget_usd
    cap = daily_cap(home) if own_budget is None else Cap(context.run.root_run_id or context.run.run_id, own_budget)
    taken = take_snapshots(home, events, [cap], config.pipelines)
    requote(home, events)
    _report_trouble(context, taken)
    return recorded(context, home, **vars(taken) | {"added": dict(taken.added)})


@dg.asset(group_name="cases", check_specs=checks_for("explanations", EXPLANATIONS, CALLS), kinds={"parquet"})
def explanations(context: dg.AssetExecutionContext, config: Spending, home: HomeResource) -> dg.MaterializeResult:
    """How newly settled markets resolved, if [context] names an explanation_model. It shares daily_budget_usd."""
    explained = 0 if config.keyless else explain_new_settlements(home, [daily_cap(home), *config.command_caps()])
    return recorded(context, home, explained=explained)


snapshot = dg.define_asset_job("snapshot", [snapshots])


def _report_trouble(context: dg.AssetExecutionContext, taken: Taken) -> None:
    # ddgs fails in the same way when it finds nothing, so a few such events are no reason to raise the alarm.
    if taken.failed > taken.events / 2:
        raise dg.Failure(
            f"{taken.failed:,} of {taken.events:,} events have no snapshot: {taken.commonest_error}\n"
            "What was gathered is kept, and `forecast snapshot` does the rest if it is run again today."
        )
    if taken.unfinished:
        context.log.warning("%d of %d events are unfinished: %s", taken.unfinished, taken.events, taken.commonest_error)
