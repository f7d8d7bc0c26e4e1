"""One experiment, resolved against the settings and the archive into a backtest."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.choosing import require_cases_after_release, select_cases
from forecast_assets.cases.loading import load_cases
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.forecaster import forecaster_named, forecaster_names
from forecast_assets.home import Home
from forecast_assets.papers.experiments import sample
from forecast_assets.papers.experiments.presets import PRESETS, Conditions
from forecast_assets.questions.case import Case
from forecast_assets.settings import FILE_NAME
from forecast_assets.settings.backtest import ExperimentSettings
from forecast_assets.settings.section import nearest
from forecast_assets.store.tables.papers import BY_PAPER, EXPERIMENTS
from forecast_assets.strategies.registry import Registry
from forecast_assets.strategies.trail import CORPUS

ANALYSES = [table.name for tables in BY_PAPER.values() for table in tables]


class Experiment:
    """`asked` holds the command's own choices, which come before the experiment's. Its forecasters are ignored.

    Making one checks the settings and reads nothing. Bring the cases up to date before using it.
    """

    def __init__(
        self, home: Home, name: str, asked: BacktestRequest, models: Sequence[str] = (), strategies: Sequence[str] = ()
    ) -> None:
        declared = home.settings.experiments
        if name not in declared and name not in PRESETS:
            raise ForecastError(f"There is no experiment `{name}`. {nearest(name, {*declared, *PRESETS})}")
        self.home, self.name = home, name
        self.settings = declared.get(name, ExperimentSettings())
        budget_usd = self.settings.budget_usd if asked.budget_usd is None else asked.budget_usd
        self.asked = replace(asked, limit=asked.limit or self.settings.limit, budget_usd=budget_usd)
        self.table = f"[experiments.{name}]"
        self.preset_name = self.settings.preset or (name if name in PRESETS else None)
        self.preset = PRESETS.get(self.preset_name or "")
        self.models = tuple(models or self.settings.models or ())
        self.extra_strategies = (*self.settings.strategies, *strategies)
        self._check_settings()

    @property
    def description(self) -> str:
        return self.settings.description or (self.preset.description if self.preset else "Your own experiment.")

    @property
    def analyses(self) -> list[str]:
        if self.settings.analyses is not None:
            return list(self.settings.analyses)
        return [table.name for table in self.preset.analyses] if self.preset else ANALYSES

    @cached_property
    def pipeline(self) -> str:
        """The pipeline whose snapshots the preset shows, `corpus` for a search's passages, or `none`."""
        if not self.preset or self.preset.context == "never":
            return "none"
        if self.settings.pipeline or self.preset.context == "if named":
            return self.settings.pipeline or "none"
        commonest = next(iter(self._coverage), "none")
        if self._has_recent_documents and not (self._coverage and self._leaves_any(self._with_snapshots(commonest, 1))):
            return CORPUS
        if not self._coverage and self.preset.context == "required":
            raise ForecastError(
                f"The experiment `{self.name}` needs settled cases with snapshots or news, and there are none. "
                "Run `forecast import news` or `forecast import snapshots`, or take some with `forecast snapshot`."
            )
        return commonest

    @cached_property
    def filters(self) -> list[sample.Filter]:
        settings, preset, filters = self.settings, self.preset, list(self._filters_before_context)
        if not preset:
            return filters
        if preset.sample == "with documents":
            filters.append(sample.with_documents(self.home))
        if self.pipeline == CORPUS:
            filters.append(sample.with_recent_documents(self.home.settings.backtest.max_snapshot_age))
        elif self.pipeline != "none":
            strict = self._wants_all_snapshots and not self._snapshots_are_scarce
            filters.append(
                self._with_snapshots(self.pipeline, settings.snapshots if strict else preset.least_snapshots)
            )
        if settings.paper_filters and preset.sample == "each market once":
            filters.append(sample.first_of_each_market(filters))
        return filters

    @cached_property
    def funnel(self) -> list[tuple[int, str]]:
        return sample.counted(self.home, self.filters)

    @cached_property
    def backtest(self) -> Backtest:
        _ = self.funnel  # Refuses an empty sample, and names the filter that emptied it.
        registry = Registry(self.home.settings, self.home.path)
        conditions = Conditions(self.name, self.settings, registry, self.pipeline, lambda: self._example)
        strategies = self.preset.strategies(conditions) if self.preset else []
        conditions.require_known_options()
        request = replace(
            self.asked,
            forecasters=forecaster_names(self.home, self.models, [*strategies, *self.extra_strategies]),
            where=sample.joined(self.filters),
        )
        return Backtest(self.home, request)

    @property
    def time_blind(self) -> str | None:
        """What must be said of a split that ignores time, if the experiment follows one."""
        if self.preset and self.preset.time_blind:
            return self.preset.time_blind
        if blind := [name for name, forecaster in self.backtest.forecasters.items() if forecaster.row()["time_blind"]]:
            return f"{', '.join(blind)} learned from a split that ignores time, and will not be on the leaderboard."
        return None

    @property
    def departure(self) -> str | None:
        """How the archive's snapshots make it differ from the paper."""
        if not self.preset or self.preset.context == "never":
            return None
        if self.preset.context == "if named":
            if self.pipeline != "none":
                return f"The paper shows no context, and this run shows that of `{self.pipeline}`."
            offer = (
                f'As in the paper, no context is shown. To show the news, set pipeline = "corpus" under {self.table}.'
            )
            return offer if "context" not in self.settings.options and self._has_recent_documents else None
        if self.pipeline == CORPUS:
            shown = f"the best {self.settings.snapshots} passages of a search of the corpus"
            why = (
                "Unlike in the paper"
                if self.settings.pipeline
                else "These cases have no snapshots, so unlike in the paper"
            )
            return f"{why}, their context is {shown}."
        if self.pipeline == "none":
            return "No snapshots are shown, so this runs without context, unlike the paper."
        if self._wants_all_snapshots and self._snapshots_are_scarce:
            wanted = self.settings.snapshots
            return (
                f"The paper requires {wanted} snapshots, and most cases here have fewer, so they are shown what they "
                f"have. To insist, set snapshots = {wanted} under {self.table}."
            )
        return None

    def record(self, forecasters: Sequence[str]) -> None:
        request = self.backtest.request
        row = {
            "experiment": self.name,
            "preset": self.preset_name,
            "description": self.description,
            "forecasters": list(forecasters),
            "filter": request.where,
            "event_limit": request.limit,
            "analyses": self.analyses,
            "time_blind": bool(self.time_blind),
        }
        self.home.store.add(EXPERIMENTS, [row])

    @cached_property
    def _filters_before_context(self) -> list[sample.Filter]:
        settings, home, preset = self.settings, self.home, self.preset
        given = {"--where": self.asked.where, f"experiments.{self.name}.where": settings.where}
        filters = [sample.users_filter(home, where, source) for source, where in given.items() if where]
        if not preset:
            return filters
        start = self._latest_start()
        filters += [*sample.only_binary(home), sample.asked_since(start)]
        if settings.paper_filters and preset.sample == "snapshot paper":
            filters += sample.snapshot_papers(start, settings.max_event_markets, self.table)
        if settings.paper_filters and preset.filters_by_traders:
            filters += sample.with_traders(home, settings.min_traders, self.table)
        return filters

    def _with_snapshots(self, pipeline: str, least: int) -> sample.Filter:
        return sample.with_snapshots(pipeline, least, self.home.settings.backtest.max_snapshot_age, self.table)

    def _leaves_any(self, last: sample.Filter) -> bool:
        return sample.leave_any(self.home, [*self._filters_before_context, last])

    @cached_property
    def _has_recent_documents(self) -> bool:
        recent = sample.with_recent_documents(self.home.settings.backtest.max_snapshot_age)
        return bool(self.home.store.value("SELECT 1 FROM corpus_captures LIMIT 1")) and self._leaves_any(recent)

    @cached_property
    def _coverage(self) -> dict[str, float]:
        return sample.coverage(self.home, self.settings.snapshots)

    @property
    def _wants_all_snapshots(self) -> bool:
        return bool(self.preset and self.preset.sample == "snapshot paper" and self.settings.paper_filters)

    @property
    def _snapshots_are_scarce(self) -> bool:
        """The keyless pipeline takes one snapshot a day, so the paper's minimum would leave it next to no case."""
        return "snapshots" not in self.settings.model_fields_set and self._coverage.get(self.pipeline, 0) < 0.5

    def _latest_start(self) -> datetime:
        """The first instant at which every model may be tested. The strategy makes no difference to that."""
        plain = [forecaster_named(self.home, name) for name in forecaster_names(self.home, self.models, ["direct"])]
        for forecaster in plain:
            require_cases_after_release(self.home.store, forecaster)
        return max(forecaster.starts_at for forecaster in plain if forecaster.starts_at)

    @cached_property
    def _example(self) -> Case:
        return load_cases(self.home, select_cases(self.home, sample.joined(self.filters), 1, None))[0]

    def _check_settings(self) -> None:
        key = f"{FILE_NAME}: experiments.{self.name}"
        if self.preset_name and not self.preset:
            raise ForecastError(
                f"{key}.preset: there is no preset `{self.preset_name}`. {nearest(self.preset_name, PRESETS)}"
            )
        if not self.preset and not self.extra_strategies:
            raise ForecastError(f"{key}: give it `strategies`, a `preset`, or both.")
        for view in set(self.settings.analyses or ()) - set(ANALYSES):
            raise ForecastError(f"{key}.analyses: there is no analysis `{view}`. {nearest(view, ANALYSES)}")
