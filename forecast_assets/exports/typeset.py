"""Tables and paragraphs as Markdown or LaTeX, to paste into a post or a paper."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import orjson

from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.safe_text import markdown_text, terminal_safe

EXTENSIONS = {"markdown": "md", "latex": "tex"}
_MISSING = "\N{EN DASH}"
_DECIMALS = 4
_NUMBER_TYPES = {int, float, Decimal, type(None)}
# In LaTeX, a column with a longer text than this wraps.
_LONGEST_UNWRAPPED = 60
# booktabs' rules where the document loads it, and plain ones where it does not.
_RULES = "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom"))


def typeset_table(
    form: str, headers: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[bool] | None = None
) -> str:
    """Columns of numbers go to the right. `numeric` says which those are, where the cells are text already."""
    values = list(rows)
    if numeric is None:
        numeric = [{type(row[place]) for row in values} <= _NUMBER_TYPES for place in range(len(headers))]
    cells = [list(map(_cell, row)) for row in values]
    return (_latex_table if form == "latex" else _markdown_table)(headers, cells, numeric)


def typeset_paragraph(form: str, text: str) -> str:
    return _with_macro(latex_text(text) + "\n") if form == "latex" else _markdown(text) + "\n"


def _cell(value: Any) -> str:
    if value is None:
        return _MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float | Decimal):
        return _number(value).replace("-", "\N{MINUS SIGN}")
    if isinstance(value, datetime):
        moment = zoneless(value)
        return str(moment.date()) if moment.time() == time() else moment.isoformat(" ", "seconds")
    return orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode() if isinstance(value, list | dict) else str(value)


def _number(value: float | Decimal) -> str:
    if not (isinstance(value, float) and math.isfinite(value)):
        return str(value)
    # A p-value or a price that is small must not read as 0.
    return f"{value:.1e}" if abs(value) >= 1e15 or 0 < abs(value) < 0.5 / 10**_DECIMALS else f"{value:z.{_DECIMALS}f}"


def _markdown(text: str) -> str:
    # GitHub and Jupyter read what lies between two dollar signs as mathematics.
    return markdown_text(terminal_safe(text)).replace("$", r"\$")


def _markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    head, *body = (list(map(_markdown, row)) for row in (headers, *rows))
    rule = ["---:" if right else "---" for right in numeric]
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, rule, *body))


def _latex_table(headers: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    wraps = [any(len(row[place]) > _LONGEST_UNWRAPPED for row in rows) for place in range(len(headers))]
    wrapped = rf"p{{{max(0.6 / max(sum(wraps), 1), 0.2):.2f}\linewidth}}"
    columns = "".join(wrapped if long else "r" if right else "l" for long, right in zip(wraps, numeric, strict=True))
    head, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in (headers, *rows))
    lines = (_RULES, rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule")
    return _with_macro("\n".join((*lines, r"\end{tabular}", "")))


def _with_macro(latex: str) -> str:
    return f"{UNICODE_MACRO}\n{latex}" if r"\unicodechar" in latex else latex


# XeLaTeX and LuaLaTeX set the character itself. pdfLaTeX would stop at it, so there it is shown by its number.
UNICODE_MACRO = r"\providecommand{\unicodechar}[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}"

_GREEK = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "`": "textasciigrave",
    "<": "textless", ">": "textgreater", "|": "textbar",
    "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "\u0131": "i",
    "£": "pounds", "€": "texteuro", "¥": "textyen", "¢": "textcent", "§": "S", "©": "copyright", "°": "textdegree",
    "®": "textregistered", "™": "texttrademark", "·": "textperiodcentered", "•": "textbullet", "…": "ldots",
    "\u2013": "textendash", "\u2014": "textemdash", "¡": "textexclamdown", "¿": "textquestiondown",
    "\u2018": "textquoteleft", "\u2019": "textquoteright", "“": "textquotedblleft", "”": "textquotedblright",
}  # fmt: skip
_MATHS = {"\u2212": "-", "\u00d7": r"\times", "±": r"\pm", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "→": r"\to"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)


def _greek(name: str) -> str:
    size = "CAPITAL" if name.istitle() else "SMALL"
    return unicodedata.lookup(f"GREEK {size} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_REPLACEMENTS = {
    **{special: f"\\{special}" for special in "#$%&_{}"},
    # After the `\\` that ends a row, these would be read as its arguments.
    **{special: f"{{{special}}}" for special in "[]*"},
    # The default font has no straight quote, and babel may give the character a meaning.
    '"': r"\texttt{\char34}",
    **{character: f"\\{command}{{}}" for character, command in _COMMANDS.items()},
    **{character: f"${command}$" for character, command in _MATHS.items()},
    **{_greek(name): f"$\\{name}$" for name in _GREEK.split()},
}


def latex_text(text: str) -> str:
    """Any text as one line that pdfLaTeX compiles with no package.

    If the result uses `\\unicodechar`, `UNICODE_MACRO` must come before it.
    """
    line = " ".join(unicodedata.normalize("NFC", terminal_safe(text)).split())
    # Two of these in a row would be set as one dash or quote.
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_latex_character, line)))


def _latex_character(character: str) -> str:
    if character in _REPLACEMENTS or character.isascii():
        return _REPLACEMENTS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    printable = character if character.isprintable() else ""
    return f"\\unicodechar{{{printable}}}{{{ord(character):04X}}}"
