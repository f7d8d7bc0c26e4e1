"""Tells which encoding a text is in, and repairs text that UTF-8 cannot hold.

JSON and file names can carry half of a surrogate pair, such as a cut emoji.
"""

import json
from collections.abc import Sequence
from typing import Any

import orjson

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def valid_text(text: str) -> str:
    """The text with `?` in place of each lone surrogate. Stored ids are hashes of this form."""
    return text.encode(errors="replace").decode()


def valid_json(value: Any) -> Any:
    """A decoded JSON value with `valid_text` applied to every string in it."""
    return json.loads(valid_text(json.dumps(value, ensure_ascii=False)))


def parse_json(content: bytes) -> Any:
    """A service's JSON, even with lone surrogates, stray bytes or NaN in it. Raises ValueError or RecursionError."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return valid_json(json.loads(content.decode("utf-8-sig", errors="replace")))


def encoding_of(content: bytes, code_pages: Sequence[str] = ("cp1252",)) -> str:
    """A form of Unicode, or else the likeliest of the code pages.

    Offer few of them: a guess among many is often wrong for a short text, and changes its accents without any sign.
    """
    import chardet

    candidates = [*_UNICODE, *code_pages]
    found = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=candidates, compat_names=False)
    return found["encoding"] or "utf-8"
