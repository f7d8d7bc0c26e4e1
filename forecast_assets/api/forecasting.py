"""`backtest` and `predict`: what those commands do, from a script or a notebook."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from forecast_assets.api.runs import Runs
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.prediction import predicting
from forecast_assets.cases.open_cases import open_cases
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.against_previous import Edit, edit_in_words, edits
from forecast_assets.evaluation.filtered import results_of_run
from forecast_assets.evaluation.results import Results
from forecast_assets.exports.live_answers import FIELDS, answers_of
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.imports.asked_question import Question
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.stages import stages
from forecast_assets.settings.bots import BotSettings
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import explain
from forecast_assets.strategies.custom import kind_of
from forecast_assets.strategies.registry import KINDS, presets
from forecast_assets.utils.phrases import abridged
from forecast_assets.utils.progress import notice

Function = Callable[..., Any]


@dataclass(frozen=True)
class BacktestResults:
    """`leaderboard` and `comparisons` cover the whole archive. The rest cover this backtest's forecasters and cases.

    With `split`, those two also cover only this backtest, and are not stored.
    """

    leaderboard: pd.DataFrame
    comparisons: pd.DataFrame
    scores: pd.DataFrame
    forecasts: pd.DataFrame
    # Per forecaster, what this call did: answers, failures, calls, cost, and why it stopped, if it did.
    runs: pd.DataFrame
    # Each forecaster that was edited, as `a`, against its previous version on the same cases.
    against_previous: pd.DataFrame
    # What the command would say first: how the edits did, and what holds for a side of the split.
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        table = self.leaderboard[["rank", "forecaster", "n", "failed", "brier", "skill"]].to_string(index=False)
        return "\n".join([*self.notes, table])


def backtest(
    strategies: str | Function | Iterable[str | Function] | Mapping[str, Function | Mapping[str, Any]] = (),
    models: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = (),
    *,
    bots: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = (),
    experiment: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    split: str | None = None,
    label: str | None = None,
    budget_usd: float | None = None,
    retry_failed: bool = False,
    rerun: bool = False,
    upgrade: bool = False,
    batch: bool = False,
    home: str | Path | None = None,
) -> BacktestResults:
    """Forecast what is missing, evaluate, and return the tables. It may be called while an event loop is running.

    `strategies` are names or functions, and `models` and `bots` are names; unset, they are those of forecast.toml.
    Each may also be a mapping from a name to what its table in that file would hold. `limit` counts events, and `where`
    is a SQL condition on `cases`. `experiment` names a paper's preset or an `[experiments]` table, to which
    `strategies` are added. `batch` uses the Batch API: call again later to collect. `rerun` asks every case again.
    `split` is dev or test, and `label` is a note on the versions that are run.
    `home` defaults to FORECAST_HOME, or else the current folder.
    """
    _require_limits(limit, budget_usd)
    strategy_names, tables = _strategy_tables(strategies)
    model_names, bot_names = _names(models), _names(bots)
    if bot_names and experiment is not None:
        raise ForecastError("An experiment varies a model's conditions, so it takes no bot. Run the bot on its own.")
    opened = _home_with(home, tables, models, bots)
    request = BacktestRequest(
        (), where, limit, retry_failed, upgrade, budget_usd, batch=batch, split=split, label=label, rerun=rerun
    )
    planned: Iterable[Backtest]
    if experiment is None:
        request = replace(request, forecasters=forecaster_names(opened, model_names, strategy_names, bot_names))
        planned = [Backtest(opened, request)]
    else:
        chosen = Experiment(opened, experiment, request, model_names, strategy_names)
        request, planned = chosen.asked, stages(chosen)
    asked: list[Backtest] = []
    runs: list[dict[str, Any]] = []
    edited: list[Edit] = []

    def ask(stage: Backtest) -> None:
        asked.append(stage)
        summaries = dict(dagster.forecasters(stage))
        runs.extend({"forecaster": name, **asdict(done)} for name, done in summaries.items())
        edited.extend(edits(opened, stage.worth_comparing(summaries), stage.cases, split))

    try:
        with Runs(opened) as dagster:
            dagster.backtest(request.cap(opened), planned, ask, None if split else "evaluate")
    finally:
        opened.ledger.close()
    _report_trouble(runs)
    return _results(asked[0], pd.DataFrame(runs), edited)


def predict(
    strategies: str | Function | Iterable[str | Function] | Mapping[str, Function | Mapping[str, Any]] = (),
    models: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = (),
    *,
    bots: str | Iterable[str] | Mapping[str, Mapping[str, Any]] = (),
    forecasters: str | Iterable[str] = (),
    question: str | Question | None = None,
    where: str | None = None,
    limit: int | None = None,
    markets: str | Iterable[str] = (),
    now: bool = False,
    budget_usd: float | None = None,
    retry_failed: bool = False,
    upgrade: bool = False,
    home: str | Path | None = None,
) -> pd.DataFrame:
    """Forecast the open cases, or one `question`, and return a row per case and forecaster. The answers are final.

    The arguments are those of `backtest`. `forecasters` are full names, and where nobody is named, those of [live]
    answer. `markets` keeps to those ids. `now` asks imported questions as of now, if their own as_of is old.
    """
    _require_limits(limit, budget_usd)
    strategy_names, tables = _strategy_tables(strategies)
    opened = _home_with(home, tables, models, bots)
    try:
        names = predicting(opened, _names(models), strategy_names, _names(bots), _names(forecasters))
        asked = Question(question) if isinstance(question, str) else question
        chosen = open_cases(opened, asked, where, limit, _names(markets), now=now)
        request = BacktestRequest(names, retry_failed=retry_failed, upgrade=upgrade, budget_usd=budget_usd)
        with Runs(opened) as dagster:
            done, summaries = dagster.predict(request, chosen)
    finally:
        opened.ledger.close()
    _report_trouble([{"forecaster": name, **asdict(summary)} for name, summary in summaries.items()])
    return pd.DataFrame(answers_of(done), columns=FIELDS)


def _require_limits(limit: int | None, budget_usd: float | None) -> None:
    if limit is not None and not (isinstance(limit, int) and limit >= 1):
        raise ForecastError(f"`limit` is a number of events, 1 or more, not {limit!r}.")
    if budget_usd is not None and not (isinstance(budget_usd, int | float) and 0 <= budget_usd < float("inf")):
        raise ForecastError(f"`budget_usd` is a number of dollars, 0 or more, not {budget_usd!r}.")


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _report_trouble(runs: list[dict[str, Any]]) -> None:
    for run in runs:
        if run["waiting"]:
            notice(f"{run['forecaster']}: {run['waiting']:,} waiting for a batch. Call again later to collect it.")
        if why := run["stopped"] or run["first_failure"]:
            notice(f"{run['forecaster']}: {run['failed']:,} failed, {run['left']:,} left: {abridged(why, 300)!r}")
        for line in run["why_skipped"].splitlines():
            notice(f"{run['forecaster']}: {line}")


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


def _home_with(path: str | Path | None, strategies: dict[str, Any], models: Any, bots: Any = ()) -> Home:
    """The home, with these tables added to its settings. `models` and `bots` add some only if they are mappings."""
    settings = Home(path).settings
    tables: dict[str, Any] = {"strategies": settings.strategies | strategies}
    for heading, section, given in (("models", ModelSettings, models), ("bots", BotSettings, bots)):
        tables[heading] = dict(getattr(settings, heading))
        for name, table in given.items() if isinstance(given, Mapping) else ():
            try:
                tables[heading][name] = section.model_validate(dict(table))
            except ValidationError as error:
                raise ForecastError(explain(error, heading, name)) from None
    return Home(path, settings.model_copy(update=tables))


def _results(planned: Backtest, runs: pd.DataFrame, edited: list[Edit]) -> BacktestResults:
    home, store, request = planned.home, planned.home.store, planned.request

    def own(view: str) -> pd.DataFrame:
        sql = f"""
            SELECT * FROM {view} SEMI JOIN selected USING (case_id)
            WHERE list_contains(?, forecaster) ORDER BY forecaster, case_id
        """
        return store.frame(sql, [runs["forecaster"].tolist()], selected=planned.cases.select(["case_id"]))

    results, notes = Results(home), [text for edit in edited for text in edit_in_words(home, edit)]
    if request.split:
        results = results_of_run(home, runs["forecaster"].tolist(), planned.cases, request.where, request.split)
        notes += [results.sample.label + " ".join(results.sample.notes())] if results.sample else []
    tables = results.frame("leaderboard"), results.frame("comparisons"), own("scores"), own("forecasts"), runs
    pairs = pd.DataFrame([edit.pair for edit in edited if edit.pair]).drop(columns="other_kind", errors="ignore")
    return BacktestResults(*tables, pairs, tuple(notes))
