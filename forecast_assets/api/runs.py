"""Runs a Dagster job in this process, on the home's own instance, so that each command is one run in the UI."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

import dagster as dg

from forecast_assets.definitions import definitions
from forecast_assets.defs.cases import spending
from forecast_assets.defs.housekeeping import HOST_TAG
from forecast_assets.defs.instance import event_log_held_open, open_instance
from forecast_assets.defs.resources import Listener, ignore
from forecast_assets.defs.skipping import unchanged_assets
from forecast_assets.defs.steps import Error, Unfinished
from forecast_assets.errors import ForecastError, LeftUndone
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.store.seals import seal
from forecast_assets.utils.disk import explaining_a_full_disk

# Per step, its config.
Config = Mapping[str, Mapping[str, Any]]
# Per asset, the metadata of its materialisation, or per op that of its output.
Made = dict[str, dict[str, Any]]
# For a run that evaluates. A command prints the leaderboard itself, and drawing the UI's plot of it takes a second.
COMMAND_EVALUATION: dict[str, dict[str, Any]] = {"statistics": {"plot": False}}


def run_job(home: Home, name: str, config: Config | None = None, **options: Any) -> Made:
    """One run of a job. The arguments are those of `Runs.job`."""
    with Runs(home) as runs:
        return runs.job(name, config=config, **options)


class Runs:
    """The home's Dagster instance, held open: `with Runs(home) as runs: runs.job("evaluate")`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.instance = open_instance(home)
        self._definitions = definitions(home)
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self._held.enter_context(self.instance)
        self._held.enter_context(event_log_held_open(self.home))
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @explaining_a_full_disk()
    def job(
        self,
        name: str,
        partition: str | None = None,
        config: Config | None = None,
        tags: Mapping[str, str] | None = None,
        *,
        also: dg.AssetSelection | None = None,
        without: dg.AssetSelection | None = None,
        listener: Listener = ignore,
    ) -> Made:
        """Run a job, less the steps whose inputs have not changed, and return each asset's latest metadata.

        `config` is laid over the job's own. `also` and `without` change its assets. A failure raises its own error.
        """
        job: Any = next(job for job in self._definitions.jobs or () if job.name == name)
        steps: dict[str, dict[str, Any]] = {step: dict(values) for step, values in (config or {}).items()}
        unchanged: Mapping[dg.AssetKey, Mapping[str, Any]] = {}
        if not isinstance(job, dg.JobDefinition):
            for step, own in (job.config or {}).get("ops", {}).items():
                steps[step] = own["config"] | steps.get(step, {})
            selection = job.selection if also is None else job.selection | also
            selection = selection if without is None else selection - without
            unchanged = unchanged_assets(self.home, self.instance, self._definitions, selection, steps)
            if unchanged:
                seal(self.home.store)
                # Their checks stay: one that failed last time must stop this run too.
                selection -= dg.AssetSelection.assets(*unchanged).without_checks()
            job = dg.define_asset_job(name, selection, description=job.description, tags=job.tags)
        made = {key.to_user_string(): metadata for key, metadata in unchanged.items()}
        made |= _metadata_of(self._execute(self._resolved(job, listener), partition, steps, tags or {}))
        return {asset: {key: value.value for key, value in metadata.items()} for asset, metadata in made.items()}

    def prepare_cases(self, cap: Cap | None = None) -> None:
        """Bring the cases and their audit up to date: under a cap, or with none, asking no model."""
        self.job("prepare_cases", config=spending(cap))

    def _resolved(self, job: Any, listener: Listener) -> dg.JobDefinition:
        whole = self._definitions
        return dg.Definitions(
            assets=whole.assets,
            asset_checks=whole.asset_checks,
            jobs=[job],
            resources={**(whole.resources or {}), "listener": listener},
            executor=whole.executor,
        ).resolve_job_def(job.name)

    def _execute(
        self, job: dg.JobDefinition, partition: str | None, config: Config, tags: Mapping[str, str]
    ) -> dg.ExecuteInProcessResult:
        try:
            return job.execute_in_process(
                instance=self.instance,
                partition_key=partition,
                tags={HOST_TAG: socket.gethostname(), **tags},
                run_config={
                    "ops": {node.name: {"config": config[node.name]} for node in job.nodes if node.name in config},
                    "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                },
            )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except Unfinished as unfinished:
            raise LeftUndone(str(unfinished.description), unfinished.summary) from None
        except Error as failure:
            raise failure.error from None
        except dg.Failure as failure:
            raise ForecastError(failure.description) from None
        except dg.DagsterError as error:
            if type(error).__name__ != "DagsterAssetCheckFailedError":
                raise
            raise ForecastError(f"{error} Its rows are listed on the asset's Checks page in `forecast ui`.") from None


def _metadata_of(result: dg.ExecuteInProcessResult) -> dict[str, Mapping[str, Any]]:
    made = {
        event.asset_key.to_user_string(): event.step_materialization_data.materialization.metadata
        for event in result.get_asset_materialization_events()
        if event.asset_key
    }
    # A job of ops has no assets, and its steps' outputs carry the metadata.
    outputs = (event for event in result.all_events if event.is_successful_output)
    return made or {str(event.step_key): event.step_output_data.metadata for event in outputs}
