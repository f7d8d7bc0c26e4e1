"""The fixed days on which the past is asked about."""

from datetime import date, timedelta

EVENTS_PER_WEEK = 200
WEEK = timedelta(days=7)


def asking_days(since: date, until: date) -> list[date]:
    """The Mondays from `since` to `until`, both included. A week's cases are asked as of 00:00 UTC on its Monday."""
    first = since + timedelta(days=-since.weekday() % 7)
    return [first + number * WEEK for number in range((until - first) // WEEK + 1)]
