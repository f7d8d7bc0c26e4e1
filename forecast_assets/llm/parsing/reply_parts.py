"""The parts of a reply's text: the thoughts before the answer, and the JSON amid the prose."""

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
