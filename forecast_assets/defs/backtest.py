"""Backtests: `forecasts` asks one forecaster, and `due_forecasts` a whole list or an experiment in one step."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import dagster as dg
from pydantic import Field

from forecast_assets.backtesting import daily_loop
from forecast_assets.backtesting.asking import Asked, ask
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.defs.cases import ANSWER_TABLES, PREPARATION, SPENDING_STEPS
from forecast_assets.defs.evaluation import EVALUATION
from forecast_assets.defs.links import explorer_link
from forecast_assets.defs.resources import HomeResource, ListenerResource, unreadable_settings
from forecast_assets.defs.skipping import skip_if_unchanged
from forecast_assets.defs.steps import (
    Unfinished,
    columns_of,
    first_attempt,
    made_in_this_run,
    recorded,
    started_by_automation,
    step,
)
from forecast_assets.errors import ForecastError
from forecast_assets.explorer.addresses import FORECASTER
from forecast_assets.forecasters import roster
from forecast_assets.forecasters.computed import refresh_dependants
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.store.tables.forecasters import BACKTEST_STATUS
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets.strategies.custom import Custom
from forecast_assets.utils.redaction import redacted

if TYPE_CHECKING:
    from forecast_assets.papers.experiments.experiment import Experiment

FORECASTER_PARTITIONS = dg.DynamicPartitionsDefinition(name="forecaster")


class AskingChoices(dg.Config):
    """What a backtest and a prediction both take."""

    # The Launchpad hides a field whose default is None.
    where: str | None = Field("", description="A SQL condition on `cases`, such as source = 'kalshi'.")
    limit: int | None = Field(0, ge=0, description="Take only this many whole events. 0 sets no limit.")
    retry_failed: bool = Field(False, description="Draw a new sample for each failed case.")
    upgrade: bool = Field(False, description="Run a forecaster whose prompt this release has changed.")
    budget_usd: float | None = Field(None, ge=0, description="The cap. Unset, [backtest] budget_usd.")
    unattended: bool = Field(False, description="Spend under [backtest] daily_budget_usd, as the daily loop does.")

    @classmethod
    def of(cls, arguments: Mapping[str, Any] | None = None, **more: Any) -> Self:
        """From those of a function's arguments that have the name of a choice, and are not None."""
        given = {**(arguments or {}), **more}
        return cls(**{name: given[name] for name in cls.model_fields if given.get(name) is not None})


class Choices(AskingChoices):
    split: str | None = Field("", description="dev for the events to tune on, or test. Opening the test is recorded.")
    label: str | None = Field("", description="A note on this version, such as what was changed.")
    rerun: bool = Field(False, description="Ask again about every case, as after a change that no version shows.")
    pending: bool = Field(False, description="Also ask unsettled cases that have a later price, for an early read.")
    batch: bool = Field(False, description="Use the Batch API, at half price. The sensor ended_batches collects it.")
    forecasters: list[str] = Field([], description="All who share the cases and the cap. Unset, the backfill's.")
    scope: str | None = Field(None, description="Runs with one scope share the cap. Unset, the backfill's id.")

    def request(self) -> BacktestRequest:
        chosen: dict[str, Any] = {name: getattr(self, name) for name in Choices.model_fields} | {
            "forecasters": tuple(self.forecasters),
            "where": (self.where or "").strip() or None,
            "limit": self.limit or None,
            "split": (self.split or "").strip() or None,
        }
        return BacktestRequest(**{name: value for name, value in chosen.items() if value is not None})


class BacktestChoices(Choices):
    """Left as it is, this does what the daily loop does, under daily_budget_usd."""

    models: list[str] = Field([], description="Unset, those of [backtest].")
    strategies: list[str] = Field([], description="Unset, those of [backtest]. An experiment adds these to its own.")
    bots: list[str] = Field([], description="Unset, those of [backtest].")
    forecasters: list[str] = Field([], description="Full names, in place of models, strategies and bots.")
    experiment: str | None = Field(None, description="A paper's preset, or an [experiments] table of forecast.toml.")
    scope: str | None = Field(None, description="Runs with one scope share the cap. Unset, this run's id.")
    unattended: bool = Field(True, description="Spend under [backtest] daily_budget_usd, and not under budget_usd.")
    hand_over: bool = Field(False, description="Only list who is due, for the sensor due_forecasters to run.")
    after_import: bool = Field(False, description="Ask only `forecasters`, and refresh the ensembles of imports.")
    unless_any_stored: bool = Field(False, description="Ask nobody if the archive has forecasts, as from a pack.")

    @property
    def is_daily_loop(self) -> bool:
        named = self.models or self.strategies or self.bots or self.forecasters or self.experiment is not None
        return self.hand_over or (self.unattended and not named and not self.after_import)

    def backtest(self, home: Home) -> Backtest:
        names = tuple(self.forecasters) or forecaster_names(home, self.models, self.strategies, self.bots)
        return Backtest(home, replace(self.request(), forecasters=names))

    def chosen_experiment(self, home: Home) -> "Experiment | None":
        if self.experiment is None:
            return None
        from forecast_assets.papers.experiments.experiment import Experiment

        if self.bots:
            raise ForecastError("An experiment varies a model's conditions, so it takes no --bot. Run that on its own.")
        return Experiment(home, self.experiment, self.request(), self.models, self.strategies)


# A failed step materialises nothing, so it reports here, and the answers that it did store are still evaluated.
backtest_status = dg.AssetSpec(
    BACKTEST_STATUS.name,
    deps=["forecasts"],
    group_name="backtest",
    description="Which forecasters stopped early and why, and which cases each trial keeps to. `forecasts` writes it.",
    metadata=columns_of(BACKTEST_STATUS),
    kinds={"parquet"},
)


@dg.asset(
    group_name="backtest",
    partitions_def=FORECASTER_PARTITIONS,
    deps=["cases", "audits", "explanations", "resolutions"],
    pool="forecasts",
    metadata=columns_of(FORECASTS, FORECASTERS, CALLS),
    kinds={"parquet"},
)
@step
def forecasts(context: dg.AssetExecutionContext, config: Choices, home: HomeResource) -> dg.MaterializeResult:
    """Asks one forecaster about the settled cases that it has not answered yet. Each partition is a forecaster."""
    asked = _ask(context, Backtest(home, _request_for_partition(context, config, home)), context.partition_key)
    if asked.unfinished:
        raise Unfinished(asked.unfinished, asdict(asked.summary))
    return recorded(home, **_against_previous(asked), **_about(asked))


def _versions_and_choices(home: Home, config: BacktestChoices) -> object:
    asks_again = config.rerun or config.retry_failed
    if asks_again or config.is_daily_loop or config.experiment is not None or config.after_import:
        return None
    # A version covers a strategy's or a bot's own files. The cap cannot matter where nothing is left to ask.
    planned = config.backtest(home)
    forecasters = planned.forecasters.values()
    # An edit under a stated version is no work, but the user must be warned of it.
    code = [each.strategy.code.used_hash for each in forecasters if isinstance(each.strategy, Custom)]
    return [each.row() for each in forecasters], code, replace(planned.request, scope="", budget_usd=None)


def _nothing_is_left(about: Mapping[str, Any]) -> bool:
    # A call that got no reply counts as failed, and the next run makes it again.
    undone = any(run["failed"] or run["left"] or run["stopped"] for run in about["runs"].values())
    return bool(about["runs"]) and not undone and not about["context left to judge"]


@dg.asset(group_name="backtest", deps=["resolutions", "cases", "audits", "explanations", "live_forecasts"])
@step
@skip_if_unchanged(writes=ANSWER_TABLES, depends_on=_versions_and_choices, finished=_nothing_is_left)
def due_forecasts(
    context: dg.AssetExecutionContext, config: BacktestChoices, home: HomeResource, listener: ListenerResource
) -> dg.MaterializeResult:
    """Asks the forecasters of [backtest], or those named, in turn. With `hand_over`, each gets a run of its own."""
    due, waiting = daily_loop.due_forecasters(home) if config.is_daily_loop else ([], {})
    for name, reason in waiting.items():
        context.log.warning("%s waits: %s", name, reason)
    if config.hand_over:
        return recorded(home, due=due, stopped=waiting, runs={})
    done = list(_ask_each(context, config, home, due, listener))
    if config.after_import:
        _refresh_ensembles_of_imports(home)
    stages = {asked.backtest.request: asked.backtest for asked in done}.values()
    return recorded(
        home,
        **{"context left to judge": any(stage.judging.has_work(stage.cases) for stage in stages)},
        runs={asked.name: asdict(asked.summary) for asked in done},
        stopped=waiting | {asked.name: asked.summary.stopped for asked in done if asked.summary.stopped},
        unfinished=[asked.unfinished for asked in done if asked.unfinished],
    )


# Last, since a run in a command's own process ends at the first step that fails.
@dg.asset(group_name="backtest", deps=[due_forecasts], op_tags={"dagster/priority": -1})
@step
def backtest_complete(context: dg.AssetExecutionContext, home: HomeResource) -> None:
    """Fails the run if due_forecasts left a forecaster unfinished, after its answers are stored and evaluated."""
    if unfinished := (made_in_this_run(context, due_forecasts.key) or {}).get("unfinished"):
        more = f" So are {len(unfinished) - 1:,} more." if unfinished[1:] else ""
        raise Unfinished(unfinished[0] + more, {"unfinished": unfinished})


@dg.sensor(
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Keeps a partition of `forecasts` for each forecaster that forecast.toml can make. It starts no run.",
)
def configured_forecasters(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    if problem := unreadable_settings(home):
        return dg.SensorResult(skip_reason=problem)
    known = context.instance.get_dynamic_partitions("forecaster")
    new, gone = [name for name in roster.offered(home) if name not in known], list(roster.problems_with(home, known))
    added = [FORECASTER_PARTITIONS.build_add_request(new)] if new else []
    deleted = [FORECASTER_PARTITIONS.build_delete_request(gone)] if gone else []
    return dg.SensorResult(dynamic_partitions_requests=[*added, *deleted])


backtest = dg.define_asset_job(
    "backtest", [forecasts], description="Runs one forecaster on the settled cases that it has not answered yet."
)
trial = dg.define_asset_job(
    "trial",
    [forecasts],
    config={"ops": {"forecasts": {"config": {"limit": daily_loop.TRIAL_EVENTS}}}},
    description=f"Tries a forecaster on {daily_loop.TRIAL_EVENTS} events. Click Materialize, select its partition, and "
    "click Launch 1 run. For other events, click the arrow beside Materialize and Open launchpad, choose the partition "
    "first, and then edit `limit` or `where`. Unless [backtest] lists it, later runs keep to those events.",
)
ASKING = dg.AssetSelection.assets(due_forecasts, backtest_complete)
backtest_and_evaluate = dg.define_asset_job(
    "backtest_and_evaluate",
    PREPARATION | ASKING | EVALUATION,
    config={"ops": {name: {"config": {"unattended": False}} for name in (*SPENDING_STEPS, "due_forecasts")}},
    description="What `forecast backtest` runs: the cases, each forecaster in turn under budget_usd, and the results.",
)


def _ask_each(
    context: dg.AssetExecutionContext, config: BacktestChoices, home: Home, due: list[str], listener: ListenerResource
) -> Iterator[Asked]:
    unattended = config.unattended or started_by_automation(context)
    capped = config.model_copy(update={"scope": config.scope or first_attempt(context), "unattended": unattended})
    requests = (
        [replace(capped.request(), forecasters=tuple(due))]
        if config.is_daily_loop
        else _requests(capped, home, listener)
    )
    for request in requests:
        context.instance.add_dynamic_partitions("forecaster", request.forecasters)
        for name in request.forecasters:
            # Planned anew, since the forecasters before it may have changed its cases or what it learns from.
            planned = Backtest(home, request)
            try:
                asked = _ask(context, planned, name)
            except ForecastError as error:
                # Nobody is watching the daily loop, so a forecaster that cannot go on stops alone.
                if not config.is_daily_loop:
                    raise
                asked = Asked(planned, name, RunSummary(stopped=str(error)))
            if not asked.unfinished:
                context.log_event(dg.AssetMaterialization(forecasts.key, partition=name, metadata=_about(asked)))
            listener(asked)
            yield asked


def _requests(config: BacktestChoices, home: Home, listener: ListenerResource) -> Iterator[BacktestRequest]:
    """The backtests to run, in order. One that cannot be run as asked is refused before it spends anything."""
    if config.after_import and not (config.forecasters and home.store.value("SELECT 1 FROM built_cases LIMIT 1")):
        return
    if config.unless_any_stored and home.store.current_forecasters():
        return
    for stage in _stages(config, home, listener):
        stage.check()
        yield stage.request


def _stages(config: BacktestChoices, home: Home, listener: ListenerResource) -> Iterator[Backtest]:
    if not (experiment := config.chosen_experiment(home)):
        yield config.backtest(home)
        return
    from forecast_assets.papers.experiments.stages import stages

    first = next(later := stages(experiment))
    listener(experiment)
    yield first
    yield from later


def _refresh_ensembles_of_imports(home: Home) -> None:
    if any(row["kind"] in ("ensemble", "adjusted") for row in home.store.current_forecasters().values()):
        for row in home.store.rows("SELECT DISTINCT forecaster FROM forecasters_history WHERE kind = 'imported'"):
            refresh_dependants(home, row["forecaster"])


def _ask(context: dg.AssetExecutionContext, planned: Backtest, name: str) -> Asked:
    def report_stop(reason: str) -> None:
        about = redacted({"forecaster": name, "stopped": reason})
        context.log_event(dg.AssetMaterialization(backtest_status.key, metadata=about))

    try:
        asked = ask(planned, name)
    except ForecastError as error:
        report_stop(str(error))
        raise
    if asked.unfinished:
        report_stop(asked.summary.stopped)
    return asked


def _about(asked: Asked) -> dict[str, Any]:
    request = asked.backtest.request
    selection = {"where": request.where, "limit": request.limit, "split": request.split}
    idle = {"nothing to do": asked.nothing_to_ask} if asked.nothing_to_ask else {}
    return redacted(idle | asdict(asked.summary) | {"selection": selection}) | explorer_link(
        FORECASTER, name=asked.name
    )


def _against_previous(asked: Asked) -> dict[str, str]:
    from forecast_assets.evaluation.compare import edits
    from forecast_assets.report.pairs import edit_in_words

    planned = asked.backtest
    names = planned.worth_comparing({asked.name: asked.summary})
    found = edits(planned.home, names, planned.cases, planned.request.split) if names else []
    return {"against previous": " ".join(edit_in_words(planned.home, found[0]))} if found else {}


def _request_for_partition(context: dg.AssetExecutionContext, config: Choices, home: Home) -> BacktestRequest:
    """The runs of one backfill are one backtest: they share their cases and one cap."""
    name, backfill_id = context.partition_key, context.run.tags.get("dagster/backfill")
    peers = config.forecasters or (_forecasters_in_backfill(context.instance, backfill_id) if backfill_id else [])
    request = replace(
        config.request(),
        # A peer that cannot be made fails its own run, and no other.
        forecasters=tuple(dict.fromkeys([*roster.runnable(home, peers), name])),
        scope=config.scope or backfill_id or first_attempt(context),
        rerun=config.rerun and first_attempt(context) == context.run.run_id,
        unattended=config.unattended or started_by_automation(context),
    )
    if config.scope or request.where or request.limit or request.split:
        return request
    kept = daily_loop.reuse_last_selection(home, name, request, among_many=bool(backfill_id))
    if kept is not request:
        context.log.info(
            f"{name} is not listed under [backtest], so this is a trial. For all cases, set where: 'true'."
        )
    return kept


def _forecasters_in_backfill(instance: dg.DagsterInstance, backfill_id: str) -> list[str]:
    backfill = instance.get_backfill(backfill_id)
    if backfill and backfill.asset_backfill_data:
        chosen = backfill.asset_backfill_data.target_subset.partitions_subsets_by_asset_key.get(forecasts.key)
        return sorted(chosen.get_partition_keys()) if chosen else []
    return list(backfill.partition_names or ()) if backfill else []
