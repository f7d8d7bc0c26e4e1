"""Finds the result of a contest between two named sides, and tells a final score from other pairs of numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from forecast_assets.leaks.sentences import Name, Sentence, capital_runs, pattern
from forecast_assets.leaks.subject import EventSubject
from forecast_assets.utils.date_spans import MONTH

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
Sides = tuple[Name, Name]

_BEAT = r"""
    defeated|(?<!to )beat|beaten|edged|routed|downed|topped|stunned|thrashed|crushed|outlasted|overcame|upset|swept
    blanked|shut out|eliminated|knocked (?:out|off)|held off|saw off|blew out|hammered|trounced|dismantled|demolished
    overpowered|overwhelmed|dispatched|toppled|vanquished|bested|outscored|sank|submitted|def\.
    (?:by|after) (?:beating|defeating)|(?:stopped|finished)(?=.{0,40}(?:KO|round))
"""
_A_DRAW = r"an? (?:\w+ )?(?:draw|tie|stalemate)"
_HAS = r"\w+'s?|their|its|following|(?:secured|earned|claimed|snatched|suffered|sealed|achieved|notched|recorded) an?"
# With no score, a result must be told in the past tense, or spoken of as something that a side has.
_TOLD = pattern(rf"""{_BEAT}
    won(?! the (?:coin )?toss)|lost|drew|prevailed|triumphed|fell to|emerged victorious
    by winning|chased down|(?:came up|fell) short
    (?:cruised|rolled|eased|powered|rallied|slipped|breezed) past|shared the (?:points|spoils)|finished level
    (?:(?:ended|finished|resulted|concluded)(?: \w+){{0,3}} in|played (?:out|to)|settled for|held to) {_A_DRAW}
    (?:salvaged|rescued|earned|snatched) a (?:point|draw)|(?:gave|earned|took|secured|claimed) (?:\w+ )?all three points
    (?:{_HAS})(?: \S+){{0,2}}? (?:victory|win|triumph|loss|defeat) (?:over|against|to|by|at)
""")
_RESULT_WORD = pattern(r"""
    victor(?:y|ious)|wins?|winning|draws?|drawn|loss|los(?:es|ing)|defeat\w*|beat\w*|rout|blowout|shutout|upset|triumph
    tie|stalemate|score(?:line)?|final|full[- ]time|FT|recap|result
""")
_TALLY = pattern(r"""
    (?:has|have|had) (?:\w+ )?(?:won|lost|beaten|defeated|drawn)|\w+ times|twice against|never|only (?:meeting|win|loss)
    (?:won|lost) (?:\w+ )?(?:straight|consecutive|in a row|of|both|all)
""")
_AHEAD = pattern(r"""
    will (?:be )?(?:face|facing|host|play|meet|take|visit|travel)|(?:set|scheduled|prepar\w+) (?:to|for)|upcoming
    ahead of|preview|rematch|kicks? off|tips? off
    (?:hosts?|visits?|faces?|meets?|takes? on|travels? to|welcomes?|arrives? at) (?-i:[A-Zt])\w+
""")
# What comes between a verb or preposition and the name of an opponent: "the", "No. 16", "in-state rival".
_LEAD_IN = r"(?:(?:No\. ?\d+|#\d+|(?!(?:in|at|on|for|and|as|to|by|with|after)\b(?!-))[a-z][\w-]*) ){0,3}"
_NAME = r"[A-Z][\w&.']*"
_FACING = pattern(rf"""{_BEAT}
    over|against|past|(?:rout|defeat|upset|thrashing) of|defeating|beating|at the hands of
    (?:win|loss|defeat|victory) at(?! the)|(?:lost|fell|loss|defeat)(?: [\d-]+)? (?:to|by)
    (?:drew|draw|tied?)(?: [\d-]+)? with
""")
_OPPONENT = re.compile(rf"(?i:{_FACING.pattern}) {_LEAD_IN}([A-Z][^\s,;]*(?: [^\s,;]+){{0,4}})")
_BEFORE_SCORE = re.compile(rf"(?<!\bat)(?<!\bon)(?<!\bin) (?:the )?((?:{_NAME} ){{0,3}}{_NAME}),? $")
_DAY = re.compile(r"\w+day\b")
_SPORT = pattern("football|soccer|basketball|baseball|softball|volleyball|hockey|lacrosse|rugby")
_LOW_SCORING, _MOST_GOALS = pattern("soccer|hockey"), 15


class Score(NamedTuple):
    start: int
    highest: int
    # As in a headline or a table of results: "Bayport 2-0 Elmford".
    between_names: bool


def _scores_in(text: str) -> Iterator[Score]:
    """The pairs of numbers that are not records, leads, ranges or formations."""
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


def with_nicknames(sides: Sides, sentences: list[Sentence]) -> Sides:
    """The sides, also under the plural that the text itself puts after their names, as in "the Bayport Otters"."""
    found: tuple[set[str], set[str]] = (set(), set())
    for sentence in sentences:
        for *place, last in capital_runs(sentence.words):
            if place and last.text.endswith("s"):
                for side, nicknames in zip(sides, found, strict=True):
                    if place[-1].stem in side.parts or (place[-1].stem == "st" and place[0].stem in side.parts):
                        nicknames.add(last.stem)
    one, other = sides
    return (
        Name(one.parts, one.needs, one.aliases | (found[0] - found[1] - other.parts)),
        Name(other.parts, other.needs, other.aliases | (found[1] - found[0] - one.parts)),
    )


def contest_result(paragraph: list[Sentence], subject: EventSubject, sides: Sides) -> Sentence | None:
    """The sentence that says how the sides' meeting ended."""
    timing = subject.timing
    if timing.kind != "by" and not timing.begun:
        return None
    for place, sentence in enumerate(paragraph):
        for at, score in _results_in(sentence):
            before, after = sentence.clause(at)
            if not _is_about(sides, paragraph, place, score) or _is_another_game(before + after, subject):
                continue
            if not sentence.reports(at, timing, subject.text) or _has_another_opponent(before + after, sides):
                continue
            if score and _score_follows_another_name(before, sides):
                continue
            # A preview's undated score is that of an earlier meeting.
            around = [*paragraph[max(place - 3, 0) : place], Sentence(before), *paragraph[place + 1 : place + 2]]
            if timing.named_in(sentence.text) or not is_preview(around, sides):
                return sentence
    return None


def _has_another_opponent(clause: str, sides: Sides) -> bool:
    """Whether the first opponent that the clause names is neither side."""
    opponent = _OPPONENT.search(clause)
    return opponent is not None and not _names_a_side(opponent[1], sides)


def _results_in(sentence: Sentence) -> Iterator[tuple[int, Score | None]]:
    """The place of each final score, and of each result that is told in words."""
    for score in _scores_in(sentence.text):
        before, after = sentence.clause(score.start)
        told = _RESULT_WORD.search(before + after) or _TOLD.search(before + after)
        if told or score.between_names or any(word.past for word in Sentence(before).words):
            yield score.start, score
    for cue in _TOLD.finditer(sentence.text):
        if not _TALLY.search("".join(sentence.clause(cue.start()))):
            yield cue.start(), None


def _is_about(sides: Sides, paragraph: list[Sentence], place: int, score: Score | None) -> bool:
    if _names_both(paragraph[place], sides):
        return True
    for earlier in reversed(paragraph[max(place - 2, 0) : place] if score else ()):
        if earlier.looks_back or _names_both(earlier, sides):
            return not earlier.looks_back
    return False


def _is_another_game(clause: str, subject: EventSubject) -> bool:
    """Namesakes meet in other sports too."""
    asked, told = _sports_in(subject.text), _sports_in(clause)
    if asked and told and asked.isdisjoint(told):
        return True
    return bool(_LOW_SCORING.search(subject.text)) and any(score.highest > _MOST_GOALS for score in _scores_in(clause))


def _sports_in(text: str) -> set[str]:
    return {sport.lower().replace("soccer", "football") for sport in _SPORT.findall(text)}


def _score_follows_another_name(before: str, sides: Sides) -> bool:
    """In "Bayport handled Oakby 3-0" the name before the score is the opponent, whatever the verb."""
    name = _BEFORE_SCORE.search(before)
    return bool(name and not _DAY.search(name[1]) and not _names_a_side(before[max(name.start() - 20, 0) :], sides))


def _names_a_side(text: str, sides: Sides) -> bool:
    names = Sentence(text).names
    return any(side.among(names) for side in sides)


def _names_both(sentence: Sentence, sides: Sides) -> bool:
    return all(side.among(sentence.names) for side in sides)


def is_preview(sentences: list[Sentence], sides: Sides) -> bool:
    """Whether a sentence speaks of the sides' meeting as still to come."""
    return any(_AHEAD.search(near.text) and _names_both(near, sides) for near in sentences)
