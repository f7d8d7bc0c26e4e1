"""Reads one cell as a probability, a number, an outcome, a type of question or a list of options.

A `ValueError`'s message is printed after the cell's value.
"""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from string import ascii_lowercase

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.imports import limits
from forecast_assets.questions.answers import option_named, same_unit
from forecast_assets.utils.unicode import valid_text

# These mean "no value" in a column of numbers, dates or outcomes. In a column of text they are text.
MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "\\n"}
)

# In a message, this stands for the column's name in a query.
COLUMN = "\0"
# Passed as the decimal mark when the file could use either, so that 1.500 and 1,500 are both refused.
EITHER_MARK = "?"
# Passed when the comma is a decimal mark and the point may be one too, so that only 1.500 is refused.
COMMA_AT_LEAST = ",?"
_OUT_OF_RANGE = "is out of range: a probability lies between 0 and 1"
ABOVE_ONE = f"{_OUT_OF_RANGE}. If the whole column holds percentages, add --percent"

_SHARE = re.compile(
    r"(?P<before>(?:us)?[$€£] ?)?(?P<digits>[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?)"
    r" ?(?:(?P<hundredths>%|¢|c|cents?)|(?P<after>[$€£]|usd))?",
    re.ASCII,
)
_AMOUNT = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[$€£¥]?) ?(?P<digits>[-+]?[.,]?\d(?:[\d.,]|[ '\u2019_](?=\d{3}))*(?:e[-+]?\d{1,3})?)"
    r" ?(?P<after>\D.*)?"
)
_TYPES = {
    "binary": "binary yesno yesorno yn boolean bool truefalse trueorfalse tf",
    "choice": "choice choices multiplechoice multichoice multiple multi mc mcq categorical multinomial multiclass "
    "multioutcome ordinal",
    "numeric": "numeric num numerical number continuous discrete scalar quantity quantitative count integer range "
    "int float real pseudonumeric",
    "date": "date datetime daterange",
}
_TYPE_OF = {word: kind for kind, words in _TYPES.items() for word in words.split()}
_STATUSES = {
    "yes": "yes y true t wahr vrai verdadero vero ja oui si sí",
    "no": "no n false f falsch faux falso nein non",
    "void": "void voided annulled cancel cancelled canceled ambiguous invalid",
    "partial": "partial mkt",
    "pending": "pending open unresolved unknown tbd ?",
}
_STATUS_OF = {word: status for status, words in _STATUSES.items() for word in words.split()}
_HOW_TO_LIST = "Write a JSON list, or put | between the options. Leave it empty for a question that is yes or no"
_LETTER = re.compile(r"(?:^|[\s,;:])\(([a-z])\)\s")


class DoubtfulMark(ValueError):
    """The cell is a number, but its point or comma could be read in two ways."""


def folded(text: str) -> str:
    """Lower case, with full-width letters and digits and unusual spaces made plain."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).lower()


def is_missing(text: str) -> bool:
    return folded(text) in MISSING


def without_missing(cells: pa.Array, words: Iterable[str] = MISSING) -> pa.Array:
    """The cells, with null for those that say NA or the like."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type)), None, cells)


def share(text: str, percent: bool = False) -> float:
    """The number on a probability's scale, even if out of range. With `percent`, one with no unit is a percentage."""
    if not (match := _SHARE.fullmatch(folded(text))):
        if text.startswith(("[", "{")):
            example = f"SELECT * REPLACE ({COLUMN}->>N AS {COLUMN}) FROM file"
            raise ValueError(
                "is not a probability. Some lists have YES first, and some NO. With N the place of YES, counted from "
                f'0, add --query "{example}"'
            )
        raise ValueError("is not a probability. Write 0.35, 35%, $0.35 or 35¢")
    digits = match["digits"].replace(",", ".")
    scaled = match["hundredths"] or (percent and not match["before"] and not match["after"])
    # Decimal, so that 35.1% is the very float that 0.351 is.
    return (float(Decimal(digits).scaleb(-2)) if scaled else float(digits)) + 0.0


def probability(text: str, percent: bool = False, among_fractions: bool = False) -> float | None:
    """`among_fractions` says that most of the column lies between 0 and 1, which --percent would misread."""
    if is_missing(text):
        return None
    if 0 <= (found := share(text, percent)) <= 1:
        return found
    if not percent and found <= 100 and is_above_one(text):
        raise ValueError(f"{_OUT_OF_RANGE}, as most here do. Give a percentage its %" if among_fractions else ABOVE_ONE)
    raise ValueError(f"{_OUT_OF_RANGE}, or 0% and 100%")


def is_above_one(text: str) -> bool:
    """Whether the cell holds a number with no unit that can only be a percentage."""
    match = _SHARE.fullmatch(folded(text))
    return bool(match and match[0] == match["digits"] and share(text) > 1)


def names_percent(header: str) -> bool:
    return bool(re.search(r"[%¢]|percent|(\b|_)(cents|pct)\b", header.lower()))


def status(text: str) -> str | None:
    """A yes/no question's settlement, or None while there is none. A tie, written 0.5, is partial."""
    text = folded(text)
    if text in MISSING:
        return None
    if word := _STATUS_OF.get(text.rstrip(".")):
        return None if word == "pending" else word
    with suppress(ValueError, KeyError):
        return {1: "yes", 0: "no", 0.5: "partial"}[share(text)]
    raise ValueError(
        "is not an outcome of a yes/no question. Write yes or 1, no or 0, void or partial, or leave it empty. "
        f"Give other questions a `type`. {_how_to_translate('yes', 'no')}"
    )


def _how_to_translate(*words: str) -> str:
    # Without the ELSE, a code that the user has overlooked would become an empty cell, which is no fault.
    cases = " ".join(f"WHEN ... THEN '{word}'" for word in words)
    example = f"SELECT * REPLACE (CASE {COLUMN} {cases} ELSE {COLUMN}::TEXT END AS {COLUMN}) FROM file"
    return f'To translate codes, add --query "{example}"'


def is_yes_or_no(text: str) -> bool:
    with suppress(ValueError):
        return status(text) in ("yes", "no")
    return False


def flag(text: str) -> bool | None:
    if is_missing(text):
        return None
    if not is_yes_or_no(text):
        raise ValueError("is not true or false")
    return status(text) == "yes"


def is_question_type(text: str) -> bool:
    return _type_word(text) in _TYPE_OF


def question_type(text: str) -> str | None:
    if is_missing(text):
        return None
    if not is_question_type(text):
        raise ValueError(
            "is not a type of question. Write binary, choice, numeric or date. "
            + _how_to_translate("binary", "numeric")
        )
    return _TYPE_OF[_type_word(text)]


def _type_word(text: str) -> str:
    return re.sub(r"[\W_]+", "", folded(text)).removesuffix("question")


def decimal_mark_shown(texts: Iterable[str]) -> str | None:
    """The decimal marks that a file's unambiguous numbers have: a point, a comma or both."""
    found = (_readings(match["digits"]) for text in texts if (match := _AMOUNT.fullmatch(folded(text))))
    return "".join(sorted({mark for marks in found if len(marks) == 1 for mark in marks})) or None


def number(text: str, decimal_mark: str | None = None, unit: str = "") -> float | None:
    """A number that may have thousands separators, and `unit` before or after it."""
    text = folded(text).replace("\N{MINUS SIGN}", "-")
    if text in MISSING:
        return None
    if not (match := _AMOUNT.fullmatch(text)) or not (readings := _readings(match["digits"])):
        raise ValueError("is not a number")
    if (written := f"{match['before']} {match['after'] or ''}".strip()) and not same_unit(written, unit):
        raise ValueError("is not a plain number, nor one in the question's `unit`")
    if len(set(readings.values())) > 1:
        if decimal_mark == ",.":
            raise DoubtfulMark("could be thousands or a decimal, since the file has both decimal marks. Keep to one")
        if decimal_mark in ((None, EITHER_MARK) if "," in match["digits"] else (EITHER_MARK, COMMA_AT_LEAST)):
            raise DoubtfulMark(
                "could be thousands or a decimal. Say what the file's decimal mark is, with --decimal point or "
                "--decimal comma"
            )
    found = readings.get((decimal_mark or ".")[0], next(iter(readings.values())))
    return -found if match["sign"] == "-" else found


def _readings(digits: str) -> dict[str, float]:
    """The number's value under each decimal mark with which it makes sense."""
    found = {}
    for mark, other in (".,", ",."):
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019_]\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?:{whole})(?:[{mark}]\d*)?(?:e[-+]?\d+)?", digits, re.ASCII):
            found[mark] = float(re.sub(rf"[{other} '\u2019_]", "", digits).replace(",", "."))
    return {mark: value for mark, value in found.items() if math.isfinite(value)}


def event_kind(text: str) -> str | None:
    kind = re.sub(r"[\s-]+", "_", folded(text))
    if kind in ("mutually_exclusive", "non_exclusive"):
        return kind
    if is_missing(text):
        return None
    raise ValueError("is not a kind of event. Write mutually_exclusive or non_exclusive")


def options_in(text: str) -> tuple[str, ...] | None:
    """From a JSON or Python list, from A|B|C, or from "(a) A, (b) B" as the Good Judgment Project wrote them."""
    if is_missing(text) or text == "[]":
        return None
    options = tuple(" ".join(option.split()) for option in _split_options(text))
    if len(options) < 2:
        raise ValueError(f"is not a list of two or more options. {_HOW_TO_LIST}")
    if len(options) > limits.OPTIONS:
        raise ValueError(f"has more than {limits.OPTIONS:,} options, which is the limit")
    if not all(options) or len(set(options)) < len(options):
        raise ValueError("has an option that is empty or repeated")
    return options


def _split_options(text: str) -> Sequence[str]:
    if text.startswith("[") and text.endswith("]"):
        for parse in (lambda text: json.loads(text, parse_int=str, parse_float=str), ast.literal_eval):
            try:
                found = parse(text)
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                continue
            if isinstance(found, list) and all(isinstance(item, str | int | float) for item in found):
                return [valid_text(str(item)) for item in found]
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
