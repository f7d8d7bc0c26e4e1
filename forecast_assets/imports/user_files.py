"""Imports one of a user's files, whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.change import Change
from forecast_assets.imports.columns import LAYOUTS, Matcher
from forecast_assets.imports.forecasts import plan_forecast_set, plan_forecasts
from forecast_assets.imports.options import Imported, ImportOptions
from forecast_assets.imports.questions import plan_questions
from forecast_assets.imports.readers import read_grid
from forecast_assets.imports.readers.json_rows import ForecastSetFound
from forecast_assets.imports.sheet import Sheet
from forecast_assets.imports.snapshots import plan_snapshots
from forecast_assets.utils.unicode import valid_text


def import_file(home: Home, kind: str, path: Path, options: ImportOptions | None = None) -> Imported:
    """`kind` is questions, forecasts or snapshots. Cases are built from the new rows by the asset `cases`."""
    options = options or ImportOptions()
    if home.synthetic:
        raise ForecastError("This home belongs to the sandbox, and real data stays out of it. Set FORECAST_HOME.")
    if not re.fullmatch(r"\w[\w.-]{0,63}", options.source):
        raise ForecastError(f"--source takes letters, digits, dots, dashes and underscores, not {options.source!r}.")
    with importing(home, path) as label:
        return _plan(home, kind, path, options, label).apply(home.store, kind, label, options.dry_run)


@contextmanager
def importing(home: Home, path: Path) -> Iterator[str]:
    """Yields the file's name, and puts it before any error. Imports take turns, since each builds on what is stored."""
    label = valid_text(path.name)
    _ = home.store
    try:
        with FileLock(home.data / ".import.lock"):
            yield label
    except (ForecastError, OSError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else str(error)
        raise ForecastError(f"Nothing was imported from {label}: {cause}") from None


def _plan(home: Home, kind: str, path: Path, options: ImportOptions, label: str) -> Change:
    absent = ("forecaster", "probability") if options.wide else ("forecaster",) if options.forecaster else ()
    matcher = Matcher(LAYOUTS[kind], dict.fromkeys(absent, "") | options.columns, spared=absent)
    try:
        grid = read_grid(path, matcher, options)
    except ForecastSetFound:
        if kind != "forecasts":
            raise
        return plan_forecast_set(home, path, options)
    if kind == "forecasts":
        return plan_forecasts(home, grid, matcher, options)
    plan = plan_questions if kind == "questions" else plan_snapshots
    return plan(home.store, Sheet.matched(grid, matcher, options), label)
