"""When a question is about, and whether a passage is about another time."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from forecast_assets.utils.date_spans import Span, spans_in

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DEADLINE = re.compile(r"\b(?:by|before|until|through|and)(?: the)?(?: end of)? $", re.IGNORECASE)
_OPENING = re.compile(r"\b(?:after|starting(?: on)?|since|from|between) $", re.IGNORECASE)
_WEEKDAY = re.compile(rf"\b(?:{'|'.join(_WEEKDAYS)})\b")
_YESTERDAY = re.compile(r"\b(?:yesterday|last night)\b", re.IGNORECASE)
_LAST_MONTH = re.compile(r"\blast month\b", re.IGNORECASE)
_LAST_WEEK = re.compile(r"\blast week", re.IGNORECASE)
_DAY = timedelta(days=1)
# How long before a question with no opening date an occurrence may lie and still count for it.
_RECENT = timedelta(days=45)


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


def decisive_days(text: str, near: date) -> list[date]:
    """The days that a text names, other than those on which a window opens."""
    return [span.first for span in spans_in(text, near) if span.unit == "day" and not _opens_window(text, span)]


def _opens_window(text: str, span: Span) -> bool:
    return bool(_OPENING.search(text, max(span.start - 24, 0), span.start))
