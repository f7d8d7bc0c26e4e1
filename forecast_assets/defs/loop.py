"""The loop that runs by itself: the daily schedule, catching up, backtests after settlements, and failure alerts."""

import json
import os
import time
from datetime import timedelta

import dagster as dg

from forecast_assets.backtesting.due import due_fingerprint
from forecast_assets.defs.capture import daily_job, resolve_job
from forecast_assets.defs.days import today
from forecast_assets.defs.forecasts import backtest_due, due_forecasts
from forecast_assets.defs.housekeeping import ACTIVE, DEAD_TAG, clear_dead_runs, prune_run_logs
from forecast_assets.defs.records import HomeResource
from forecast_assets.home import Home
from forecast_assets.markets.alerts import report_failure
from forecast_assets.markets.attempts import awaited_today, complete_today
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.hashing import digest

_ON = dg.DefaultSensorStatus.RUNNING
_TICK_SECONDS = 30
_HOUR = 3600
_DAY = 24 * _HOUR
_RELAUNCH_SECONDS = 120
# The day, by the home's clock, for which the loop asked for a run.
_DAY_TAG = "forecast/day"
_BATCH_TAG = "forecast/batch"
_ALERT_TAG = "forecast/alert"
_ONLY_WHAT_IS_MISSING = {"config": {"skip_complete": True}}


@dg.schedule(
    job=daily_job, cron_schedule="0 0 * * *", execution_timezone="UTC", default_status=dg.DefaultScheduleStatus.RUNNING
)
def daily_capture(context: dg.ScheduleEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    """Captures each day as it begins. A tick that was missed asks for the day on which it is finally evaluated."""
    return _capture_request(context.instance, home) or dg.SkipReason("Today needs no further capture.")


@dg.sensor(jobs=[daily_job, resolve_job], minimum_interval_seconds=_TICK_SECONDS, default_status=_ON)
def catch_up(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """At start-up, on waking, on a new day and hourly: captures and resolves whatever today still lacks."""
    instance, last = context.instance, json.loads(context.cursor or "{}")
    dead = clear_dead_runs(instance)
    now = {"launcher": os.getppid(), "tick": time.time(), "looked": home.now().timestamp()}
    woke = now["launcher"] != last.get("launcher") or now["tick"] - last["tick"] > 10 * _TICK_SECONDS
    if not (dead or woke or _time_to_look(instance, last["looked"], now["looked"])):
        return dg.SensorResult(skip_reason="Nothing is due yet.", cursor=json.dumps(last | {"tick": now["tick"]}))
    requests = [_capture_request(instance, home), _resolve_request(instance, home)]
    return dg.SensorResult(run_requests=list(filter(None, requests)), cursor=json.dumps(now))


@dg.sensor(job=backtest_due, minimum_interval_seconds=_TICK_SECONDS, default_status=_ON)
def new_settlements(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    """Starts one backtest for all that has settled, changed or become a case since the last one."""
    instance = context.instance
    # The cases that arise at midnight and each source's settlements belong in one batch.
    if awaited_today(home, "resolve"):
        return dg.SkipReason("Waiting for today's first `resolve`.")
    if _runs(instance, backtest_due.name, ACTIVE) or _runs(instance, resolve_job.name, ACTIVE):
        return dg.SkipReason("Waiting for the run under way.")
    batch = due_fingerprint(home)
    if batch is None:
        return dg.SkipReason("There are no cases yet.")
    if batch == context.cursor and not _worth_resuming(instance, batch, home):
        return dg.SkipReason("Nothing has settled since the last backtest.")
    context.update_cursor(batch)
    return dg.RunRequest(tags={_BATCH_TAG: batch, _DAY_TAG: today(home)})


@dg.sensor(minimum_interval_seconds=6 * _HOUR, default_status=_ON)
def old_run_logs(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SkipReason:
    """Deletes the logs of runs older than keep_run_logs_days. It starts no run, and touches no record."""
    days = home.settings.capture.keep_run_logs_days
    pruned = prune_run_logs(context.instance, utc_now() - timedelta(days=days)) if days else 0
    return dg.SkipReason(f"Deleted the logs of {pruned} runs.")


@dg.run_failure_sensor(monitor_all_code_locations=True, default_status=_ON)
def failure_alert(context: dg.RunFailureSensorContext, home: HomeResource) -> None:
    """Posts a failed run to the webhook. An hourly retry that fails in the same way is posted once a day."""
    run = context.dagster_run
    errors = [event.step_failure_data.error for event in context.get_step_failure_events()]
    causes = [(error.cause or error).message.strip() for error in errors if error]
    error = "\n".join(causes) or context.failure_event.message or "No reason was recorded."
    alert = {_ALERT_TAG: digest(today(home), run.job_name, error)}
    if not context.instance.get_runs_count(dg.RunsFilter(tags=alert)) and report_failure(
        home, run.job_name, run.run_id, error
    ):
        context.instance.add_run_tags(run.run_id, alert)


def _time_to_look(instance: dg.DagsterInstance, looked: float, now: float) -> bool:
    # The schedule has each day's first minute.
    if now % _DAY < 2 * _TICK_SECONDS:
        return False
    # A run that a busy machine could not even launch has asked nothing of any exchange, so it need not wait an hour.
    latest = (instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=1) for job in (daily_job, resolve_job))
    unlaunched = any(run.dagster_run.is_failure and not run.start_time for runs in latest for run in runs)
    return now // _HOUR != looked // _HOUR or (unlaunched and now - looked > _RELAUNCH_SECONDS)


def _capture_request(instance: dg.DagsterInstance, home: Home) -> dg.RunRequest | None:
    day, enabled = {_DAY_TAG: today(home)}, set(home.settings.sources.enabled)
    # Only today's run counts: yesterday's slow snapshots must not hold up today's prices.
    if not enabled or _runs(instance, daily_job.name, ACTIVE, day):
        return None
    if enabled <= complete_today(home, "capture") and _runs(
        instance, daily_job.name, [dg.DagsterRunStatus.SUCCESS], day
    ):
        return None
    config = {"ops": {"open_markets": _ONLY_WHAT_IS_MISSING}}
    return dg.RunRequest(job_name=daily_job.name, partition_key=today(home), run_config=config, tags=day)


def _resolve_request(instance: dg.DagsterInstance, home: Home) -> dg.RunRequest | None:
    if set(home.settings.sources.enabled) <= complete_today(home, "resolve") or _runs(
        instance, resolve_job.name, ACTIVE
    ):
        return None
    return dg.RunRequest(job_name=resolve_job.name, run_config={"ops": {"resolutions": _ONLY_WHAT_IS_MISSING}})


def _worth_resuming(instance: dg.DagsterInstance, batch: str, home: Home) -> bool:
    """A run that a reboot ended goes on at once. One that failed, or ran out of budget, goes on the next day."""
    runs = _runs(instance, backtest_due.name, tags={_BATCH_TAG: batch})
    if not runs:
        return False
    if DEAD_TAG in (last := runs[0]).tags:
        return True
    if last.tags[_DAY_TAG] == today(home):
        return False
    event = instance.get_latest_materialization_event(due_forecasts.key)
    made = event.asset_materialization.metadata if event and event.asset_materialization else {}
    return not last.is_success or any(made[name].value for name in ("left", "stopped") if name in made)


def _runs(
    instance: dg.DagsterInstance,
    job: str,
    statuses: list[dg.DagsterRunStatus] | None = None,
    tags: dict[str, str] | None = None,
) -> list[dg.DagsterRun]:
    """The newest matching run, if there is one."""
    return list(instance.get_runs(dg.RunsFilter(job_name=job, statuses=statuses, tags=tags), limit=1))
