"""A forecaster: a model with a strategy, or a baseline. Its name says who it is, and its version what it does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import orjson

from forecast_assets.clock import start_of
from forecast_assets.errors import ForecastError
from forecast_assets.hashing import digest
from forecast_assets.home import Home
from forecast_assets.llm import presets
from forecast_assets.settings.models import ModelSettings
from forecast_assets.settings.section import nearest
from forecast_assets.strategies.base import Computed, Strategy
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.strategies.registry import strategy_named


@dataclass(frozen=True)
class Forecaster:
    name: str
    strategy: Strategy | Computed
    model: ModelSettings | None = None

    @property
    def model_name(self) -> str:
        return self.name.partition("/")[0]

    @property
    def choices_hash(self) -> str:
        return digest(self.model and presets.identity(self.model), self.strategy.chosen(), length=12)

    @property
    def version(self) -> str:
        return digest(self.choices_hash, self.strategy.built_in(), length=12)

    @property
    def starts_at(self) -> datetime | None:
        """The first instant at which it may be tested."""
        return _start(self.model.cutoff or self.model.released) if self.model else None

    def row(self) -> dict[str, Any]:
        """Its row in `forecasters`."""
        return {
            "forecaster": self.name,
            "version": self.version,
            "model": self.model_name if self.model else None,
            "model_id": (self.model.model or self.model.local) if self.model else None,
            "strategy": self.name.rpartition("/")[2],
            "kind": self.strategy.kind,
            "options": orjson.dumps(self.strategy.chosen(), option=orjson.OPT_SORT_KEYS).decode(),
            "choices_hash": self.choices_hash,
            "released": _start(self.model.released) if self.model else None,
            "starts_at": self.starts_at,
            "verified": True,
            "time_blind": False,
        }


def forecaster_named(home: Home, name: str) -> Forecaster:
    if name in BASELINES:
        return Forecaster(name, BASELINES[name])
    model_name, _, strategy_name = name.partition("/")
    if not strategy_name:
        raise ForecastError(f"`{name}` is neither a baseline nor model/strategy. {nearest(name, BASELINES)}")
    model = presets.resolve(model_name, home.settings.models)
    if presets.searches_the_web(model):
        raise ForecastError(
            f"The model `{model_name}` searches the web, where the outcomes are, so it cannot be a forecaster."
        )
    return Forecaster(name, strategy_named(strategy_name, home.settings, home.path), model)


def forecaster_names(home: Home, models: Sequence[str] = (), strategies: Sequence[str] = ()) -> tuple[str, ...]:
    """The baselines, then each model with each strategy. Where none are named, those of `[backtest]`."""
    settings = home.settings
    if not models:
        usable = (m for m in settings.models if not presets.searches_the_web(presets.resolve(m, settings.models)))
        models = tuple(usable) if settings.backtest.models is None else settings.backtest.models
    if strategies and not models:
        raise ForecastError("A strategy needs a model. Name one with --model, or add one: see `forecast init`.")
    for model in models:
        presets.resolve(model, settings.models)
    pairs = (f"{model}/{strategy}" for model in models for strategy in strategies or settings.backtest.strategies)
    return tuple(dict.fromkeys([*BASELINES, *pairs]))


def _start(day: date | None) -> datetime | None:
    return start_of(day) if day else None
