"""Runs Dagster jobs in this process, on the home's own instance, so that every command and script shows in the UI."""

import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import dagster as dg

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.prediction import Prediction
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.cases.open_cases import OpenCases
from forecast_assets.definitions import definitions
from forecast_assets.defs.forecasts import Unfinished
from forecast_assets.defs.housekeeping import HOST_TAG
from forecast_assets.defs.instance import event_log_held_open, open_instance
from forecast_assets.defs.steps import Error
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.options import Imported, ImportOptions
from forecast_assets.llm.budget import Cap
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.utils.full_disk import explaining_a_full_disk

# Per asset, the metadata of its materialisation, or per op that of its output.
Made = dict[str, dict[str, Any]]


class Runs:
    """`with Runs(home) as runs: runs.job("evaluate")`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.instance = open_instance(home)
        self._definitions = definitions(home)
        self._held = ExitStack()
        # Why each run that stopped short of its work did so.
        self.unfinished: list[str] = []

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
        config: Mapping[str, Mapping[str, Any]] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Made:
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
        except Unfinished as unfinished:
            self.unfinished.append(str(unfinished.description))
            return {unfinished.asset: unfinished.summary}
        except Error as failure:
            raise failure.error from None
        except dg.Failure as failure:
            raise ForecastError(failure.description) from None
        except dg.DagsterError as error:
            if type(error).__name__ != "DagsterAssetCheckFailedError":
                raise
            raise ForecastError(f"{error} Its rows are listed on the asset's Checks page in `forecast ui`.") from None
        made = {
            event.asset_key.to_user_string(): event.step_materialization_data.materialization.metadata
            for event in result.get_asset_materialization_events()
            if event.asset_key
        }
        # A job of ops has no assets, and its steps' outputs carry the metadata.
        outputs = (event for event in result.all_events if event.is_successful_output)
        made = made or {str(event.step_key): event.step_output_data.metadata for event in outputs}
        return {name: {key: value.value for key, value in metadata.items()} for name, metadata in made.items()}

    def require_finished(self) -> None:
        """For a command, once it has printed its results: fail if any of its runs left work undone."""
        if self.unfinished:
            more = f" So are {len(self.unfinished) - 1:,} more." if self.unfinished[1:] else ""
            raise ForecastError(self.unfinished[0] + more)

    def prepare_cases(self, cap: Cap | None = None) -> None:
        """Bring the cases and their audit up to date: under the command's cap, or with none, asking no model."""
        allowed = {"scope": cap.scope, "budget_usd": cap.limit_usd} if cap else {"keyless": True}
        self.job("prepare_cases", config={"audits": allowed, "explanations": allowed})

    def forecasters(self, backtest: Backtest) -> Iterator[tuple[str, RunSummary]]:
        """One run of `forecasts` for each of the backtest's forecasters, with what it did."""
        backtest.check()
        request = backtest.request
        config = {key: value for key, value in vars(request).items() if value is not None}
        config["forecasters"] = list(request.forecasters)
        for name in backtest.forecasters:
            self.instance.add_dynamic_partitions("forecaster", [name])
            done = self.job("backtest", name, {"forecasts": config})["forecasts"]
            yield name, RunSummary(**{field.name: done[field.name] for field in fields(RunSummary)})

    def backtest(
        self, cap: Cap, stages: Iterable[Backtest], ask: Callable[[Backtest], object], last: str | None = "evaluate"
    ) -> Made:
        """A whole backtest: what `forecasts` depends on, `ask` for each stage, then the job `last`, whose result it is.

        `stages` is read only once the cases are up to date.
        """
        self.prepare_cases(cap)
        for stage in stages:
            ask(stage)
        audit = {"passage_audits": {"scope": cap.scope, "budget_usd": cap.limit_usd}}
        if last:
            return self.job(last, config=audit)
        self.job("audit_passages", config=audit)
        return {}

    def predict(self, request: BacktestRequest, chosen: OpenCases) -> tuple[Prediction, dict[str, RunSummary]]:
        """One run of `live_forecasts`: the prediction that it made, and what each forecaster did."""
        config = {name: getattr(request, name) for name in ("retry_failed", "upgrade", "budget_usd", "unattended")} | {
            "forecasters": list(request.forecasters),
            "where": chosen.where or "",
            "limit": chosen.limit or 0,
            "markets": list(chosen.markets),
            "round": str(chosen.due or ""),
            "now": chosen.now,
        }
        made = self.job("predict", config={"live_forecasts": config})["live_forecasts"]
        done = Prediction(self.home, request, chosen, datetime.fromisoformat(made["selected_at"]))
        return done, {name: RunSummary(**summary) for name, summary in made["runs"].items()}

    def import_files(
        self, kind: str, targets: Sequence[str | Path], options: ImportOptions | None = None
    ) -> list[Imported]:
        """One run of `user_files`, with what became of each file."""
        flags = (options or ImportOptions()).model_dump_json()
        config = {"kind": kind, "targets": list(map(str, targets)), "options": flags}
        made = self.job("import_file", config={"user_files": config})["user_files"]
        return [Imported(**file) for file in made["each_file"]]

    def refresh(self, baselines: bool = True, evaluate: bool = True) -> None:
        """Cases, the keyless audit, the baselines, ensembles and statistics, so that no view lags behind an import."""
        store = self.home.store
        self.prepare_cases()
        if baselines and store.value("SELECT count(*) FROM built_cases"):
            list(self.forecasters(Backtest(self.home, BacktestRequest(tuple(BASELINES)))))
        imported = "SELECT DISTINCT forecaster FROM forecasters_history WHERE kind = 'imported'"
        if store.value("SELECT 1 FROM current_forecasters WHERE kind IN ('ensemble', 'adjusted')"):
            for member in store.query(imported)[0].to_pylist():
                Backtest(self.home, BacktestRequest(())).refresh_dependants(member)
        if evaluate:
            self.job("evaluate")
