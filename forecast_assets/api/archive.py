"""Opening a home, and the archive for analysts: its views, its documents and its caches."""

from collections.abc import Iterable
from dataclasses import fields
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.migrations import migrate, results_are_outdated
from forecast_assets.utils.clock import as_utc, start_of, zoneless
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    import pandas as pd

    from forecast_assets.questions.case import Hit
    from forecast_assets.store.seals import Verification

# What every function takes as `home`. None is FORECAST_HOME, or else the current folder.
Folder = Home | str | Path | None


def open_home(home: Folder = None) -> Home:
    """The home, with its views repaired if it has moved, and brought up to date if an earlier release wrote it."""
    migrate(opened := home if isinstance(home, Home) else Home(home))
    return opened


def listed(given: str | Iterable[str]) -> list[str]:
    """An argument that takes one name or several."""
    return [given] if isinstance(given, str) else list(given)


def connect(home: Folder = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view of the archive, in UTC.

    `home` defaults to FORECAST_HOME, or else the current folder. The connection lives in memory and reads the record
    files directly: it holds no lock, sees new records at once, and its own tables vanish with it.
    """
    found = home if isinstance(home, Home) else Home(home)
    if not found.settings.storage.records_url and not (found.data / "records").is_dir():
        raise ForecastError(
            f"{found.path} holds no archive. Give the folder that has data/ in it, or set FORECAST_HOME."
        )
    return with_current_results(found).store.connect()


def with_current_results(home: Home) -> Home:
    """For whatever hands out stored results without evaluating: the home, evaluated if those no longer hold."""
    if results_are_outdated(home.store):
        from forecast_assets.api.runs import COMMAND_EVALUATION, run_job

        notice("The results are from before a corrected date or an upgrade, so they are computed again.")
        run_job(home, "evaluate", COMMAND_EVALUATION)
    return home


def compact(*, home: Folder = None) -> dict[str, Any]:
    """Merge small record files for speed, and repair both caches. No result changes."""
    from forecast_assets.api.runs import run_job

    return run_job(open_home(home), "compact")["merged_copies"]


def verify_archive(home: Home, head: str | None) -> "tuple[Verification, int | None, list[str]]":
    """The seals' check, the number of cached replies that were found whole, and every problem with either."""
    from forecast_assets.store.seals import verify

    found, replies = verify(home.store, head), None
    problems = list(map(str, found.problems))
    if home.settings.storage.ledger_url or (home.data / "ledger.sqlite").exists():
        try:
            replies = home.ledger.check()
        except ForecastError as error:
            problems.append(" ".join(str(error).split()).removesuffix("."))
    return found, replies, problems


def search(query: str, as_of: str | date, *, limit: int = 10, home: Folder = None) -> "pd.DataFrame":
    """What a forecaster would have found at `as_of`, best first. A time with no zone is UTC, and a day is its start."""
    import pandas as pd

    from forecast_assets.questions.case import Hit

    hits = search_documents(open_home(home), query, instant(as_of), limit)
    return pd.DataFrame(hits, columns=[field.name for field in fields(Hit)])


def search_documents(home: Home, query: str, as_of: datetime, limit: int) -> "list[Hit]":
    from forecast_assets.context.corpus.search import corpus_at
    from forecast_assets.questions.case import SearchError

    try:
        return corpus_at(home, as_of).search(query, limit)
    except SearchError as error:
        raise ForecastError(str(error)) from None


def instant(given: str | date) -> datetime:
    """A day means its start, as it does for a question's `as_of`."""
    from forecast_assets.imports.dates import moment

    try:
        found = moment(given) if isinstance(given, str) else given
    except ValueError as error:
        cause = str(error).replace("Add --dates day-first or --dates month-first", "Write it as 2026-03-31")
        raise ForecastError(f"The time {str(given)[:60]!r} {cause}.") from None
    if not isinstance(found, date):
        raise ForecastError("Give a time, such as 2026-03-31 or 2026-03-31T14:00:00Z.")
    return as_utc(found) if isinstance(found, datetime) else start_of(found)


def why_no_hits(home: Home, as_of: datetime) -> str:
    sql = "SELECT min(captured_at) AS first, count(*) FILTER (captured_at <= ?) AS seen FROM corpus"
    first, seen = home.store.rows(sql, [zoneless(as_of)])[0].values()
    if first is None:
        return "There are no documents yet. Add some with `forecast import documents` or `forecast import wikipedia`."
    if not seen:
        return f"No document had been captured by then. The first is from {first:%Y-%m-%d %H:%M} UTC."
    return f"No match among the {counted(seen, 'document')} captured by {as_of:%Y-%m-%d %H:%M} UTC."
