"""Prints what programs may rely on: Python names, commands, settings and views, each with its parts.

    python scripts/public_surface.py > forecast_assets_tests/homes/surface.json

Run it at each release. A test then keeps later code from dropping any of it.
"""

import importlib
import inspect
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from forecast_assets.cli.app import app
from forecast_assets.home import Home
from forecast_assets.settings import Settings
from forecast_assets.utils.modules import modules_in

PAGE = Path(__file__).parents[1] / "docs" / "python.md"
Entries = Iterator[tuple[str, list[str]]]


def documented() -> list[tuple[str, str]]:
    """The modules and names that docs/python.md declares."""
    rows = re.findall(r"^\| `(forecast_assets[\w.]*)` \|([^|]*)\|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return [(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)]


def python_names() -> Entries:
    for module, name in documented():
        value = getattr(importlib.import_module(module), name)
        has_signature = inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception))
        yield f"python {module}.{name}", list(inspect.signature(value).parameters) if has_signature else []


def commands(command: Any, name: str) -> Entries:
    yield name, sorted(flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def settings(schema: dict[str, Any], models: dict[str, Any], name: str) -> Entries:
    if "$ref" in schema:
        schema = models[schema["$ref"].rpartition("/")[2]]
    if keys := schema.get("properties"):
        yield name, sorted(keys)
        for key, inner in keys.items():
            yield from settings(inner, models, f"{name} {key}")
    for inner in (*schema.get("anyOf", ()), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from settings(inner, models, name)


def views() -> Entries:
    with tempfile.TemporaryDirectory() as folder:
        store = Home(folder).store
        with store.connect() as analyst:
            for view in store.views:
                yield f"view {view}", analyst.sql(f"FROM {view}").columns


def surface() -> dict[str, list[str]]:
    modules_in("forecast_assets.cli.commands")
    schema = Settings.model_json_schema()
    tree = commands(typer.main.get_command(app), "forecast")
    return dict([*python_names(), *tree, *settings(schema, schema["$defs"], "settings"), *views()])


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(parts)}" for key, parts in surface().items()) + "\n}")
