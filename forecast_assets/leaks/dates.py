"""When a question is about, and whether a passage is about another time."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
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
_DEADLINE = re.compile(r"\b(?:by|before|until|through|and)(?: the)?(?: end of)? $", re.IGNORECASE)
_OPENING = re.compile(r"\b(?:after|starting(?: on)?|since|from|between) $", re.IGNORECASE)
_WEEKDAY = re.compile(rf"\b(?:{'|'.join(_WEEKDAYS)})\b")
_YESTERDAY = re.compile(r"\b(?:yesterday|last night)\b", re.IGNORECASE)
_LAST_MONTH = re.compile(r"\blast month\b", re.IGNORECASE)
_LAST_WEEK = re.compile(r"\blast week", re.IGNORECASE)
_DAY = timedelta(days=1)
# How long before a question with no opening date an occurrence may lie and still count for it.
_RECENT = timedelta(days=45)


class Span(NamedTuple):
    first: date
    last: date
    unit: Literal["day", "month", "year"]
    start: int


@dataclass(frozen=True)
class Timing:
    """`on`: a fixed day. `in`: a month or quarter. `by`: any time up to `last`, which may be unknown."""

    kind: Literal["on", "in", "by"]
    first: date
    last: date | None
    today: date

    @classmethod
    def of(cls, texts: list[str], today: date, opened: date | None, closes: date | None) -> "Timing":
        """From the first of the texts that names a day or month."""
        since, year = min(opened or today - _RECENT, today), None
        for text in texts:
            for span in spans_in(text, closes or today):
                if span.unit == "year":
                    year = year or span
                elif _DEADLINE.search(text, max(span.start - 24, 0), span.start):
                    return cls("by", since, span.last, today)
                elif not _opens_window(text, span):
                    return cls("on" if span.unit == "day" else "in", span.first, span.last, today)
        return cls("by", since, closes or (year.last if year else None), today)

    @property
    def begun(self) -> bool:
        return self.today >= self.first

    def named_in(self, text: str) -> bool:
        """Whether the text names the question's own day or period."""
        unit = "month" if self.kind == "in" else "day"
        return any(span.unit == unit and self._overlaps(span) for span in self._spans(text))

    def contradicted_by(self, text: str) -> bool:
        """Whether the text places what it reports at another time."""
        spans = self._spans(text)
        # "July's rate, published on 1 August" is about July.
        periods = [span for span in spans if span.unit == "month"] if self.kind == "in" else []
        if telling := periods or [span for span in spans if span.unit != "year"]:
            published = (self.kind == "in" and span.unit == "day" and span.first >= self.first for span in telling)
            if not any(map(self._overlaps, telling)) and not any(published):
                return True
        years = [span for span in spans if span.unit == "year"]
        if years and all(span.last < self.first for span in years):
            return True
        if self.kind != "on" or telling or not self.begun:
            return False
        if _LAST_WEEK.search(text) and self.today - self.first < 2 * _DAY:
            return True
        weekdays = _WEEKDAY.findall(text)
        other_day = bool(weekdays) and _WEEKDAYS[self.first.weekday()] not in weekdays
        return other_day or (self.today == self.first and bool(_YESTERDAY.search(text)))

    def _spans(self, text: str) -> list[Span]:
        # A report looks back: in October, its "January" is the last one.
        spans = list(spans_in(text, date.fromordinal(max(self.today.toordinal() - 120, 1))))
        if (said := _LAST_MONTH.search(text)) and (last := self.today.toordinal() - self.today.day) > 0:
            end = date.fromordinal(last)
            spans.append(Span(end.replace(day=1), end, "month", said.start()))
        return spans

    def _overlaps(self, span: Span) -> bool:
        if self.kind == "by" or self.last is None:
            return span.last >= self.first
        # An evening's result is often dated the next day.
        return span.last >= self.first and (span.first - self.last).days <= (span.unit == "day")


def spans_in(text: str, near: date) -> Iterator[Span]:
    """The days, months, quarters and years that a text names. One with no year is the one nearest to `near`."""
    for match in DATE.finditer(text):
        with suppress(ValueError):
            yield _span(match, near)


def decisive_days(text: str, near: date) -> list[date]:
    """The days that a text names, other than those on which a window opens."""
    return [span.first for span in spans_in(text, near) if span.unit == "day" and not _opens_window(text, span)]


def _opens_window(text: str, span: Span) -> bool:
    return bool(_OPENING.search(text, max(span.start - 24, 0), span.start))


def _span(match: re.Match[str], near: date) -> Span:
    if match["iso"] or match["us"]:
        month, day, year = map(int, match["us"].split("/")) if match["us"] else (0, 0, 0)
        exact = date(year, month, day) if match["us"] else date.fromisoformat(match["iso"])
        return Span(exact, exact, "day", match.start())
    if match["year"]:
        year = int(match["year"])
        return Span(date(year, 1, 1), date(year + bool(match["season"]), 12, 31), "year", match.start())
    if match["month"]:
        first = last = MONTHS.index(match["month"][:3].lower()) + 1
    else:
        last = 3 * (int(match["quarter"]) if match["quarter"] else _ORDINALS.index(match["ordinal"]) + 1)
        first = last - 2
    years = [int(match["its_year"])] if match["its_year"] else range(near.year - 1, near.year + 2)
    year = min(years, key=lambda year: abs(date(year, last, 15) - near))
    if number := match["day"] or match["day_first"]:
        return Span(date(year, first, int(number)), date(year, first, int(number)), "day", match.start())
    return Span(date(year, first, 1), date(year, last, calendar.monthrange(year, last)[1]), "month", match.start())
