"""Tells a game's final score from the other pairs of numbers in a report: records, leads, ranges and formations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forecast_assets.leaks.dates import MONTH
from forecast_assets.leaks.sentences import pattern

_PAIR = re.compile(
    r"(?<![\d(/:.$-])(\d{1,3}) ?(?:-|to) ?(\d{1,3})(?![\d/%:-]|[.,]\d)"
    r"|(?<=[a-zA-Z.)] )(\d{1,3}), (?:[A-Z][\w.&]* ){1,4}(\d{1,3})\b(?![/%-]|[.,:]\d)"
)
_RECORD_LEAD_IN = re.compile(
    rf"""\b(?:is|are|was|were|went|go|going|gone|at|from|between|about|around|just|now|sits?|stands?|start\w*|aged?s?
    |(?:improv|mov|dropp?|fall|fell|climb|slipp?)\w*\ to|(?:record|mark|range)(?:\ of|\ to|:)?
    |finish\w*|series|head-to-head|up|down|ahead|behind|weeks?|season|year|(?:{MONTH})\.?)\ $""",
    re.VERBOSE | re.IGNORECASE,
)
_OF_THE_GAME = re.compile(r"\b(?:score|scoreline|result|match|game|it) (?:\w+ )?(?:was|is|finished|ended at) $", re.I)
_RECORD_SEQUEL = pattern(r"""
    record|overall|start|all-time|ATS|SU|lead|advantage|edge|deficit|cushion|mark|run|season|campaign|series|split
    formation|range|of|for \d+|in (?:the )?(?:series|conference|league play)|[ap]\.?m|at (?:the )?(?:half|break)
    points?|yards?|minutes|games|days|weeks|years|percent
""")
_UNFINISHED = re.compile(r"\b(?:leads?|led|leading|trail\w*)\b(?!.*\b(?:to an?|past|an?|as|in|but|before)\b)", re.I)
_BETWEEN_NAMES = re.compile(r"[A-Z][\w.&']* \d+ ?- ?\d+ [A-Z]|[A-Z][\w.&']* \d+, [A-Z]")


class Score(NamedTuple):
    start: int
    highest: int
    # As in a headline or a table of results: "Bayport 2-0 Elmford".
    between_names: bool


def scores_in(text: str) -> Iterator[Score]:
    for pair in _PAIR.finditer(text):
        before = text[max(pair.start() - 60, 0) : pair.start()]
        if _RECORD_LEAD_IN.search(before) and not _OF_THE_GAME.search(before):
            continue
        sequel = text.startswith(" ", pair.end()) and _RECORD_SEQUEL.match(text, pair.end() + 1)
        if sequel or _UNFINISHED.search(before):
            continue
        name_starts = text.rfind(" ", 0, max(pair.start() - 1, 0)) + 1
        numbers = (int(number) for number in pair.groups() if number)
        yield Score(pair.start(), max(numbers), bool(_BETWEEN_NAMES.match(text, name_starts)))
