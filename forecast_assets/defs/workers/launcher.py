"""The daemon's side: which runs go to workers, and whether a worker is still alive."""

import json
import socket
from collections.abc import Mapping
from typing import Any, Self

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, WorkerStatus
from dagster._serdes import ConfigurableClassData
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_QUEUE_TAG

from forecast_assets.defs.housekeeping import HOST_TAG
from forecast_assets.defs.workers.protocol import QUEUE, SETTINGS_TAG, WORKER_TAG, Broker, fingerprints
from forecast_assets.home import Home

_RETRIES = 5


class WorkerLauncher(CeleryRunLauncher):
    """Sends forecasters to Celery, and starts every other run beside the daemon.

    So capture never waits for a worker or for Redis, and imports and reports find the daemon's files. Celery reports
    the task of a killed worker as started for ever, so health goes by a heartbeat instead.
    """

    def __init__(
        self, broker_url: str, password_env: str | None = None, inst_data: ConfigurableClassData | None = None
    ) -> None:
        self._broker = Broker(broker_url, password_env)
        self._local = dg.DefaultRunLauncher()
        super().__init__(QUEUE, self._broker.address, inst_data=inst_data)

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"broker_url": str, "password_env": dg.Field(str, is_required=False)}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def register_instance(self, instance: dg.DagsterInstance) -> None:
        super().register_instance(instance)
        self._local.register_instance(instance)

    def launch_run(self, context: LaunchRunContext) -> None:
        run = context.dagster_run
        if not for_a_worker(run):
            self._instance.add_run_tags(run.run_id, {HOST_TAG: socket.gethostname()})
            self._local.launch_run(context)
            return
        settings = json.dumps(fingerprints(Home().settings))
        # A re-execution inherits its parent's host, where this run will have no process.
        tags = {"dagster/max_retries": str(_RETRIES), SETTINGS_TAG: settings, HOST_TAG: "(a worker)"}
        self._instance.add_run_tags(run.run_id, tags)
        super().launch_run(context)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished:
            return False
        if SETTINGS_TAG not in run.tags:
            return self._local.terminate(run_id)
        # The worker sees this at its next heartbeat, and stores what it has before it stops.
        self._instance.report_run_canceling(run)
        if not self._broker.is_beating(run_id):
            self._instance.report_run_canceled(run)
        return True

    @property
    def supports_resume_run(self) -> bool:
        return False

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        # A retry inherits the tags of the run before it, so the worker's tag names the run too.
        worker, _, run_id = run.tags.get(WORKER_TAG, "").rpartition(" ")
        if run_id != run.run_id or self._broker.is_beating(run.run_id):
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.FAILED, f"The worker {worker} has gone silent.")

    def worker_is_lost(self, run: dg.DagsterRun) -> bool:
        return self.check_run_worker_health(run).status is WorkerStatus.FAILED

    def get_run_worker_debug_info(self, run: dg.DagsterRun, include_container_logs: bool | None = True) -> str | None:
        return "Is a `forecast worker` running, with a free slot?" if SETTINGS_TAG in run.tags else None

    def join(self, timeout: int = 30) -> None:
        self._local.join(timeout)


def for_a_worker(run: dg.DagsterRun) -> bool:
    """A forecaster's run, or any run whose tags name a Celery queue."""
    pools = run.run_op_concurrency.all_pools if run.run_op_concurrency else None
    return "forecasts" in (pools or ()) or DAGSTER_CELERY_QUEUE_TAG in run.tags
