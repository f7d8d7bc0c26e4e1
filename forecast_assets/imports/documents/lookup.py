"""A search that a person asks for, with its time as they typed it."""

from datetime import date, datetime

from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.dates import moment
from forecast_assets.questions.case import Hit, SearchError
from forecast_assets.utils.clock import as_utc, start_of, zoneless
from forecast_assets.utils.phrases import counted


def instant(given: str | date) -> datetime:
    """A day means its start, as it does for a question's `as_of`."""
    try:
        found = moment(given) if isinstance(given, str) else given
    except ValueError as error:
        cause = str(error).replace("Add --dates day-first or --dates month-first", "Write it as 2026-03-31")
        raise ForecastError(f"The time {str(given)[:60]!r} {cause}.") from None
    if not isinstance(found, date):
        raise ForecastError("Give a time, such as 2026-03-31 or 2026-03-31T14:00:00Z.")
    return as_utc(found) if isinstance(found, datetime) else start_of(found)


def day_of(given: str | date | None) -> str | None:
    return None if given is None else instant(given).date().isoformat()


def search_documents(home: Home, query: str, as_of: datetime, limit: int) -> list[Hit]:
    try:
        return corpus_at(home, as_of).search(query, limit)
    except SearchError as error:
        raise ForecastError(str(error)) from None


def why_nothing(home: Home, as_of: datetime) -> str:
    sql = "SELECT min(captured_at) AS first, count(*) FILTER (captured_at <= ?) AS seen FROM corpus"
    first, seen = home.store.rows(sql, [zoneless(as_of)])[0].values()
    if first is None:
        return "There are no documents yet. Add some with `forecast import documents` or `forecast import wikipedia`."
    if not seen:
        return f"No document had been captured by then. The first is from {first:%Y-%m-%d %H:%M} UTC."
    return f"No match among the {counted(seen, 'document')} captured by {as_of:%Y-%m-%d %H:%M} UTC."
