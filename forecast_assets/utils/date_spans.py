"""The days, months, quarters and years that an English text names."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Literal, NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINALS = ("first", "second", "third", "fourth")
MONTH = (
    r"Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?"
)
_YEAR = r"(?:19|20)\d\d"
DATE = re.compile(
    rf"""\b(?:(?P<iso>{_YEAR}-\d\d-\d\d)
    | (?P<us>\d\d?/\d\d?/{_YEAR})
    | (?:(?:(?P<day_first>\d\d?)(?:st|nd|rd|th)?\ )?(?P<month>{MONTH})\b\.?
          (?:\ (?P<day>\d\d?)(?:st|nd|rd|th)?\b(?![.,-]\d|%))?
        | Q(?P<quarter>[1-4]) | (?P<ordinal>first|second|third|fourth)[ -]quarter
      )(?:,?\ (?:of\ )?(?P<its_year>{_YEAR}))?
    | (?<![$+.,-])(?P<year>{_YEAR})(?:[-/](?P<season>\d\d)\b)?(?![.,]\d)
    )""",
    re.VERBOSE,
)


class Span(NamedTuple):
    first: date
    last: date
    unit: Literal["day", "month", "year"]
    # Where the text names it.
    start: int
    end: int = 0
    has_year: bool = False


def spans_in(text: str, near: date) -> Iterator[Span]:
    """The days, months, quarters and years that a text names. One with no year is the one nearest to `near`."""
    for match in DATE.finditer(text):
        with suppress(ValueError):
            yield _span(match, near)


def _span(match: re.Match[str], near: date) -> Span:
    place = (*match.span(), any(match.group("iso", "us", "year", "its_year")))
    if match["iso"] or match["us"]:
        month, day, year = map(int, match["us"].split("/")) if match["us"] else (0, 0, 0)
        exact = date(year, month, day) if match["us"] else date.fromisoformat(match["iso"])
        return Span(exact, exact, "day", *place)
    if match["year"]:
        year = int(match["year"])
        return Span(date(year, 1, 1), date(year + bool(match["season"]), 12, 31), "year", *place)
    if match["month"]:
        first = last = MONTHS.index(match["month"][:3].lower()) + 1
    else:
        last = 3 * (int(match["quarter"]) if match["quarter"] else _ORDINALS.index(match["ordinal"]) + 1)
        first = last - 2
    years = [int(match["its_year"])] if match["its_year"] else range(near.year - 1, near.year + 2)
    year = min(years, key=lambda year: abs(date(year, last, 15) - near))
    if number := match["day"] or match["day_first"]:
        return Span(date(year, first, int(number)), date(year, first, int(number)), "day", *place)
    return Span(date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1]), "month", *place)
