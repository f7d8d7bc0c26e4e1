"""The daily backtest: one run that prepares the cases and lists who is due, then one run for each forecaster."""

import json
import time
from datetime import UTC, datetime

import dagster as dg

from forecast_assets.backtesting.backtest import run_unattended
from forecast_assets.backtesting.due import due_fingerprint
from forecast_assets.defs.automation import BATCH_TAG
from forecast_assets.defs.capture import resolve_job
from forecast_assets.defs.cases import PREPARATION
from forecast_assets.defs.days import today
from forecast_assets.defs.forecasts import FORECASTER_PARTITIONS, backtest, forecasters_in_backfill
from forecast_assets.defs.housekeeping import ACTIVE, DEAD_TAG, has_run
from forecast_assets.defs.live import live_complete, live_forecasts
from forecast_assets.defs.records import HomeResource, recorded
from forecast_assets.defs.report import RESULTS_AND_REPORT
from forecast_assets.defs.resources import unreadable_settings
from forecast_assets.defs.steps import BACKFILL_TAG, is_in_process, step
from forecast_assets.forecasters import roster
from forecast_assets.markets.attempts import awaited_today
from forecast_assets.utils.hashing import digest

_ON = dg.DefaultSensorStatus.RUNNING
_ENDED_BADLY = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
# On every run of the daily backtest.
_LOOP = {"forecast/daily_backtest": "true"}


@dg.asset(group_name="backtest", deps=["resolutions", "cases", "audits", "explanations", "live_forecasts"])
@step
def due_forecasts(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """Lists the forecasters of [backtest] that can run now. The sensor due_forecasters then starts `forecasts`."""
    due, waiting = roster.due_forecasters(home)
    for name, reason in waiting.items():
        context.log.warning("%s waits: %s", name, reason)
    if is_in_process(context):
        # A script has called the job, and there may be no daemon to hand the work to.
        summaries = run_unattended(home)
        waiting = {name: summary.stopped for name, summary in summaries.items() if summary.stopped}
        due = []
    elif (backfill := context.run.tags.get(BACKFILL_TAG)) and forecasters_in_backfill(context.instance, backfill):
        # It runs those itself. One that is launched for a day, as "Materialize all" is, has none.
        due = []
    return recorded(context, home, due=due, stopped=waiting)


DUE = PREPARATION | dg.AssetSelection.assets(live_forecasts, live_complete, due_forecasts)
backtest_due = dg.define_asset_job(
    "backtest_due",
    DUE | RESULTS_AND_REPORT,
    description="The daily backtest: updates the cases, then runs [live] and [backtest] under the daily cap.",
)


@dg.sensor(
    job=backtest_due,
    minimum_interval_seconds=30,
    default_status=_ON,
    description="Starts the daily backtest once for all that has settled, changed or become a case since the last one.",
)
def new_settlements(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    instance = context.instance
    if problem := unreadable_settings(home):
        return dg.SkipReason(problem)
    # The cases that arise at midnight and each source's settlements belong in one batch.
    if awaited_today(home, "resolve"):
        return dg.SkipReason("Waiting for today's first `resolve`.")
    if has_run(instance, statuses=ACTIVE, tags=_LOOP) or has_run(instance, statuses=ACTIVE, job_name=resolve_job.name):
        return dg.SkipReason("Waiting for the run under way.")
    if (batch := due_fingerprint(home)) is None:
        return dg.SkipReason("There are no cases yet.")
    chance = digest(
        today(home), home.settings.model_dump(mode="json", include={"backtest", "bots", "models", "strategies"})
    )
    # The first release's cursor is the batch alone.
    last = json.loads(context.cursor if context.cursor and context.cursor.startswith("{") else "{}")
    if batch == last.get("batch"):
        since = datetime.fromtimestamp(last["asked_at"], UTC)
        ended_badly = has_run(instance, statuses=_ENDED_BADLY, tags=_LOOP, created_after=since)
        # What a reboot ended goes on at once. Other unfinished work waits for a new day or new settings.
        killed = ended_badly and has_run(instance, tags=_LOOP | {DEAD_TAG: "true"}, created_after=since)
        if not killed and not (chance != last["chance"] and (ended_badly or roster.loop_is_unfinished(home))):
            return dg.SkipReason("Nothing has settled since the last backtest.")
    # SQLite keeps a run's time to the second.
    context.update_cursor(json.dumps({"batch": batch, "chance": chance, "asked_at": time.time() - 1}))
    # The statistics and the report are left out here, since they follow the forecasters' runs.
    assert context.repository_def
    graph = context.repository_def.asset_graph
    return dg.RunRequest(
        asset_selection=list(DUE.resolve(graph)),
        asset_check_keys=list(DUE.resolve_checks(graph)),
        tags=_LOOP | {BATCH_TAG: batch},
    )


@dg.asset_sensor(
    asset_key=due_forecasts.key,
    job=backtest,
    minimum_interval_seconds=15,
    default_status=_ON,
    description="Starts a run of `forecasts` for each forecaster that due_forecasts lists. All share the daily cap.",
)
def due_forecasters(context: dg.SensorEvaluationContext, event: dg.EventLogEntry) -> dg.SensorResult:
    listed = event.asset_materialization.metadata.get("due") if event.asset_materialization else None
    names = [str(name) for name in listed.value] if listed and isinstance(listed.value, list) else []
    choices = {"forecasters": names, "scope": event.run_id, "unattended": True}
    config = {"ops": {"forecasts": {"config": choices}}}
    return dg.SensorResult(
        run_requests=[dg.RunRequest(partition_key=name, run_config=config, tags=_LOOP) for name in names],
        dynamic_partitions_requests=[FORECASTER_PARTITIONS.build_add_request(names)] if names else [],
    )
