"""The Celery application that `forecast worker` starts: Dagster's own task, under a heartbeat."""

import json
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import celery
import dagster as dg
from dagster._serdes import unpack_value
from dagster._utils.interrupts import capture_interrupts
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_execute_job_task

from forecast_assets.defs.workers.protocol import SETTINGS_TAG, WORKER_TAG, Broker, fingerprints
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.utils.modules import modules_in
from forecast_assets.utils.progress import notice

_BEATS_PER_LOSS = 6
_STOP = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE)

settings = Home().settings.workers
broker = Broker(str(settings.broker_url), settings.broker_password_env)


class WatchedRun(celery.Task):
    def __call__(self, execute_job_args_packed: Any) -> None:
        arguments: Any = unpack_value(execute_job_args_packed)
        with dg.DagsterInstance.get() as instance:
            run = instance.get_run_by_id(arguments.run_id)
            # It may have been cancelled, or given up on, while it waited.
            if run is None or run.status != dg.DagsterRunStatus.STARTING:
                return
            with capture_interrupts(), _heartbeat(instance, run.run_id):
                instance.add_run_tags(run.run_id, {WORKER_TAG: f"{self.request.hostname} {run.run_id}"})
                if objection := _objection(run):
                    instance.add_run_tags(run.run_id, {"dagster/max_retries": "0"})
                    instance.report_run_failed(run, f"The worker {self.request.hostname} refuses: {objection}")
                else:
                    self.run(execute_job_args_packed)


def _objection(run: dg.DagsterRun) -> str | None:
    try:
        mine = fingerprints(Home().settings)
    except ForecastError as error:
        return str(error)
    different = [name for name, theirs in json.loads(run.tags[SETTINGS_TAG]).items() if mine.get(name) != theirs]
    if different:
        return f"its {' and '.join(different)} differ from the daemon's. Give both the same forecast.toml and release."
    return None


@contextmanager
def _heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Say that the run is alive, and interrupt it once it is cancelled or has been given to another worker."""
    ended = threading.Event()

    def keep_beating() -> None:
        interrupted = False
        while not ended.wait(settings.lost_after_seconds / _BEATS_PER_LOSS):
            try:
                broker.beat(run_id, settings.lost_after_seconds)
                run = instance.get_run_by_id(run_id)
            except Exception as error:  # Whatever the outage, the run goes on, and so must this.
                notice(f"A heartbeat failed: {type(error).__name__}.")
                continue
            if not interrupted and (run is None or run.status in _STOP):
                interrupted = True
                os.kill(os.getpid(), signal.SIGINT)

    broker.beat(run_id, settings.lost_after_seconds)
    heart = threading.Thread(target=keep_beating, name="run-heartbeat", daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()


app = make_app({"broker": broker.address})
app.conf.update(
    # A busy worker must not hold a run that an idle one could take.
    worker_disable_prefetch=True,
    worker_prefetch_multiplier=1,
    # Each run is a fresh fork, which reads the settings again and returns its memory.
    worker_max_tasks_per_child=1,
    worker_redirect_stdouts=False,
    worker_enable_remote_control=False,
    broker_connection_max_retries=None,
)
create_execute_job_task(app, base=WatchedRun, ignore_result=True)  # type: ignore[arg-type, unused-ignore]
# Imported once here, not in every fork.
modules_in("forecast_assets.defs")
