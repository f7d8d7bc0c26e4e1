"""The deadline that a title states, for exchanges whose own field for the scheduled close can change.

This is strict: a missed deadline only leaves a market out, while a wrong one is shown to forecasters.
"""

import re
from datetime import UTC, date, datetime, time, timedelta

from forecast_assets.markets.wording import plain_title
from forecast_assets.utils.date_spans import MONTH, Span, spans_in

_DAY = timedelta(days=1)
_LEAD = re.compile(
    r"\b(?P<word>on or before|no later than|by|before|prior to|until|through|throughout|during|in|on|at|as of)"
    r"(?P<end>(?: the)? (?:end of|year-end))?(?P<the> the(?! year))?(?: the year)? $",
    re.IGNORECASE,
)
# In "before 2026 midterms" and "by end of 2026 season", the date only names something else.
_NAMES_SOMETHING = re.compile(
    r"[ -](?!(?:will|would|if|and|or|as|at|in|on|for|with|per|that|according|based)\b)\w", re.I
)
_OPEN_ENDED = re.compile(r" (?:or (?:later|after|beyond)|season)\b|[-\u2013/]\d", re.IGNORECASE)
_THIS_YEAR = re.compile(r"(?<=end of )(?:the |this )?year\b(?! \d)|\bthis year\b", re.IGNORECASE)
_SPELLINGS = [
    # Such tags name a contest or a source.
    (re.compile(r"\[[^\]]*\]"), " "),
    (re.compile(r"['\u2019](\d\d)\b"), r" 20\1"),
    (re.compile(r"\bEOY(?: ?(?=\d{4})|\b)", re.IGNORECASE), "end of year "),
    (re.compile(r"\s+"), " "),
    (re.compile(r"(?<=end of )year (?=\d{4})", re.IGNORECASE), ""),
    (re.compile(r"(?<=\d(?:st|nd|rd|th)) of\b"), ""),
]
# Without a number after it, "may" is a verb.
_MONTH_IN_ANY_CASE = re.compile(rf"\b(?!may\b(?! \d))(?:{MONTH})\b", re.IGNORECASE)
_DAY_OR_MONTH_FIRST = re.compile(r"\b(?:0?\d|1[0-2])/(?:0?\d|1[0-2])/\d")


def stated_deadline(title: str, opened_at: datetime, *, to_the_day: bool = False) -> datetime | None:
    """The last second of the deadline's UTC day, or None if the title has none or leaves it in doubt.

    It reads only what does not change when a market resolves: the title without its tags, and the opening day.
    With `to_the_day`, a month or a year is no deadline.
    """
    opened, text = opened_at.date(), plain_title(title)
    for pattern, spelling in _SPELLINGS:
        text = pattern.sub(spelling, text)
    text = _MONTH_IN_ANY_CASE.sub(lambda month: month[0].capitalize(), text)
    # In December, "this year" is often meant for the next.
    if opened.month < 12:
        text = _THIS_YEAR.sub(lambda said: f"{'in ' if _stands_alone(said) else ''}{opened.year}", text)
    if _DAY_OR_MONTH_FIRST.search(text) or opened.year > 9000:
        return None
    ahead = [span for span in spans_in(text, opened + 150 * _DAY) if span.last >= opened]
    readings = [None if to_the_day and span.unit != "day" else _reading(text, span, opened) for span in ahead]
    days = set(filter(None, readings))
    if len(days) != 1:
        return None
    (day,) = days
    later = any(span.first > day for span, reading in zip(ahead, readings, strict=True) if not reading)
    return None if later or day < opened else datetime.combine(day, time(23, 59, 59), UTC)


def _stands_alone(said: re.Match[str]) -> bool:
    return not said.string[: said.start()].lower().endswith("end of ")


def _reading(text: str, span: Span, opened: date) -> date | None:
    """The last day that counts, if the words before the span make it a deadline."""
    lead = _LEAD.search(text, 0, span.start)
    if not lead or _OPEN_ENDED.match(text, span.end) or (span.unit == "year" and span.first.year != span.last.year):
        return None
    word = lead["word"].lower()
    within = word in ("in", "during", "throughout", "on", "at", "as of") and not lead["end"]
    # "Inflation in March", asked in June, looks back.
    if within and not span.has_year and span.first - opened > 183 * _DAY:
        return None
    if span.unit != "day" and (lead["the"] or (not within and _NAMES_SOMETHING.match(text, span.end))):
        return None
    if word in ("before", "prior to") and not lead["end"]:
        return span.first - _DAY
    # Authors split evenly on whether "by 2030" means its start or its end.
    whole = span.unit == "day" or lead["end"] or word in ("in", "during", "throughout", "through")
    return span.last if whole else None
