"""Forecasts: one partition for each forecaster, whoever starts the run."""

from dataclasses import asdict
from typing import Any

import dagster as dg
from pydantic import Field

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.defs.housekeeping import ACTIVE, has_run
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.resources import unreadable_settings
from forecast_assets.defs.steps import BACKFILL_TAG, is_in_process, is_unattended, step
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters import roster
from forecast_assets.home import Home
from forecast_assets.store.tables.backtests import BACKTEST_STATUS
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.redaction import redacted

FORECASTER_PARTITIONS = dg.DynamicPartitionsDefinition(name="forecaster")


class Choices(dg.Config):
    # The Launchpad hides a field whose default is None.
    where: str | None = Field("", description="A SQL condition on `cases`, such as source = 'kalshi'.")
    limit: int | None = Field(0, ge=0, description="Take only this many whole events. 0 sets no limit.")
    split: str | None = Field("", description="dev for the events to tune on, or test. Opening the test is recorded.")
    label: str | None = Field("", description="A note on this version, such as what was changed.")
    retry_failed: bool = Field(False, description="Draw a new sample for each failed case.")
    rerun: bool = Field(False, description="Ask again about every case, as after a change that no version shows.")
    upgrade: bool = Field(False, description="Run a forecaster whose prompt this release has changed.")
    batch: bool = Field(False, description="Use the Batch API, at half price. The sensor ended_batches collects it.")
    budget_usd: float | None = Field(None, ge=0, description="The cap. Unset, [backtest] budget_usd.")
    forecasters: list[str] = Field([], description="All who share the cases and the cap. Unset, the backfill's.")
    scope: str | None = Field(None, description="Runs with one scope share the cap. Unset, the backfill's id.")
    unattended: bool = Field(False, description="Spend under [backtest] daily_budget_usd, as the daily loop does.")


class Unfinished(dg.Failure):
    """A forecaster stopped short of its last case. What it answered is stored."""

    def __init__(self, message: str, summary: dict[str, Any], asset: str = "forecasts") -> None:
        super().__init__(message, metadata=summary, allow_retries=False)
        self.summary, self.asset = summary, asset


# A failed step materialises nothing, so it reports here, and the answers that it did store are still evaluated.
backtest_status = dg.AssetSpec(
    BACKTEST_STATUS.name,
    deps=["forecasts"],
    group_name="backtest",
    description="Which forecasters stopped early and why, and which cases each trial keeps to. `forecasts` writes it.",
    metadata=columns_of(BACKTEST_STATUS),
    kinds={"parquet"},
)


@dg.asset(
    group_name="backtest",
    partitions_def=FORECASTER_PARTITIONS,
    deps=["cases", "audits", "explanations", "resolutions"],
    pool="forecasts",
    metadata=columns_of(FORECASTS, FORECASTERS, CALLS),
    kinds={"parquet"},
)
@step
def forecasts(context: dg.AssetExecutionContext, config: Choices, home: HomeResource) -> dg.MaterializeResult:
    """Asks one forecaster about the settled cases that it has not answered yet. Each partition is a forecaster."""
    name, request = context.partition_key, _request(context, config, home)
    planned = Backtest(home, request)
    if reason := roster.nothing_to_ask(home, planned.forecasters[name]):
        return recorded(context, home, **{"nothing to do": reason}, **asdict(RunSummary()))
    if name not in BASELINES:
        planned.judge_context()
        planned.run_absent_baselines()
    if planned.forecasters[name].model and planned.missing(name).num_rows:
        # Said beforehand, since a run that is killed can say nothing.
        roster.record_status(home, name, request, "its run was interrupted, or is still going")
    try:
        summary = planned.run(name)
    except ForecastError as error:
        _report_stop(context, home, request, str(error))
        raise
    # An ensemble that waits for a member is computed as soon as that member has run.
    if summary.stopped and planned.forecasters[name].model:
        _report_stop(context, home, request, summary.stopped)
        raise Unfinished(_why_unfinished(planned, name, summary), asdict(summary))
    roster.record_status(home, name, request, None)
    selection = {"where": request.where, "limit": request.limit, "split": request.split}
    # A command prints this itself, once all its forecasters have run.
    edited = {} if is_in_process(context) else _against_previous(planned, name, summary)
    return recorded(context, home, **edited, **asdict(summary), selection=selection)


@dg.sensor(
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Keeps a partition of `forecasts` for each forecaster that forecast.toml can make. It starts no run.",
)
def configured_forecasters(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    if problem := unreadable_settings(home):
        return dg.SensorResult(skip_reason=problem)
    known = context.instance.get_dynamic_partitions("forecaster")
    new = [name for name in roster.offered(home) if name not in known]
    # A notebook's run may be using a strategy that only it knows.
    running = has_run(context.instance, job_name=backtest.name, statuses=ACTIVE)
    gone = [] if running else list(roster.problems_with(home, known))
    added = [FORECASTER_PARTITIONS.build_add_request(new)] if new else []
    deleted = [FORECASTER_PARTITIONS.build_delete_request(gone)] if gone else []
    return dg.SensorResult(dynamic_partitions_requests=[*added, *deleted])


backtest = dg.define_asset_job(
    "backtest", [forecasts], description="Runs one forecaster on the settled cases that it has not answered yet."
)
trial = dg.define_asset_job(
    "trial",
    [forecasts],
    config={"ops": {"forecasts": {"config": {"limit": roster.TRIAL_EVENTS, "where": ""}}}},
    description="Tries one forecaster on a few events. Unless [backtest] lists it, later runs keep to those events.",
)


def _request(context: dg.AssetExecutionContext, config: Choices, home: Home) -> BacktestRequest:
    name, backfill_id = context.partition_key, context.run.tags.get(BACKFILL_TAG)
    peers = config.forecasters or (forecasters_in_backfill(context.instance, backfill_id) if backfill_id else [])
    # An automatic retry, after a worker was lost, goes on under the same cap.
    first_run = context.run.root_run_id if "dagster/retry_number" in context.run.tags else None
    chosen: dict[str, Any] = config.model_dump() | {
        # A peer that cannot be made fails its own run, and no other.
        "forecasters": tuple(dict.fromkeys([*roster.runnable(home, peers), name])),
        "scope": config.scope or backfill_id or first_run or context.run.run_id,
        "where": (config.where or "").strip() or None,
        "limit": config.limit or None,
        "split": (config.split or "").strip() or None,
        "rerun": config.rerun and not first_run,
        "unattended": config.unattended or is_unattended(context),
    }
    request = BacktestRequest(**chosen)
    if config.scope or request.where or request.limit or request.split:
        return request
    kept = roster.kept_to_its_trial(home, name, request, among_many=bool(backfill_id))
    if kept is not request:
        context.log.info(
            f"{name} is not listed under [backtest], so this is a trial. For all cases, set where: 'true'."
        )
    return kept


def _against_previous(planned: Backtest, name: str, summary: RunSummary) -> dict[str, str]:
    from forecast_assets.evaluation.against_previous import edit_in_words, edits

    found = edits(planned.home, planned.worth_comparing({name: summary}), planned.cases, planned.request.split)
    return {"against previous": " ".join(edit_in_words(planned.home, found[0]))} if found else {}


def forecasters_in_backfill(instance: dg.DagsterInstance, backfill_id: str) -> list[str]:
    backfill = instance.get_backfill(backfill_id)
    if backfill and backfill.asset_backfill_data:
        chosen = backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.get(forecasts.key)
        return sorted(chosen.get_partition_keys()) if chosen else []
    return list(backfill.partition_names or ()) if backfill else []


def _report_stop(context: dg.AssetExecutionContext, home: Home, request: BacktestRequest, reason: str) -> None:
    roster.record_status(home, context.partition_key, request, reason)
    about = {"forecaster": context.partition_key, "stopped": reason}
    context.log_event(dg.AssetMaterialization(backtest_status.key, metadata=redacted(about)))


def _why_unfinished(planned: Backtest, name: str, summary: RunSummary) -> str:
    if planned.held_back(name):
        return f"{name} is unfinished: {summary.stopped}. In the Launchpad, that is `upgrade: true`."
    if not summary.out_of_budget:
        return f"{name} is unfinished: {summary.answered:,} answered. {summary.stopped}"
    if planned.request.unattended:
        remedy = "It goes on tomorrow. To spend more today, raise [backtest] daily_budget_usd in forecast.toml."
    elif planned.request.budget_usd is None:
        remedy = "To spend more, raise [backtest] budget_usd in forecast.toml, and run it again."
    else:
        remedy = "To spend more, raise this run's budget_usd (--budget), and run it again."
    counts = f"{summary.answered:,} answered, {summary.left:,} left"
    return f"{name} is unfinished: {counts}. {summary.stopped.rstrip('.')}. {remedy}"
