"""Runs Dagster jobs in this process, on the home's own instance, so that every command shows in the UI."""

import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import dagster as dg

from forecast_assets.backtesting.forecasters import forecaster_named, forecaster_names
from forecast_assets.definitions import definitions
from forecast_assets.defs.housekeeping import HOST_TAG
from forecast_assets.defs.instance import dagster_home, open_instance, shipped, worker_home
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap


class Runs:
    """`with Runs(home) as runs: runs.job("evaluate")`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.instance = open_instance(home)
        self._definitions = definitions(home)

    def __enter__(self) -> Self:
        self.instance.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.instance.__exit__(None, None, None)

    def job(
        self,
        name: str,
        partition: str | None = None,
        config: Mapping[str, Mapping[str, Any]] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> dict[str, dict[str, Any]]:
        """Run a job, with `config` per asset, and return each asset's metadata. A failure raises its own error."""
        try:
            result = self._definitions.resolve_job_def(name).execute_in_process(
                instance=self.instance,
                partition_key=partition,
                tags={HOST_TAG: socket.gethostname(), **(tags or {})},
                run_config={
                    "ops": {asset: {"config": dict(values)} for asset, values in (config or {}).items()},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.Failure as failure:
            raise ForecastError(failure.description) from None
        return {
            event.asset_key.to_user_string(): {
                key: value.value for key, value in event.step_materialization_data.materialization.metadata.items()
            }
            for event in result.get_asset_materialization_events()
            if event.asset_key
        }

    def prepare_cases(self, cap: Cap | None = None) -> None:
        """Bring the cases and their audit up to date: under the command's cap, or with none, asking no model."""
        allowed = {"scope": cap.scope, "budget_usd": cap.limit_usd} if cap else {"keyless": True}
        self.job("prepare_cases", config={"audits": allowed, "explanations": allowed})


def prepare_for_ui(home: Home) -> tuple[Path, Path]:
    """Give each configured forecaster its partition, and return DAGSTER_HOME and the workspace file."""
    names = [forecaster_named(home, name).name for name in forecaster_names(home)]
    with open_instance(home) as instance:
        instance.add_dynamic_partitions("forecaster", names)
    return dagster_home(home), shipped("workspace.yaml")


def prepare_for_worker(home: Home) -> Path:
    """Check every server, so that a worker that could only fail takes no run, and return DAGSTER_HOME."""
    open_instance(home).dispose()
    home.ledger.close()
    from forecast_assets.defs.workers.protocol import Broker

    Broker(str(home.settings.workers.broker_url), home.settings.workers.broker_password_env).require()
    return worker_home(home)
