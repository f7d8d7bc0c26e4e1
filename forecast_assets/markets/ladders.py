"""Finds ladders: events whose markets differ only in one threshold or one deadline.

This is strict: a missed ladder only counts as non-exclusive, but a false one marks sound answers as incoherent.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from os.path import commonprefix

_NUMBER = re.compile(r"(?=[-$€£\d])(?<![\w.])(-?)[$€£]?(\d+(?:,\d{3})*(?:\.\d+)?)([kmbt]\b)?")
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
# Per direction: what may stand before the number, and what after it.
_DIRECTIONS = {
    1: (
        re.compile(r"(\b(above|over|exceeds?|at least|(more|greater|higher) than)|[>≥↑]) ?$"),
        re.compile(r"\+|\S* ?(\w+ )?or (more|above|higher|greater)\b"),
    ),
    -1: (
        re.compile(r"(\b(below|under|at most|(less|fewer|lower) than)|[<≤↓]) ?$"),
        re.compile(r"\S* ?(\w+ )?or (less|fewer|below|lower)\b"),
    ),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DEADLINE = re.compile(rf"\b(by|before) ({'|'.join(_MONTHS)})[a-z]*\.? (\d\d?)\b(?:,? (\d{{4}}))?")
_REVERSING = re.compile(r"\b(not|no|never|fail|fails)\b|n't")


def rungs_of(questions: Sequence[str], closes: Sequence[datetime | None]) -> list[float] | None:
    """A number per market such that YES on a higher one implies YES on every lower one. None if it is no ladder."""
    if len(questions) < 2:
        return None
    questions = [question.lower() for question in questions]
    rungs = _thresholds(questions) or _deadlines(questions, closes)
    return rungs if rungs and len(set(rungs)) == len(rungs) and not _REVERSING.search(questions[0]) else None


def _thresholds(questions: list[str]) -> list[float] | None:
    # Siblings share most of their words, so the search for numbers starts at the first word that differs.
    start = commonprefix(questions).rfind(" ") + 1  # noqa: RUF071
    if len({_NUMBER.sub("#", question[start:]) for question in questions}) > 1:
        return None
    columns = zip(*(_NUMBER.finditer(question, start) for question in questions), strict=False)
    varying = [column for column in columns if len({number[0] for number in column}) > 1]
    if len(varying) != 1:
        return None
    first = varying[0][0]
    for sign, (before, after) in _DIRECTIONS.items():
        if before.search(questions[0], max(0, first.start() - 16), first.start()) or after.match(
            questions[0], first.end()
        ):
            return [sign * float(n[1] + n[2].replace(",", "")) * _SCALES.get(n[3], 1) for n in varying[0]]
    return None


def _deadlines(questions: list[str], closes: Sequence[datetime | None]) -> list[float] | None:
    if not _DEADLINE.search(questions[0]) or len({_DEADLINE.sub(r"\1 #", question) for question in questions}) > 1:
        return None
    rungs = []
    for question, close_at in zip(questions, closes, strict=True):
        found = _DEADLINE.findall(question)
        if len(found) != 1 or not (deadline := _date_of(found[0], close_at)):
            return None
        rungs.append(-float(deadline.toordinal()))
    return rungs


def _date_of(deadline: tuple[str, ...], close_at: datetime | None) -> date | None:
    _, month, day, year = deadline
    close = close_at.date() if close_at else None
    years = [int(year)] if year else [close.year - 1, close.year, close.year + 1] if close else []
    try:
        dates = [date(candidate, _MONTHS.index(month) + 1, int(day)) for candidate in years]
    except ValueError:
        return None
    # With no year given, only a close that is near the date can supply one.
    return next((when for when in dates if year or (close and abs(when - close) < timedelta(days=14))), None)
