"""Tables and paragraphs as Markdown or LaTeX, to paste into a post or a paper."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import orjson

from forecast_assets.exports.latex_text import UNICODE_MACRO, latex_text
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.safe_text import markdown_text, terminal_safe

EXTENSIONS = {"markdown": "md", "latex": "tex"}
_MISSING = "\N{EN DASH}"
_DECIMALS = 4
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
        numeric = [_holds_numbers([row[place] for row in values]) for place in range(len(headers))]
    cells = [list(map(_cell, row)) for row in values]
    return (_latex_table if form == "latex" else _markdown_table)(headers, cells, numeric)


def typeset_paragraph(form: str, text: str) -> str:
    return _with_macro(latex_text(text) + "\n") if form == "latex" else _markdown(text) + "\n"


def _holds_numbers(column: Sequence[Any]) -> bool:
    return {type(value) for value in column} - {type(None)} <= {int, float, Decimal}


def _cell(value: Any) -> str:
    if value is None:
        return _MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float | Decimal):
        return _number(value).replace("-", "\N{MINUS SIGN}")
    if isinstance(value, datetime):
        moment = zoneless(value) if value.tzinfo else value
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
