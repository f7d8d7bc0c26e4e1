"""Finds the result of a contest between two named sides."""

import re

from forecast_assets.context.audit.sentences import Sentence, pattern
from forecast_assets.context.audit.subject import Subject
from forecast_assets.context.audit.words import Name, capital_runs

_RESULT = pattern(r"""
    defeat(?:ed|s|ing)|(?<!to )beat(?:s|en|ing)?|won|lost|drew|tied|edged|routed|downed|topped|stunned|thrashed|crushed
    outlasted|overcame|upset|prevailed|triumphed|fell to|knocked out|held off|saw off|swept|blanked|shut out|eliminated
    (?:victory|win|triumph|rout|loss|defeat) (?:over|against|to)|(?:ended|finished|resulted|ending|resulting) in
    final score|full[- ]time|shared the (?:points|spoils)|(?:cruised|rolled|eased|powered) (?:past|to)|goalless draw
    def\.|submitted|stopped(?=.{0,40}(?:KO|round))
""")
# Without a score, only a verb in the past tense is enough.
_NEEDS_SCORE = pattern(r"\w+ (?:over|against|in)|(?:loss|defeat) to|final score|full[- ]time|\w+ing|beats|defeats|tied")
_WEAK_RESULT = pattern(r"victory|win|draw|loss|defeat|tie|stalemate|score|final|ended|finished|dominated|FT")
_SCORE = re.compile(
    r"(?<![\d(/:.-])\d{1,3} ?(?:-|to) ?\d{1,3}(?![\d/%-]|\.\d| (?:record|overall|start|all-time|ATS|lead|of|for|run))"
    r"|\b\d{1,3}, (?:[A-Z][\w.&]* ){1,4}\d{1,3}\b"
)
_AHEAD = pattern(r"""
    will (?:be )?(?:face|facing|host|play|meet|take|visit|travel)|(?:set|scheduled|prepar\w+) (?:to|for)|upcoming
    ahead of|preview|rematch|kicks? off|tips? off
    (?:hosts?|visits?|faces?|meets?|takes? on|travels? to|welcomes?) (?-i:[A-Zt])\w+
""")
_TALLY = pattern(r"(?:has|have|had) (?:\w+ )?(?:won|lost|beaten|defeated|drawn)|\w+ times|twice|in a row|never")


def with_nicknames(sides: tuple[Name, Name], sentences: list[Sentence]) -> tuple[Name, Name]:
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


def contest_result(paragraph: list[Sentence], subject: Subject, sides: tuple[Name, Name]) -> Sentence | None:
    """The sentence that says how the sides' meeting ended."""
    timing = subject.timing
    if timing.kind != "by" and not timing.begun:
        return None
    for place, sentence in enumerate(paragraph):
        scored = _SCORE.search(sentence.text)
        cues = list(_RESULT.finditer(sentence.text)) or (list(_WEAK_RESULT.finditer(sentence.text)) if scored else [])
        if not cues or not _is_about(sides, paragraph, place, bool(scored)):
            continue
        for cue in cues:
            before, after = sentence.clause(cue.start())
            if not scored and (_NEEDS_SCORE.fullmatch(cue[0]) or _TALLY.search(before + after)):
                continue
            if not sentence.reports(cue.start(), timing, subject.text) or _against_another(after, sides, cue[0]):
                continue
            # A preview's undated score is that of an earlier meeting.
            around = [*paragraph[max(place - 3, 0) : place], Sentence(before), *paragraph[place + 1 : place + 2]]
            if timing.named_in(sentence.text) or not _is_preview(around, sides):
                return sentence
    return None


def _is_about(sides: tuple[Name, Name], paragraph: list[Sentence], place: int, scored: bool) -> bool:
    sentence = paragraph[place]
    if all(side.among(sentence.names) for side in sides):
        return True
    if not scored or not place:
        return False
    previous = paragraph[place - 1]
    return not previous.looks_back and all(side.among(previous.names) for side in sides)


def _against_another(after: str, sides: tuple[Name, Name], cue: str) -> bool:
    """Whether the opponent that the clause names is neither side."""
    transitive = r"|^\w+(?: \w+)?" if re.match(r"defeat(?:ed|ing)|beat|edged|routed|overcame|downed", cue) else ""
    opponent = re.search(rf"(?:\b(?:over|against|to|at|with){transitive}) (?:the )?((?:[A-Z][\w&.']* ?)+)", after)
    if not opponent or opponent[0].startswith("at ") or opponent[1].startswith("No."):
        return False
    return not any(side.among(Sentence(after[opponent.start(1) :][:60]).names) for side in sides)


def _is_preview(sentences: list[Sentence], sides: tuple[Name, Name]) -> bool:
    return any(_AHEAD.search(near.text) and all(side.among(near.names) for side in sides) for near in sentences)
