"""Describes strategies for `forecast strategies`."""

import inspect
from dataclasses import dataclass
from typing import Any

from forecast_assets.errors import ForecastError
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.derived import Derived
from forecast_assets.strategies.names import as_text
from forecast_assets.strategies.options import Options
from forecast_assets.strategies.registry import Registry

_COMMON = {*Options.model_fields}


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    about: str
    calls: str
    # Each option's name, value and meaning.
    options: list[tuple[str, str, str]]
    # The options that were set, or for a bare kind, its own defaults.
    brief: str


def listing(registry: Registry) -> tuple[list[Entry], list[str]]:
    """Every strategy that can be used, and what is wrong with each of the others."""
    entries, problems = [], list(registry.plugins.problems)
    for name in registry.names:
        try:
            entries += describe(registry, name)
        except ForecastError as error:
            problems.append(str(error))
    return entries, list(dict.fromkeys(problems))


def describe(registry: Registry, name: str) -> list[Entry]:
    """One entry, or one for each combination of a sweep."""
    return [_entry(registry, variant) for variant in registry.expand(name)]


def _entry(registry: Registry, name: str) -> Entry:
    kind, table = registry.table(name)
    fields = kind.options_type.model_fields
    values = {key: "(required)" if field.is_required() else field.default for key, field in fields.items()}
    calls = "0" if kind is Derived else "-"
    # A kind with a required option can be listed, but not run under its plain name.
    if table or not any(field.is_required() for field in fields.values()):
        values, calls = dict(registry.options(name)[1]), _calls(registry.strategy(name))
    own = [key for key in fields if key not in _COMMON and values[key] is not None]
    return Entry(
        name=name,
        kind=kind.kind,
        about=(inspect.getdoc(kind) or "").partition("\n")[0],
        calls=calls,
        options=[
            (key, _shown(values[key]), fields[key].description or "")
            for key in sorted(fields, key=_COMMON.__contains__)
        ],
        brief=" ".join(f"{key}={_shown(values[key])}" for key in table or own),
    )


def _calls(strategy: Strategy | Derived) -> str:
    if isinstance(strategy, Derived):
        return "0"
    calls = f"{strategy.calls_per_case:,g}{' per event' if strategy.per_event else ''}"
    return f"{calls} +{strategy.training_calls:,} once to train" if strategy.training_calls else calls


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return "unset" if value is None or value == {} else as_text(value)
