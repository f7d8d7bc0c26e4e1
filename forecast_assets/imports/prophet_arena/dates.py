"""The dates that Prophet Arena's file gives only in passing: in a source's address or text, and in a ticker."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from urllib.parse import unquote

from forecast_assets.leaks.dates import MONTH, spans_in

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _DAY = r"(?P<year>20\d\d)", r"(?P<day>\d\d?)"
# A model wrote the addresses down, at times with typographic hyphens.
_BREAK = r"[-/_.\u2010-\u2015]"
_IN_ADDRESS = tuple(
    re.compile(rf"(?<![0-9a-z]){form}(?![0-9a-z])", re.IGNORECASE)
    for form in (
        rf"{_YEAR}{_BREAK}(?P<month>\d\d?|{MONTH}){_BREAK}{_DAY}",
        rf"{_YEAR}/(?P<month>\d\d|{MONTH})(?=/)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<month>{MONTH}){_BREAK}{_DAY}(?:st|nd|rd|th)?{_BREAK}{_YEAR}",
        rf"{_DAY}{_BREAK}(?P<month>{MONTH}){_BREAK}{_YEAR}",
    )
)
# Other dates in a summary are mostly those of what is yet to happen, as is "will be published on".
_DATELINE = re.compile(
    r"(?<!\bbe )\b(?:published|posted|updated|dated)(?: on)?:? (?:\w+day,? )?(?=(.{1,30}))", re.IGNORECASE | re.DOTALL
)
# A dateline with no year is read as the nearest such day to this long before the row.
_USUAL_AGE = timedelta(days=120)
_IN_TICKER = re.compile(rf"-(\d\d)({'|'.join(_MONTHS).upper()})(\d\d)?")


def is_dated_after(url: str, text: str, day: date) -> bool:
    """Whether a source's address, or a dateline in its title or summary, names a later day."""
    in_text = (
        span.first
        for found in _DATELINE.finditer(re.sub(r"\s+", " ", text))
        for span in spans_in(found[1], day - _USUAL_AGE)
        if span.start == 0 and span.unit == "day"
    )
    return any(dated > day for dated in (*_days_in_address(unquote(url)), *in_text))


def scheduled_from(ticker: str) -> date | None:
    """The day that a ticker such as KXRAIN-25DEC31 names, or the first of its month."""
    with suppress(ValueError):
        if found := _IN_TICKER.search(ticker):
            return date(2000 + int(found[1]), _month(found[2]), int(found[3] or 1))
    return None


def _days_in_address(url: str) -> Iterator[date]:
    for found in (found.groupdict() for form in _IN_ADDRESS for found in form.finditer(url)):
        with suppress(ValueError):
            yield date(int(found["year"]), _month(found["month"]), int(found.get("day", 1)))


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.index(text[:3].lower()) + 1
