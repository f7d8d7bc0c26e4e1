"""Reads one cell as a probability or an outcome. A `ValueError`'s message is printed after the value."""

import re
import unicodedata
from decimal import Decimal

# These mean "no value" in a column of numbers, dates or outcomes. In a column of text they are text.
MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "\\n"}
)

_NUMBER = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?) ?(%?)", re.ASCII)
_STATUSES = {
    "yes": "yes y true t wahr vrai verdadero vero ja oui si sí",
    "no": "no n false f falsch faux falso nein non",
    "void": "void voided annulled cancel cancelled canceled ambiguous invalid",
    "partial": "partial mkt",
    "pending": "pending open unresolved unknown tbd ?",
}
_STATUS_OF = {word: status for status, words in _STATUSES.items() for word in words.split()}


def folded(text: str) -> str:
    """Lower case, with full-width letters and digits and unusual spaces made plain."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).lower()


def probability(text: str, percent: bool = False) -> float | None:
    """With `percent`, a number with no sign is a percentage too."""
    text = folded(text)
    if text in MISSING:
        return None
    if not (match := _NUMBER.fullmatch(text)):
        raise ValueError("is not a probability. Write 0.35 or 35%")
    digits = match[1].replace(",", ".")
    scaled = percent or bool(match[2])
    # Decimal, so that 35.1% is the very float that 0.351 is.
    number = float(Decimal(digits).scaleb(-2)) if scaled else float(digits)
    if 0 <= number <= 1:
        return number + 0.0
    if not scaled and 1 < number <= 100:
        raise ValueError(
            "is out of range: a probability lies between 0 and 1. If the column holds percentages, add --percent"
        )
    raise ValueError("is out of range: a probability lies between 0 and 1, or 0% and 100%")


def is_above_one(text: str) -> bool:
    """Whether the cell holds a number with no sign that can only be a percentage."""
    match = _NUMBER.fullmatch(folded(text))
    return bool(match and not match[2] and float(match[1].replace(",", ".")) > 1)


def status(text: str) -> str | None:
    """A resolution's status, or None while there is none."""
    text = folded(text)
    if text in MISSING:
        return None
    if word := _STATUS_OF.get(text.rstrip(".")):
        return None if word == "pending" else word
    if (match := _NUMBER.fullmatch(text)) and (not match[2] or match[1] in ("0", "100")):
        number = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
        if number in (0, 1):
            return "yes" if number else "no"
    raise ValueError("is not an outcome. Write yes or 1, no or 0, void or partial, or leave it empty")


def event_kind(text: str) -> str | None:
    kind = re.sub(r"[\s-]+", "_", folded(text))
    if kind in ("mutually_exclusive", "non_exclusive"):
        return kind
    if folded(text) in MISSING:
        return None
    raise ValueError("is not a kind of event. Write mutually_exclusive or non_exclusive")
