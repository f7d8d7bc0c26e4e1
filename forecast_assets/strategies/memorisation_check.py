"""Finds details of training cases in a learned prompt, which should hold method and nothing about any one question."""

import calendar
import re
from collections.abc import Iterator, Sequence

from forecast_assets.questions.case import Case

_WORD = re.compile(r"\w+")
# A capitalised word after another word or a comma, so not merely the start of a sentence.
_MID_SENTENCE_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]\w+")
_NOT_NAMES = {*calendar.month_name, *calendar.month_abbr, *calendar.day_name, "Yes", "Brier", "The", "Will"}
_QUESTION_RUN, _ACCOUNT_RUN = 5, 8
_SHORTEST_ID = 8


def specifics_in(text: str, cases: Sequence[Case], accounts: Sequence[str], known: str) -> list[str]:
    """The ids, names and runs of words that the text shares with the cases or accounts, and `known` does not have."""
    ids = {case.market_id for case in cases if len(case.market_id) >= _SHORTEST_ID and case.market_id in text}
    names = {name for case in cases for name in _names(case.question)} & set(_WORD.findall(text))
    # A word is not a name if either text also has it in lower case. Words in `known` are allowed.
    ordinary = {word for word in _WORD.findall(text) if word.islower()} | set(_WORD.findall(known.lower()))
    found = {found for found in ids if found not in known} | {name for name in names if name.lower() not in ordinary}
    for sources, length in (([case.question for case in cases], _QUESTION_RUN), (accounts, _ACCOUNT_RUN)):
        new = set(_runs(text, length)) - set(_runs(known, length))
        found |= {run for source in sources for run in _runs(source, length) if run in new}
    return sorted(found)


def _names(question: str) -> set[str]:
    words = [word for word in _WORD.findall(question) if word.isalpha()]
    # In a question written in title case, capitals do not mark names.
    if sum(word.islower() for word in words) * 4 < len(words):
        return set()
    return set(_MID_SENTENCE_NAME.findall(question)) - _NOT_NAMES


def _runs(text: str, length: int) -> Iterator[str]:
    words = _WORD.findall(text.lower())
    return (" ".join(words[start : start + length]) for start in range(len(words) - length + 1))
