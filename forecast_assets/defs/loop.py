"""The loop that runs by itself: the daily capture, catching up after a gap, and pruning old logs."""

import json
import os
import time
from datetime import timedelta

import dagster as dg

from forecast_assets.defs.capture import daily_job, resolve_job
from forecast_assets.defs.days import today, waiting_for_today
from forecast_assets.defs.housekeeping import ACTIVE, clear_dead_runs, has_run, prune_run_logs
from forecast_assets.defs.resources import HomeResource, unreadable_settings
from forecast_assets.home import Home
from forecast_assets.markets.attempts import complete_today
from forecast_assets.utils.clock import utc_now

_ON = dg.DefaultSensorStatus.RUNNING
_TICK_SECONDS = 30
_HOUR = 3600
_DAY = 24 * _HOUR
_RELAUNCH_SECONDS = 120
# The day, by the home's clock, for which the loop asked for a run.
_DAY_TAG = "forecast/day"
_ONLY_WHAT_IS_MISSING = {"config": {"skip_complete": True}}


@dg.schedule(
    job=daily_job,
    cron_schedule="0 0 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Captures each day as it begins. A late tick asks for the day on which it is evaluated.",
)
def daily_capture(context: dg.ScheduleEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    if reason := waiting_for_today(context.repository_def, home):
        return dg.SkipReason(reason)
    return _capture_request(context.instance, home) or dg.SkipReason("Today needs no further capture.")


@dg.sensor(
    jobs=[daily_job, resolve_job],
    minimum_interval_seconds=_TICK_SECONDS,
    default_status=_ON,
    description="At start-up, on waking, on a new day and hourly: captures and resolves whatever today still lacks.",
)
def catch_up(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    if reason := waiting_for_today(context.repository_def, home):
        return dg.SensorResult(skip_reason=reason)
    instance, last = context.instance, json.loads(context.cursor or "{}")
    dead = clear_dead_runs(instance)
    now = {"launcher": os.getppid(), "tick": time.time(), "looked": home.now().timestamp()}
    woke = now["launcher"] != last.get("launcher") or now["tick"] - last["tick"] > 10 * _TICK_SECONDS
    if not (dead or woke or _time_to_look(instance, last["looked"], now["looked"])):
        return dg.SensorResult(skip_reason="Nothing is due yet.", cursor=json.dumps(last | {"tick": now["tick"]}))
    requests = [_capture_request(instance, home), _resolve_request(instance, home)]
    return dg.SensorResult(run_requests=list(filter(None, requests)), cursor=json.dumps(now))


@dg.sensor(
    minimum_interval_seconds=6 * _HOUR,
    default_status=_ON,
    description="Deletes the logs of runs older than keep_run_logs_days. It starts no run, and touches no record.",
)
def old_run_logs(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SkipReason:
    days = 0 if unreadable_settings(home) else home.settings.capture.keep_run_logs_days
    pruned = prune_run_logs(context.instance, utc_now() - timedelta(days=days)) if days else 0
    return dg.SkipReason(f"Deleted the logs of {pruned} runs.")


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
    if not enabled or has_run(instance, job_name=daily_job.name, statuses=ACTIVE, tags=day):
        return None
    if enabled <= complete_today(home, "capture") and has_run(
        instance, job_name=daily_job.name, statuses=[dg.DagsterRunStatus.SUCCESS], tags=day
    ):
        return None
    config = {"ops": {"open_markets": _ONLY_WHAT_IS_MISSING}}
    return dg.RunRequest(job_name=daily_job.name, partition_key=today(home), run_config=config, tags=day)


def _resolve_request(instance: dg.DagsterInstance, home: Home) -> dg.RunRequest | None:
    if set(home.settings.sources.enabled) <= complete_today(home, "resolve") or has_run(
        instance, job_name=resolve_job.name, statuses=ACTIVE
    ):
        return None
    return dg.RunRequest(job_name=resolve_job.name, run_config={"ops": {"resolutions": _ONLY_WHAT_IS_MISSING}})
