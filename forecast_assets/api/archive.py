"""The archive for analysts, in a notebook or a script."""

from pathlib import Path

import duckdb

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.start_dates import results_are_outdated


def connect(home: str | Path | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view of the archive, in UTC.

    `home` defaults to FORECAST_HOME, or else the current folder. The connection lives in memory and reads the record
    files directly: it holds no lock, sees new records at once, and its own tables vanish with it.
    """
    found = Home(home)
    if not found.settings.storage.records_url and not (found.data / "records").is_dir():
        raise ForecastError(
            f"{found.path} holds no archive. Give the folder that has data/ in it, or set FORECAST_HOME."
        )
    if results_are_outdated(found.store):
        from forecast_assets.api.runs import Runs

        with Runs(found) as runs:
            runs.job("evaluate")
    return found.store.connect()
