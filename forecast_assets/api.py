"""`forecast_assets.backtest`: what `forecast backtest` does, from a script or a notebook."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.forecasters import forecaster_names
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.stages import stages
from forecast_assets.runs import Runs
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import explain
from forecast_assets.strategies.custom import kind_of
from forecast_assets.strategies.registry import KINDS, presets
from forecast_assets.utils.progress import notice

Function = Callable[..., Any]


@dataclass(frozen=True)
class BacktestResults:
    """`leaderboard` and `comparisons` cover the whole archive. The rest cover this backtest's forecasters and cases."""

    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    scores: pd.DataFrame
    forecasts: pd.DataFrame
    # Per forecaster, what this call did: answers, failures, calls, cost, and why it stopped, if it did.
    runs: pd.DataFrame

    def __repr__(self) -> str:
        return self.leaderboard[["rank", "forecaster", "n", "failed", "brier", "skill"]].to_string(index=False)


def backtest(
    strategies: str | Function | Iterable[str | Function] | Mapping[str, Function | Mapping[str, Any]] = (),
    models: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = (),
    *,
    experiment: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    budget_usd: float | None = None,
    retry_failed: bool = False,
    upgrade: bool = False,
    batch: bool = False,
    home: str | Path | None = None,
) -> BacktestResults:
    """Forecast what is missing, evaluate, and return the tables. It may be called while an event loop is running.

    `strategies` are names or functions, and `models` are names; unset, they are those of forecast.toml. Either may
    also be a mapping from a name to what its table in that file would hold. `limit` counts events, and `where` is a
    SQL condition on `cases`. `experiment` names a paper's preset or an `[experiments]` table, to which `strategies`
    are added. `batch` uses the Batch API: call again later to collect.
    `home` defaults to FORECAST_HOME, or else the current folder.
    """
    if limit is not None and not (isinstance(limit, int) and limit >= 1):
        raise ForecastError(f"`limit` is a number of events, 1 or more, not {limit!r}.")
    if budget_usd is not None and not (isinstance(budget_usd, int | float) and 0 <= budget_usd < float("inf")):
        raise ForecastError(f"`budget_usd` is a number of dollars, 0 or more, not {budget_usd!r}.")
    strategy_names, tables = _strategy_tables(strategies)
    model_names = [models] if isinstance(models, str) else list(models)
    opened = _home_with(home, tables, models if isinstance(models, Mapping) else {})
    request = BacktestRequest((), where, limit, retry_failed, upgrade, budget_usd, batch=batch)
    planned: Iterable[Backtest]
    if experiment is None:
        request = replace(request, forecasters=forecaster_names(opened, model_names, strategy_names))
        planned = [Backtest(opened, request)]
    else:
        chosen = Experiment(opened, experiment, request, model_names, strategy_names)
        request, planned = chosen.asked, stages(chosen)
    asked: list[Backtest] = []
    runs: list[dict[str, Any]] = []

    def ask(stage: Backtest) -> None:
        asked.append(stage)
        runs.extend({"forecaster": name, **asdict(done)} for name, done in dagster.forecasters(stage))

    try:
        with Runs(opened) as dagster:
            dagster.backtest(request.cap(opened), planned, ask)
    finally:
        opened.ledger.close()
    for run in runs:
        if run["waiting"]:
            notice(f"{run['forecaster']}: {run['waiting']:,} waiting for a batch. Call again later to collect it.")
        if why := run["stopped"] or run["first_failure"]:
            notice(f"{run['forecaster']}: {run['failed']:,} failed, {run['left']:,} left: {why[:300]!r}")
    return _results(asked[0], pd.DataFrame(runs))


def _strategy_tables(given: Any) -> tuple[list[str], dict[str, dict[str, Any]]]:
    if isinstance(given, Mapping):
        return list(given), {name: {"kind": v} if callable(v) else dict(v) for name, v in given.items()}
    names: list[str] = []
    tables: dict[str, dict[str, Any]] = {}
    for item in [given] if isinstance(given, str) or callable(given) else given:
        names.append(name := item if isinstance(item, str) else kind_of(item).kind)
        if isinstance(item, str):
            continue
        if name in KINDS or name in presets() or tables.setdefault(name, {"kind": item})["kind"] is not item:
            raise ForecastError(f'Another strategy is named `{name}`. Give yours a name: @strategy(name="...").')
    return names, tables


def _home_with(path: str | Path | None, strategies: dict[str, Any], models: Mapping[str, Mapping[str, Any]]) -> Home:
    settings = Home(path).settings
    known = dict(settings.models)
    for name, table in models.items():
        try:
            known[name] = ModelSettings.model_validate(dict(table))
        except ValidationError as error:
            raise ForecastError(explain(error, "models", name)) from None
    return Home(path, settings.model_copy(update={"models": known, "strategies": settings.strategies | strategies}))


def _results(planned: Backtest, runs: pd.DataFrame) -> BacktestResults:
    store = planned.home.store

    def own(view: str) -> pd.DataFrame:
        sql = f"""
            SELECT * FROM {view} SEMI JOIN selected USING (case_id)
            WHERE list_contains(?, forecaster) ORDER BY forecaster, case_id
        """
        return store.frame(sql, [runs["forecaster"].tolist()], selected=planned.cases.select(["case_id"]))

    return BacktestResults(
        store.frame("FROM leaderboard"), store.frame("FROM comparisons"), own("scores"), own("forecasts"), runs
    )
