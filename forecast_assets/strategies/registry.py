"""Finds a strategy from its name alone: a kind, a preset, a user's function or a table of the settings."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from forecast_assets.errors import ForecastError
from forecast_assets.settings import FILE_NAME, Settings
from forecast_assets.settings.section import explain, nearest
from forecast_assets.strategies import names
from forecast_assets.strategies.agent import SearchAgent
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.conversation import Arguments, Conversation, YesNo
from forecast_assets.strategies.custom import kind_of
from forecast_assets.strategies.derived import Derived, EnsembleOptions
from forecast_assets.strategies.direct import Direct, Event
from forecast_assets.strategies.evolution import Evolution
from forecast_assets.strategies.options import Adjustments
from forecast_assets.strategies.plugins import Plugins
from forecast_assets.strategies.reflection import Reflection
from forecast_assets.strategies.scratchpad import Scratchpad

Kind = type[Strategy] | type[Derived]
Table = dict[str, Any]

_MODEL_KINDS = (Direct, Event, YesNo, Arguments, Conversation, Scratchpad, Reflection, Evolution, SearchAgent)
KINDS: dict[str, Kind] = {**{kind.kind: kind for kind in _MODEL_KINDS}, "ensemble": Derived}
_LARGEST_SWEEP = 1000


@cache
def presets() -> dict[str, Table]:
    return tomllib.loads((files("forecast_assets.strategies") / "presets.toml").read_text(encoding="utf-8"))


class Registry:
    """Files that the settings name are relative to `folder`."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.tables, self.folder = settings.strategies, folder
        self.plugins = Plugins([folder / file for file in settings.backtest.strategy_files])

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*KINDS, *self.tables, *self.plugins.names(), *presets()]))

    def expand(self, name: str) -> list[str]:
        """A name for each combination of a sweep, or else the name in its canonical spelling."""
        base, given = names.parse(name)
        swept = _swept(name, *self.table(name))
        combinations = [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
        return list(dict.fromkeys(names.spelled(base, given | chosen) for chosen in combinations))

    def strategy(self, name: str) -> Strategy | Derived:
        kind, options = self.options(name)
        if isinstance(options, EnsembleOptions):
            return Derived(options)
        try:
            strategy = kind(options, self.folder)  # type: ignore[arg-type]
        except ForecastError as error:
            raise ForecastError(f"Strategy `{name}`: {error}") from None
        if not options.adjusts:
            return strategy
        adjustments = options.model_dump(include=set(Adjustments.model_fields))
        return Derived(EnsembleOptions(members=(self._unadjusted(name),), **adjustments), "adjusted")

    def options(self, name: str) -> tuple[Kind, Adjustments]:
        kind, table = self.table(name)
        if _swept(name, kind, table):
            raise ForecastError(f"`{name}` is a sweep. Name one of its strategies, such as `{self.expand(name)[0]}`.")
        try:
            return kind, kind.options_type.model_validate(table)
        except ValidationError as error:
            where = f"{FILE_NAME}: " if name in self.tables else ""
            raise ForecastError(where + explain(error, "strategies", name)) from None

    def table(self, name: str) -> tuple[Kind, Table]:
        """The kind and its unchecked options: those that the name inherits, then those in its brackets."""
        base, given = names.parse(name)
        kind, table = self._inherited(base, self.tables, ())
        for key, text in given.items():
            # A swept value keeps its type. Other text is converted by the option's own type.
            listed = table[key] if isinstance(table.get(key), list) else []
            table[key] = next((value for value in listed if names.as_text(value) == text), text)
        return kind, table

    def _inherited(self, name: str, tables: Mapping[str, Table], path: tuple[str, ...]) -> tuple[Kind, Table]:
        if name not in tables:
            if tables is not presets() and name in presets() and not self.plugins.in_files(name):
                return self._inherited(name, presets(), ())
            return self._kind(name, path), {}
        if name in path:
            raise ForecastError(f"{FILE_NAME}: strategies.{name}.kind leads back to `{name}`.")
        table = dict(tables[name])
        parent = table.pop("kind", name)
        if callable(parent):
            return kind_of(parent), table
        if not isinstance(parent, str):
            raise ForecastError(f"{FILE_NAME}: strategies.{name}.kind must be one name, not {parent!r}.")
        # `kind = "direct"` means the kind itself, even where a table of that name sets options.
        bare = parent == name or parent in KINDS or self.plugins.in_files(parent)
        kind, inherited = self._inherited(parent, {} if bare else tables, (*path, name))
        return kind, inherited | table

    def _kind(self, name: str, path: tuple[str, ...]) -> Kind:
        if self.plugins.in_files(name) and (name in KINDS or name in presets()):
            raise ForecastError(f'Your strategy `{name}` has a built-in name. Give it another: @strategy(name="...").')
        if kind := KINDS.get(name) or self.plugins.kind(name):
            return kind
        hint = nearest(name, set(self.names) - set(path))
        if path:
            raise ForecastError(f"{FILE_NAME}: strategies.{path[-1]}.kind: there is no kind `{name}`. {hint}")
        raise ForecastError(f"There is no strategy `{name}`. {hint}")

    def _unadjusted(self, name: str) -> str:
        """The name of the same strategy without calibration or blend, preferring one that may have stored forecasts."""
        base, given = names.parse(name)
        kind, options = self.options(name)
        own = {key: text for key, text in given.items() if key not in Adjustments.model_fields}
        wanted = options.model_dump(exclude=set(Adjustments.model_fields))
        for candidate in (names.spelled(base, own), *KINDS, *self.tables, *presets(), kind.kind):
            with suppress(ForecastError):
                for variant in self.expand(candidate):
                    its_kind, its = self.options(variant)
                    if its_kind is kind and not its.adjusts and wanted.items() <= its.model_dump().items():
                        return variant
        inherited = self.table(base)[1]
        undone = {"calibrate": "none", "market_weight": 0, "min_history": Adjustments().min_history}
        swept = {key for key in undone if isinstance(inherited.get(key), list)}
        needed = swept | (inherited.keys() & {"calibrate", "market_weight"})
        return names.spelled(base, own | {key: undone[key] for key in needed})


def _swept(name: str, kind: Kind, table: Table) -> dict[str, list[Any]]:
    """The options that list several values, where the option itself takes one."""
    fields, size = kind.options_type.model_fields, 1
    swept = {key: v for key, v in table.items() if isinstance(v, list) and key in fields}
    swept = {key: values for key, values in swept.items() if not _takes_a_list(fields[key].annotation)}
    for key, values in swept.items():
        if not values or not all(isinstance(value, str | int | float) for value in values):
            raise ForecastError(f"{FILE_NAME}: strategies.{name}.{key}: a sweep lists one or more plain values.")
        size *= len(values)
    if size > _LARGEST_SWEEP:
        raise ForecastError(f"The sweep `{name}` has {size:,} combinations. The limit is {_LARGEST_SWEEP:,}.")
    return swept


def _takes_a_list(annotation: Any) -> bool:
    return any((get_origin(part) or part) in (list, tuple) for part in (annotation, *get_args(annotation)))
