"""Names the strategies that a preset runs. A name carries its options, so the UI can backfill it like any other."""

from collections.abc import Callable

from forecast_assets.errors import ForecastError
from forecast_assets.questions.case import Case
from forecast_assets.settings import FILE_NAME
from forecast_assets.settings.experiments import ExperimentSettings
from forecast_assets.settings.section import nearest
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.names import spelled
from forecast_assets.strategies.registry import Registry

# The most that a strategy's `samples` allows.
MOST_SAMPLES = 1000
# The snapshot paper does not say how an event's markets relate. With that hint, `event` would differ from `direct` in
# more than its granularity.
_AS_IN_PAPERS = {"show_kind": False}


class Conditions:
    """`example` gives one of the experiment's cases, on which a strategy's calls can be counted."""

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
