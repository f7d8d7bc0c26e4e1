"""What Dagster's default launcher does not do by itself: notice runs whose process is gone, and forget old ones."""

import socket
import time
from datetime import datetime
from typing import Any

import dagster as dg
import psutil

ACTIVE = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED", "CANCELING")]
DEAD_TAG = "forecast/dead"
# Set by the command line, which may be on another machine than the daemon.
HOST_TAG = "forecast/host"
_FINISHED = [dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")]
# A sensor's tick has a minute.
_SECONDS_TO_PRUNE = 30
_CLOCK_SLACK_SECONDS = 5


def has_run(instance: dg.DagsterInstance, **matching: Any) -> bool:
    """Whether any run matches. The arguments are those of Dagster's `RunsFilter`."""
    return bool(instance.get_run_records(dg.RunsFilter(**matching), limit=1))


def clear_dead_runs(instance: dg.DagsterInstance) -> list[str]:
    """Fail the runs that a reboot or a kill left looking alive, and free their pool slots. Returns their ids."""
    running = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]))
    dead = [run for run in running if _ran_here(instance, run) and not _is_alive(instance, run)]
    if worker_is_lost := getattr(instance.run_launcher, "worker_is_lost", None):
        # Dagster asks after a worker only once its run has started, and one may die while it loads the code.
        starting = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING]))
        dead += filter(worker_is_lost, starting)
    cleared = []
    for run in dead:
        # It may have ended in good order since it was listed.
        if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
            instance.add_run_tags(run.run_id, {DEAD_TAG: "true"})
            instance.report_run_failed(latest, "The run's process is gone: the machine restarted, or it was killed.")
            instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
            cleared.append(run.run_id)
    return cleared


def prune_run_logs(instance: dg.DagsterInstance, before: datetime) -> int:
    """Delete finished runs older than an instant, as many as there is time for. Returns how many."""
    deadline, pruned = time.monotonic() + _SECONDS_TO_PRUNE, 0
    for run in instance.get_runs(dg.RunsFilter(statuses=_FINISHED, created_before=before), limit=2000, ascending=True):
        if time.monotonic() > deadline:
            break
        instance.compute_log_manager.delete_logs(prefix=[run.run_id])
        instance.delete_run(run.run_id)
        pruned += 1
    return pruned


def _ran_here(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    if HOST_TAG in run.tags:
        return run.tags[HOST_TAG] == socket.gethostname()
    return isinstance(instance.run_launcher, dg.DefaultRunLauncher)


def _is_alive(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    events = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_START, ascending=False, limit=1)
    start = events.records[0].event_log_entry if events.records else None
    if not (start and start.dagster_event and start.dagster_event.pid):
        return True
    try:
        process = psutil.Process(start.dagster_event.pid)
        # After a reboot the number may belong to another process, which is younger than the run.
        return (
            process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= start.timestamp + _CLOCK_SLACK_SECONDS
        )
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
