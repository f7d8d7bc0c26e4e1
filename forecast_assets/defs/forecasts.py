"""Forecasts: one partition per forecaster, and the daily loop's run over all the configured ones."""

from dataclasses import asdict, replace

import dagster as dg
from pydantic import Field

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest, run_unattended
from forecast_assets.backtesting.forecasters import forecaster_names
from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.home import Home
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS

FORECASTER_PARTITIONS = dg.DynamicPartitionsDefinition(name="forecaster")
_TABLES = (FORECASTERS, FORECASTS, CALLS)


class Choices(dg.Config):
    where: str | None = Field(None, description="A SQL condition on `cases`.")
    limit: int | None = Field(None, ge=1, description="Take only this many whole events.")
    retry_failed: bool = Field(False, description="Draw a new sample for each failed case.")
    upgrade: bool = Field(False, description="Run a forecaster whose prompt this release has changed.")
    budget_usd: float | None = Field(None, ge=0, description="The cap. Unset, [backtest] budget_usd.")
    forecasters: list[str] = Field([], description="All who share the cases and the cap. Unset, the backfill's.")
    scope: str | None = Field(None, description="Runs with one scope share the cap. Unset, the backfill's id.")


@dg.asset(
    group_name="backtest",
    partitions_def=FORECASTER_PARTITIONS,
    deps=["cases", "audits"],
    pool="forecasts",
    check_specs=checks_for("forecasts", *_TABLES),
    kinds={"parquet"},
)
def forecasts(context: dg.AssetExecutionContext, config: Choices, home: HomeResource) -> dg.MaterializeResult:
    """One forecaster's answers. Only the cases that it is missing are asked."""
    request = _request(context, config, home)
    summary = Backtest(home, request).run(context.partition_key)
    return recorded(context, home, **asdict(summary), selection={"where": request.where, "limit": request.limit})


@dg.asset(
    group_name="backtest",
    deps=["resolutions", "cases", "audits"],
    check_specs=checks_for("due_forecasts", *_TABLES),
    pool="unattended",
)
def due_forecasts(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """The configured forecasters' answers to newly settled cases, under daily_budget_usd."""
    summaries = run_unattended(home)
    context.instance.add_dynamic_partitions("forecaster", list(summaries))
    for name, summary in summaries.items():
        if summary.stopped:
            context.log.warning("%s stopped: %s", name, summary.stopped)
        else:
            context.log_event(dg.AssetMaterialization(forecasts.key, partition=name, metadata=asdict(summary)))
    return recorded(
        context,
        home,
        cost_usd=sum(summary.cost_usd for summary in summaries.values()),
        left=sum(summary.left for summary in summaries.values()),
        stopped={name: summary.stopped for name, summary in summaries.items() if summary.stopped},
    )


@dg.sensor(minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
def configured_forecasters(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Adds a partition for each forecaster in forecast.toml, so that it can be backfilled. It starts no run."""
    known = context.instance.get_dynamic_partitions("forecaster")
    new = [name for name in forecaster_names(home) if name not in known]
    return dg.SensorResult(dynamic_partitions_requests=[FORECASTER_PARTITIONS.build_add_request(new)] if new else [])


backtest = dg.define_asset_job("backtest", [forecasts])
backtest_due = dg.define_asset_job(
    "backtest_due", dg.AssetSelection.groups("cases", "evaluation", "report") | dg.AssetSelection.assets(due_forecasts)
)


def _request(context: dg.AssetExecutionContext, config: Choices, home: Home) -> BacktestRequest:
    backfill_id = context.run.tags.get("dagster/backfill")
    peers = config.forecasters or (_partitions_of(context.instance, backfill_id) if backfill_id else [])
    # An automatic retry, after a worker was lost, goes on under the same cap.
    first_run = context.run.root_run_id if "dagster/retry_number" in context.run.tags else None
    request = BacktestRequest(
        forecasters=tuple(dict.fromkeys([*peers, context.partition_key])),
        scope=config.scope or backfill_id or first_run or context.run.run_id,
        **config.model_dump(exclude={"forecasters", "scope"}),
    )
    if config.scope or config.where or config.limit or context.partition_key in forecaster_names(home):
        return request
    # One that was only tried from the command line, like quickstart's, is not set loose on the whole archive.
    last = context.instance.fetch_materializations(
        dg.AssetRecordsFilter(forecasts.key, asset_partitions=[context.partition_key]), limit=1
    ).records
    made = last[0].asset_materialization if last else None
    selection = made.metadata["selection"].value if made and "selection" in made.metadata else None
    if isinstance(selection, dict) and any(selection.values()):
        return replace(request, forecasters=(context.partition_key,), **selection)
    return request


def _partitions_of(instance: dg.DagsterInstance, backfill_id: str) -> list[str]:
    backfill = instance.get_backfill(backfill_id)
    if backfill and backfill.asset_backfill_data:
        return sorted(
            backfill.asset_backfill_data.target_subset.get_partitions_subset(forecasts.key).get_partition_keys()
        )
    return list(backfill.partition_names or ()) if backfill else []
