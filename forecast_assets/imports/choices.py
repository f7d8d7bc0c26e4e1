"""Reads a cell that lists a question's options, and one that names an option."""

import ast
import json
import re
from collections.abc import Sequence
from string import ascii_lowercase

from forecast_assets.imports import limits
from forecast_assets.imports.values import MISSING, folded
from forecast_assets.questions.answers import option_named

_HOW = "Write a JSON list, or put | between the options. Leave it empty for a question that is yes or no"
_LETTER = re.compile(r"(?:^|[\s,;:])\(([a-z])\)\s")


def options_in(text: str) -> tuple[str, ...] | None:
    """From a JSON or Python list, from A|B|C, or from "(a) A, (b) B" as the Good Judgment Project wrote them."""
    if folded(text) in MISSING or text == "[]":
        return None
    options = tuple(" ".join(option.split()) for option in _split(text))
    if len(options) < 2:
        raise ValueError(f"is not a list of two or more options. {_HOW}")
    if len(options) > limits.OPTIONS:
        raise ValueError(f"has more than {limits.OPTIONS:,} options, which is the limit")
    if not all(options) or len(set(options)) < len(options):
        raise ValueError("has an option that is empty or repeated")
    return options


def _split(text: str) -> Sequence[str]:
    if text.startswith("[") and text.endswith("]"):
        for parse in (lambda text: json.loads(text, parse_int=str, parse_float=str), ast.literal_eval):
            try:
                found = parse(text)
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                continue
            if isinstance(found, list) and all(isinstance(item, str | int | float) for item in found):
                return [str(item).encode(errors="replace").decode() for item in found]
    if "|" in text:
        return text.strip("|").split("|")
    parts = _LETTER.split(text)
    if len(parts) > 3 and ascii_lowercase.startswith("".join(parts[1::2])):
        return [part.rstrip(",; ") for part in parts[2::2]]
    return re.split(r"[/,;]| or ", text) if re.fullmatch(r"yes\s*([/,;]|or)\s*no", folded(text)) else [text]


def are_yes_and_no(options: Sequence[str]) -> bool:
    """Only in this order, so that the letter a always stands for YES."""
    return [folded(option).rstrip(".") for option in options] in (["yes", "no"], ["true", "false"])


def option_for(options: Sequence[str], text: str) -> str | None:
    """The option with that name. Failing that, a single letter counts from a, unless options are letters themselves."""
    if option := option_named(options, text):
        return option
    lettered = dict(zip(ascii_lowercase, options, strict=False))
    return (
        None if any(len(name) == 1 and name.isalpha() for name in options) else lettered.get(text.lower().strip("()"))
    )
