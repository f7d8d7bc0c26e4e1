"""Repairs text that UTF-8 cannot hold. JSON and file names can carry half of a surrogate pair, such as a cut emoji."""

import json
from typing import Any

import orjson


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
