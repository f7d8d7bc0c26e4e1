"""The parts of a reply's text: the thoughts before the answer, the JSON amid the prose, and what introduces it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from forecast_assets.utils.unicode import valid_json

THOUGHT_TAG = re.compile(r"<(/?)(?:think|thinking|thought)>|\[(/?)THINK\]", re.IGNORECASE)

# Quantifiers are possessive, so that no reply can make a search backtrack.
_JSON_START = re.compile(r"""\{\s*+["'}]|\[\s*+["{\[]|(?P<flat>\[(?:[-+\d.,\seE]|true|false|null)*+\])""")
_JSON_PIECE = re.compile(r'"(?:[^"\\]++|\\.)*+"|["{}\[\]]', re.DOTALL)

DRAFT = "initial|provisional|preliminary|draft|first|tentative|starting"
FINAL = "final|revised|updated|adjusted"
SAYS_FINAL = re.compile(rf"\b(?:{FINAL})\b", re.IGNORECASE)
_ANOTHERS = re.compile(
    r"\b(?:if|unless|assuming|suppose|otherwise|scenarios?|alternative(?:ly)?|according to|markets?|crowd|community"
    r"|implied|prior|base rates?|baseline|polls?|consensus|others|experts?|historical(?:ly)?|earlier|previous(?:ly)?"
    r"|last (?:year|month|week|time)|for (?:comparison|reference|example)|initial|provisional|preliminary|draft)\b",
    re.IGNORECASE,
)
_OWN_ANSWER = rf"(?:my|our|{FINAL}) (?:answer|forecast|prediction|estimate|probabilit|quantile|percentile|distribution)"
# "The market is lower, and my forecast is" turns back to the writer's own view.
_BACK_TO_OWN = re.compile(
    rf"(?<!['\u2019]s )\b(?:{_OWN_ANSWER}|(?:{FINAL})\W*$"
    r"|I (?:get|give|put|say|estimate|forecast|predict|arrive|settle|land|assign|go)\b"
    r"|(?:lower|raise|move|bring|shift|push|pull)s? (?:that|this|it|me)\b)",
    re.IGNORECASE,
)
# "Given the polls" and "my forecast for the market" never leave it.
_STAYS_OWN = re.compile(
    rf"\b(?:{_OWN_ANSWER}|given|considering|weighing|combining|blending|based on|despite|adjusting|in light of)",
    re.IGNORECASE,
)
_HEADING = re.compile(r".*:[*_]*|#.*|\*\*.*\*\*|(?:[^\s\d]+ ){0,4}[^\s\d]+")
_CONDITION = re.compile(r"\b(?:if|unless|otherwise)\b", re.IGNORECASE)
# How models write a call of a tool. A server that lacks the model's parser leaves it in the text.
_TOOL_MARKUP = re.compile(
    r"<[|\uff5c]?(?:tool[_\u2581](?:calls?|use)|function_calls?|python_tag)(?![a-z])|<function=|<invoke name="
    r"|\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\.|```tool_(?:code|call)",
    re.IGNORECASE,
)


def without_thoughts(text: str) -> tuple[str, bool]:
    """The text outside think tags, and whether it ends inside one."""
    kept: list[str] = []
    start, thinking = 0, False
    for tag in THOUGHT_TAG.finditer(text):
        if tag[1] or tag[2]:
            if not thinking:
                kept.clear()  # Some chat templates open the tag in the prompt.
            start, thinking = tag.end(), False
        elif not thinking:
            kept.append(text[start : tag.start()])
            thinking = True
    if not thinking:
        kept.append(text[start:])
    return "\n".join(kept).strip(), thinking


def lead_in(text: str, position: int) -> str:
    """The unfinished sentence or the heading that leads to a position, on its own line or the one above."""
    before = re.sub(r"```\w*", "", text[max(0, position - 300) : position])
    *above, line = before.split("\n")
    heading = next((written.strip() for written in reversed(above) if written.strip()), "")
    leading = f"{heading} {line}" if _HEADING.fullmatch(heading) else line
    return re.split(r"[.!?][*_)]*(?:\s|$)|[}\]]", leading)[-1]


def is_anothers(words: str) -> bool:
    """Whether what these words introduce is a draft, a scenario or somebody else's view."""
    if not (mentions := list(_ANOTHERS.finditer(words))):
        return False
    own = _BACK_TO_OWN.search(words, mentions[-1].end()) or _STAYS_OWN.search(words, 0, mentions[0].start())
    return not own or bool(_CONDITION.search(words))


def writes_a_tool_call(text: str) -> bool:
    """Whether the text holds a call that was meant for a tool. Markup that JSON only quotes is none."""
    position = 0
    for span in json_spans(text):
        calls = span.value if isinstance(span.value, list) else [span.value]
        if _TOOL_MARKUP.search(text, position, span.start) or any(map(_is_a_call, calls)):
            return True
        position = span.start if span.value is None else span.end
    return bool(_TOOL_MARKUP.search(text, position))


def _is_a_call(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    given = value.get("arguments", value.get("parameters"))
    return bool(value.get("tool_calls")) or ("name" in value and isinstance(given, dict | str))


@dataclass(frozen=True, slots=True)
class JsonSpan:
    """Text that starts like a JSON object or array. `value` is None if it is not valid."""

    start: int
    end: int
    value: Any = None
    closed: bool = True
    # An array of numbers, which in prose may be a footnote or an interval.
    flat: bool = False


class Contradiction(Exception):
    """An object gives one key two values."""


def json_spans(text: str) -> Iterator[JsonSpan]:
    """The outermost objects and arrays, in one pass."""
    position = 0
    while opening := _JSON_START.search(text, position):
        end = opening.end() if opening["flat"] else _end_of(text, opening.start())
        if end is None:
            yield JsonSpan(opening.start(), len(text), closed=False)
            return
        yield JsonSpan(opening.start(), end, _parse(text[opening.start() : end]), flat=bool(opening["flat"]))
        position = end


def _end_of(text: str, start: int) -> int | None:
    depth = 0
    for piece in _JSON_PIECE.finditer(text, start):
        if piece[0] == '"':
            return None
        depth += (piece[0] in ("{", "[")) - (piece[0] in ("}", "]"))
        if depth == 0:
            return piece.end()
    return None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise Contradiction(key)
        members[key] = value
    return members


# Models often leave raw line breaks in strings, which only a lenient decoder takes.
_DECODER = json.JSONDecoder(object_pairs_hook=_unique, strict=False)


def _parse(source: str) -> Any:
    try:
        return valid_json(_DECODER.decode(source))
    except (ValueError, RecursionError, Contradiction):
        return None
