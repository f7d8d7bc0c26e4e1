"""The sensors that backtest unattended: after settlements, for each forecaster that is due, and on ended batches."""

import os
import time
from dataclasses import asdict
from datetime import UTC, datetime

import dagster as dg

from forecast_assets.backtesting import daily_loop
from forecast_assets.backtesting.batches import any_batch_ended, collect_batches
from forecast_assets.defs.automation import HAND_OVER_TAG
from forecast_assets.defs.backtest import ASKING, FORECASTER_PARTITIONS, backtest, due_forecasts, forecasts
from forecast_assets.defs.capture import resolve_job
from forecast_assets.defs.cases import PREPARATION
from forecast_assets.defs.days import today
from forecast_assets.defs.evaluation import RESULTS_AND_REPORT
from forecast_assets.defs.housekeeping import ACTIVE, DEAD_TAG, has_run
from forecast_assets.defs.live import live_complete, live_forecasts
from forecast_assets.defs.resources import HomeResource, unreadable_settings
from forecast_assets.defs.steps import columns_of, recorded, step
from forecast_assets.errors import ForecastError
from forecast_assets.markets.attempts import awaited_today
from forecast_assets.store.tables.forecasts import CALLS, FORECASTS, LOST_CALLS, SENT_BATCHES
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.redaction import redacted

_ON = dg.DefaultSensorStatus.RUNNING
# How often the daily backtest looks for work. The test of the real daemon shortens it.
_TICK_SECONDS = int(os.environ.get("FORECAST_TICK_SECONDS", "30"))
_ENDED_BADLY = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
# On every run of the daily backtest.
_LOOP = {"forecast/daily_backtest": "true"}

DUE = PREPARATION | dg.AssetSelection.assets(live_forecasts, live_complete) | ASKING
# A run for each forecaster lets them go side by side, and on workers.
HAND_OVER = {"ops": {"due_forecasts": {"config": {"hand_over": True}}}}

backtest_due = dg.define_asset_job(
    "backtest_due",
    DUE | RESULTS_AND_REPORT,
    description="The daily backtest: updates the cases, then runs [live] and [backtest] under the daily cap.",
)


@dg.sensor(
    job=backtest_due,
    minimum_interval_seconds=_TICK_SECONDS,
    default_status=_ON,
    description="Starts the daily backtest once for all that has settled, changed or become a case since the last one.",
)
def new_settlements(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    instance = context.instance
    if problem := unreadable_settings(home):
        return dg.SkipReason(problem)
    # The cases that arise at midnight and each source's settlements belong in one backtest.
    if awaited_today(home, "resolve"):
        return dg.SkipReason("Waiting for today's first `resolve`.")
    if has_run(instance, statuses=ACTIVE, tags=_LOOP) or has_run(instance, statuses=ACTIVE, job_name=resolve_job.name):
        return dg.SkipReason("Waiting for the run under way.")
    if (settled := daily_loop.due_fingerprint(home)) is None:
        return dg.SkipReason("There are no cases yet.")
    day_and_settings = digest(
        today(home), home.settings.model_dump(mode="json", include={"backtest", "bots", "models", "strategies"})
    )
    last = (context.cursor or "").split()
    if last[2:] == [settled]:
        since = datetime.fromtimestamp(float(last[0]), UTC)
        ended_badly = has_run(instance, statuses=_ENDED_BADLY, tags=_LOOP, created_after=since)
        # What a reboot ended goes on at once. Other unfinished work waits for a new day or new settings.
        killed = ended_badly and has_run(instance, tags=_LOOP | {DEAD_TAG: "true"}, created_after=since)
        new_chance = day_and_settings != last[1]
        if not killed and not (new_chance and (ended_badly or daily_loop.loop_is_unfinished(home))):
            return dg.SkipReason("Nothing has settled since the last backtest.")
    # SQLite keeps a run's time to the second.
    context.update_cursor(f"{time.time() - 1} {day_and_settings} {settled}")
    # The statistics and the report are left out here, since they follow the forecasters' runs.
    assert context.repository_def
    graph = context.repository_def.asset_graph
    return dg.RunRequest(
        asset_selection=list(DUE.resolve(graph)),
        asset_check_keys=list(DUE.resolve_checks(graph)),
        run_config=HAND_OVER,
        tags=_LOOP | {HAND_OVER_TAG: settled},
    )


@dg.sensor(
    job=backtest,
    minimum_interval_seconds=_TICK_SECONDS // 2,
    default_status=_ON,
    description="Starts a run of `forecasts` for each forecaster that due_forecasts lists. All share the daily cap.",
)
def due_forecasters(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    # Not an asset sensor, which sees only the latest materialization: that may be a command's, with no list.
    since = dg.AssetRecordsFilter(due_forecasts.key, after_storage_id=int(context.cursor) if context.cursor else None)
    records = context.instance.fetch_materializations(since, limit=100).records
    cursor = str(records[0].storage_id) if records else context.cursor
    for record in records:
        listed = record.asset_materialization.metadata.get("due") if record.asset_materialization else None
        if listed and isinstance(listed.value, list) and (names := list(map(str, listed.value))):
            choices = {"forecasters": names, "scope": record.run_id, "unattended": True}
            config = {"ops": {"forecasts": {"config": choices}}}
            return dg.SensorResult(
                run_requests=[dg.RunRequest(partition_key=name, run_config=config, tags=_LOOP) for name in names],
                dynamic_partitions_requests=[FORECASTER_PARTITIONS.build_add_request(names)],
                cursor=cursor,
            )
    return dg.SensorResult(skip_reason="No forecaster has been listed as due.", cursor=cursor)


@dg.asset(group_name="backtest", metadata=columns_of(CALLS, LOST_CALLS, FORECASTS, SENT_BATCHES), kinds={"parquet"})
@step
def batch_replies(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """Stores the answers of batches that have ended, and sends a strategy's next step under the daily cap."""
    summaries = collect_batches(home)
    for name, summary in summaries.items():
        if summary.answered or summary.failed:
            # So that the statistics follow.
            about = redacted(asdict(summary))
            context.log_event(dg.AssetMaterialization(forecasts.key, partition=name, metadata=about))
    # One that stopped with cases left has run out of budget, which `backtest_status` shows.
    if problems := [f"{name}: {done.stopped}" for name, done in summaries.items() if done.stopped and not done.left]:
        raise ForecastError("\n".join(problems))
    return recorded(home, forecasters={name: asdict(summary) for name, summary in summaries.items()})


collect_job = dg.define_asset_job(
    "collect_batches", [batch_replies], description="Collects the batches of model calls that have ended."
)


@dg.sensor(
    job=collect_job,
    minimum_interval_seconds=300,
    default_status=_ON,
    description="Asks the providers about open batches, and starts collect_batches once one has ended.",
)
def ended_batches(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    if problem := unreadable_settings(home):
        return dg.SkipReason(problem)
    if has_run(context.instance, job_name=collect_job.name, statuses=ACTIVE):
        return dg.SkipReason("Waiting for the run under way.")
    try:
        return dg.RunRequest() if any_batch_ended(home) else dg.SkipReason("No batch has ended.")
    except ForecastError as error:
        return dg.SkipReason(str(error))
