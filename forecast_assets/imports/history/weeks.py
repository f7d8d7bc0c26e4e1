"""The fixed days on which the past is asked about."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING

from forecast_assets.errors import ForecastError

if TYPE_CHECKING:
    from forecast_assets.store.store import Store

# A Monday from before any of the exchanges had opened.
FIRST_DAY = date(2020, 1, 6)
EVENTS_PER_WEEK = 200
WEEK = timedelta(days=7)


def asking_days(since: date, until: date) -> list[date]:
    """The Mondays from `since` to `until`, both included. A week's cases are asked as of 00:00 UTC on its Monday."""
    first = since + timedelta(days=-since.weekday() % 7)
    return [first + number * WEEK for number in range((until - first) // WEEK + 1)]


def days_to_rebuild(today: date, since: date, until: date | None = None) -> list[date]:
    """The asking days in that span, up to yesterday. There must be one."""
    if since < FIRST_DAY:
        raise ForecastError(f"History is rebuilt from {FIRST_DAY} on, so --since cannot be {since}.")
    if until and until < since:
        raise ForecastError(f"--until {until} is before --since {since}.")
    last = min(until or today, today - timedelta(days=1))
    if not (days := asking_days(since, last)):
        raise ForecastError(
            f"History is asked about on Mondays up to yesterday, and there is none from {since} to {last}. "
            f"The last was {last - timedelta(days=last.weekday())}."
        )
    return days


def unfinished_days(store: "Store", source: str, days: Sequence[date], events_per_week: int) -> list[date]:
    """Those that are not yet complete with that many events."""
    sql = "SELECT as_of::DATE FROM history_attempts WHERE source = ? AND complete AND events_per_week >= ?"
    return sorted(set(days).difference(store.query(sql, [source, events_per_week])[0].to_pylist()))
