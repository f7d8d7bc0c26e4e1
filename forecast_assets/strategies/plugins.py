"""Loads users' strategies from the files that the settings name, and from installed packages' entry points."""

import sys
import traceback
from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from forecast_assets.errors import ForecastError
from forecast_assets.strategies.base import Strategy
from forecast_assets.strategies.custom import MARK, kind_of
from forecast_assets.strategies.function_code import SOURCE
from forecast_assets.utils.hashing import digest

ENTRY_POINT_GROUP = "forecast_assets.strategies"
# By name, the modules that strategy files have imported from their own folders, with the bytes that each had then.
_helper_modules: dict[str, tuple[Path, bytes]] = {}


class Plugins:
    """A file that cannot be loaded is an error only for a name that is found nowhere else."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.problems: list[str] = []
        self._kinds: dict[str, list[tuple[Path, type[Strategy]]]] = {}
        for path in dict.fromkeys(files):
            try:
                for kind in _kinds_in(path):
                    self._kinds.setdefault(kind.kind, []).append((path, kind))
            except ForecastError as error:
                self.problems.append(str(error))

    def names(self) -> list[str]:
        return [*self._kinds, *installed()]

    def in_files(self, name: str) -> bool:
        return name in self._kinds

    def kind(self, name: str) -> type[Strategy] | None:
        if found := self._kinds.get(name):
            if len({kind for _, kind in found}) > 1:
                raise ForecastError(f"Two strategies are named `{name}`: in {found[0][0]} and in {found[-1][0]}.")
            return found[0][1]
        if point := installed().get(name):
            return _load(point)
        if self.problems:
            raise ForecastError(self.problems[0])
        return None


@cache
def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


@cache
def _load(point: EntryPoint) -> type[Strategy]:
    try:
        return kind_of(point.load())
    except (Exception, SystemExit) as error:
        raise ForecastError(f"Cannot load the strategy `{point.name}` from {point.value}: {error!r}") from None


def _kinds_in(path: Path) -> list[type[Strategy]]:
    try:
        source = decode_source(path.read_bytes())
    except (OSError, ValueError, SyntaxError) as error:
        raise ForecastError(f"Cannot read the strategy file {path}: {error}") from None
    _forget_edited_helpers()
    return run_file(path, source)


def _forget_edited_helpers() -> None:
    """Or a long-lived process would store, under a newly stated version, answers of the code from before the edit."""
    if any(not file.is_file() or file.read_bytes() != content for file, content in _helper_modules.values()):
        for name in _helper_modules:
            sys.modules.pop(name, None)
        _helper_modules.clear()
        run_file.cache_clear()


def _remember_helpers(folder: Path, loaded_before: set[str]) -> None:
    for name in sys.modules.keys() - loaded_before:
        package, file = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or "")
        if package not in loaded_before and (file == folder / f"{package}.py" or file.is_relative_to(folder / package)):
            _helper_modules[name] = file, file.read_bytes()


@cache
def run_file(path: Path, source: str) -> list[type[Strategy]]:
    """Runs a file again only when it or a helper has changed, so that a long-lived process sees an edit."""
    module = ModuleType(f"forecast_strategies_{digest(str(path), source)}")
    vars(module).update({"__file__": str(path), SOURCE: source})
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look their module up.
    # As for a script, the modules beside it can be imported. Last, so that none of them shadows a library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    loaded_before = set(sys.modules)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f", line {lines[-1]}" if lines else ""
        raise ForecastError(f"Cannot load {path}{place}: {type(error).__name__}: {error}") from None
    finally:
        _remember_helpers(path.parent, loaded_before)
    functions = [value for value in vars(module).values() if MARK in getattr(value, "__dict__", ())]
    if not functions:
        raise ForecastError(f"{path} has no function marked with @strategy.")
    return [getattr(function, MARK) for function in functions]
