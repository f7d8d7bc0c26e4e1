"""Renders blocks as plain text, for the terminal and a repr, and as Markdown, for Dagster's UI.

Neither draws plots, or the page's macros.
"""

import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from forecast_assets.exports.typeset import typeset_paragraph, typeset_table
from forecast_assets.report.blocks import (
    MISSING,
    Block,
    Columns,
    Facts,
    Folded,
    Heading,
    Headline,
    Links,
    Notes,
    Number,
    Quotation,
    TableBlock,
    Verbatim,
)
from forecast_assets.utils.safe_text import terminal_safe

_NUMBER = re.compile(r"[-+$]?[\d.,]*(e[-+]\d+)?%?")
_ASCII_SIGNS = str.maketrans({MISSING: "-", "\N{MINUS SIGN}": "-"})


def plain_text(blocks: Iterable[Block], width: int = sys.maxsize) -> str:
    """Paragraphs wrap at `width`, and tables never do. A blank line precedes a heading and follows a table."""

    def wrapped(text: str) -> str:
        return textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False)

    lines: list[str] = []
    for block in _unfolded(blocks):
        match block:
            case str(text) | Headline(text):
                lines.append(wrapped(text))
            case Heading(text):
                lines += ["", wrapped(text)] if any(lines[-1:]) else [wrapped(text)]
            case Notes(items):
                lines += map(wrapped, items)
            case Verbatim(text):
                lines.append(text)
            case Facts(facts):
                longest = max(map(len, facts))
                lines += [*(f"  {label:<{longest}}  {value}" for label, value in facts.items()), ""]
            case TableBlock(_, headers, rows) if rows:
                lines += [aligned_table(headers, rows), ""]
    return "\n".join(lines).rstrip("\n")


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    """The same content for where nothing can be clicked or set side by side."""
    for block in blocks:
        match block:
            case Folded(title, inner):
                yield from (Heading(title), *_unfolded(inner))
            case Columns(columns):
                yield from (inner for column in columns for inner in _unfolded(column))
            case Quotation(text):
                yield Verbatim(text)
            case Links(items):
                yield ", ".join(items)
            case _:
                yield block


def aligned_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Columns that are never cut short. Numbers go to the right, and null is a dash."""
    import tabulate

    tabulate.MIN_PADDING = 0
    cells = [list(map(_plain_cell, row)) for row in rows]
    aligned = ["right" if all(map(_NUMBER.fullmatch, column)) else "left" for column in zip(*cells, strict=True)]
    return tabulate.tabulate(cells, list(map(_plain_cell, headers)), disable_numparse=True, colalign=aligned)


def _plain_cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, Number):
        return value.translate(_ASCII_SIGNS)
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.2f}"
    return " ".join(terminal_safe(str(value)).split())


def markdown(blocks: Iterable[Block]) -> str:
    """No text in the blocks is read as markup."""

    def escaped(text: str) -> str:
        return typeset_paragraph("markdown", text).rstrip()

    parts: list[str] = []
    for block in _unfolded(blocks):
        match block:
            case str(text):
                parts.append(escaped(text))
            case Headline(text) | Heading(text):
                parts.append(f"**{escaped(text)}**")
            case Notes(items):
                parts += map(escaped, items)
            case Verbatim(text):
                # Indented, since a prompt may hold any fence.
                parts.append("\n".join(f"    {line}" for line in terminal_safe(text).splitlines()))
            case Facts(facts):
                parts.append(typeset_table("markdown", ("Figure", "Value"), facts.items()).rstrip())
            case TableBlock(_, headers, rows, numeric) if rows:
                parts.append(typeset_table("markdown", headers, rows, numeric).rstrip())
    return "\n\n".join(parts)
