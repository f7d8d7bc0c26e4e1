"""The papers' experiments: what each runs, on which cases, and which views answer it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from forecast_assets.errors import ForecastError
from forecast_assets.papers.analyses.sweeps import PAPER_VALUES
from forecast_assets.questions.case import Case
from forecast_assets.settings import FILE_NAME
from forecast_assets.settings.backtest import ExperimentSettings
from forecast_assets.settings.section import nearest
from forecast_assets.store.schema import Result
from forecast_assets.store.tables import papers as tables
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.names import spelled
from forecast_assets.strategies.registry import Registry

# The most that a strategy's `samples` allows.
MOST_SAMPLES = 1000
# The snapshot paper does not say how an event's markets relate. With that hint, `event` would differ from `direct` in
# more than its granularity.
_AS_IN_PAPERS = {"show_kind": False}


class Conditions:
    """Names the strategies that a preset runs. A name carries its options, so the UI can backfill it like any other.

    `example` gives one of the experiment's cases, on which a strategy's calls can be counted.
    """

    def __init__(
        self, name: str, settings: ExperimentSettings, registry: Registry, pipeline: str, example: Callable[[], Case]
    ) -> None:
        self.name, self.settings, self.registry = name, settings, registry
        self.pipeline, self.example = pipeline, example
        self._known_options: set[str] = set()

    def named(self, base: str, **fixed: object) -> str:
        """The strategy with the user's options and the preset's, leaving out those that it has anyway."""
        own = self.registry.options(base)[1].model_dump()
        self._known_options |= own.keys()
        wanted = {key: value for key, value in (_AS_IN_PAPERS | self.settings.options).items() if key in own} | fixed
        return spelled(base, {key: value for key, value in wanted.items() if value != own[key]})

    def with_context(self, base: str, snapshots: int | None = None, **fixed: object) -> str:
        if self.pipeline == "none":
            return self.named(base, context="none", **fixed)
        return self.named(base, context=self.pipeline, snapshots=snapshots or self.settings.snapshots, **fixed)

    def with_any_context(self, base: str, **fixed: object) -> str:
        """For a paper that shows none. Without a pipeline, the strategy keeps whatever `options` give it."""
        return self.named(base, **fixed) if self.pipeline == "none" else self.with_context(base, None, **fixed)

    def option(self, strategy: str, name: str) -> object:
        return getattr(self.registry.options(strategy)[1], name)

    def calls(self, strategy: str) -> float:
        found = self.registry.strategy(strategy)
        return found.expected([self.example()]).calls if isinstance(found, Strategy) else 0

    def require_known_options(self) -> None:
        """Refuse an option that none of the strategies named so far has, since it would silently do nothing."""
        for key in self.settings.options.keys() - self._known_options:
            hint = nearest(key, self._known_options) if self._known_options else "`options` needs a `preset`."
            raise ForecastError(f"{FILE_NAME}: experiments.{self.name}.options: no strategy of it has `{key}`. {hint}")


@dataclass(frozen=True)
class ExperimentPreset:
    """`time_blind` is what a run must say about a split that ignores time."""

    description: str
    strategies: Callable[[Conditions], list[str]]
    analyses: tuple[Result, ...]
    sample: Literal["snapshot paper", "each market once", "with documents"]
    context: Literal["required", "if any", "if named", "never"]
    time_blind: str | None = None
    tests_every_prompt: bool = False
    least_snapshots: int = 1
    filters_by_traders: bool = False


def _granularity_and_context(conditions: Conditions) -> list[str]:
    kinds = ("event", "direct")
    strategies = [*map(conditions.with_context, kinds), *(conditions.named(kind, context="none") for kind in kinds)]
    if conditions.settings.price_in_prompt:
        strategies.append(conditions.with_context("event", show_price=True))
        strategies.append(conditions.named("event", context="none", show_price=True))
    return strategies


def _one_or_several_snapshots(conditions: Conditions) -> list[str]:
    if conditions.pipeline == "none" or conditions.settings.snapshots == 1:
        raise ForecastError(f"The experiment `{conditions.name}` needs `snapshots` of 2 or more, and a `pipeline`.")
    return [conditions.with_context("event"), conditions.with_context("event", snapshots=1)]


def _with_and_without_context(conditions: Conditions) -> list[str]:
    return [conditions.with_context("event"), conditions.named("event", context="none")]


def _methods(conditions: Conditions) -> list[str]:
    named = conditions.with_any_context
    settings, talk = conditions.settings, named("conversation")
    strategies = [named("yes-no"), named("arguments"), talk]
    if settings.extended_rounds:
        strategies.append(named("conversation", rounds=settings.extended_rounds))
    if settings.control:
        # The control samples `arguments`, since sampling `yes-no` would read the same log-probabilities every time.
        samples = conditions.calls(talk) / max(conditions.calls(named("arguments", samples=1)), 1)
        strategies.append(named("arguments", samples=min(max(round(samples), 2), MOST_SAMPLES)))
    return strategies


def _sweeps(conditions: Conditions) -> list[str]:
    named = conditions.with_any_context
    talk = named("conversation")
    strategies = [talk]
    for option, values in conditions.settings.sweeps.items():
        own = conditions.option(talk, option)
        strategies += [
            named("conversation", **{option: value})
            for value in values
            if value != (PAPER_VALUES[option] if own is None else own)
        ]
    return strategies


def _learners(conditions: Conditions) -> list[str]:
    cases = conditions.settings.training_cases
    return [
        conditions.with_context("reflection-time-blind", batch_size=size, max_updates=math.ceil(cases / size))
        for size in conditions.settings.batch_sizes
    ]


def _search(conditions: Conditions) -> list[str]:
    fixed = conditions.named("direct", context="corpus", snapshots=conditions.settings.snapshots)
    return [conditions.named("direct", context="none"), fixed, conditions.named("agent", context="none")]


PRESETS = {
    "snapshots": ExperimentPreset(
        "Is it better to ask about a whole event or one market at a time, and what do context and the price add?",
        _granularity_and_context,
        (tables.SNAPSHOT_MODEL, tables.GRANULARITY_CONTRASTS, tables.CONTEXT_ENSEMBLE, tables.PRICE_IN_PROMPT),
        sample="snapshot paper",
        context="required",
    ),
    "context-ensemble": ExperimentPreset(
        "Do several snapshots in one prompt beat one?",
        _one_or_several_snapshots,
        (tables.CONTEXT_ENSEMBLE, tables.ENSEMBLE_DOMAINS),
        sample="snapshot paper",
        context="required",
        least_snapshots=2,
    ),
    "staleness": ExperimentPreset(
        "Does a model get worse as its training data ages, and does context make up for it?",
        _with_and_without_context,
        (tables.STALENESS_TREND, tables.STALENESS_POINTS, tables.STALENESS_CONTRASTS, tables.CONTEXT_ENSEMBLE),
        sample="snapshot paper",
        context="if any",
    ),
    "conversation": ExperimentPreset(
        "Do agents that talk forecast better, or are they only less overconfident?",
        _methods,
        tuple(table for table in tables.BY_PAPER["conversation"] if table is not tables.SWEEPS),
        sample="each market once",
        context="if named",
        filters_by_traders=True,
        time_blind="Rows marked time-blind follow the paper's 80/20 split, which fits the shrinkage on outcomes from "
        "the test cases' future. They are not on the leaderboard. The walk-forward rows beside them use only the past.",
    ),
    "conversation-sweeps": ExperimentPreset(
        "What do the number of agents, the temperature and the number of arguments do to a conversation?",
        _sweeps,
        (tables.SWEEPS, tables.DIALOGUE_SCORES),
        sample="each market once",
        context="if named",
        filters_by_traders=True,
    ),
    "self-reflection": ExperimentPreset(
        "Does a model that rewrites its own prompt after seeing outcomes forecast better?",
        _learners,
        tables.BY_PAPER["reflection"],
        sample="each market once",
        context="if any",
        time_blind="This follows the thesis's split, which ignores time: a prompt may have learned from outcomes "
        "later than the cases that test it. None of these forecasters is on the leaderboard. For one that walks "
        "forward, run --strategy reflection.",
        tests_every_prompt=True,
    ),
    "search": ExperimentPreset(
        "Does a model forecast better with the best passages, or by searching for itself, and what does each cost?",
        _search,
        (tables.SEARCH_EFFECTS,),
        sample="with documents",
        context="never",
    ),
}
