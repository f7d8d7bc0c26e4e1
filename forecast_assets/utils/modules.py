"""Finds a package's modules, so that adding a table, asset or command is adding a file, and optional packages."""

import importlib
import pkgutil
from importlib.util import find_spec
from types import ModuleType

from forecast_assets.errors import ForecastError


def modules_in(package: str) -> list[ModuleType]:
    """Every module directly inside the package, imported, in name order."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return [importlib.import_module(f"{package}.{module.name}") for module in found]


def require_scale(setting: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ForecastError(
            f"{setting} needs the `scale` extra: in a clone, uv sync --extra scale, or pip install '.[scale]'."
        )
