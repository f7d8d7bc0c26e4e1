"""What a section of the page is made of. A block is a paragraph (a plain string) or one of these classes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from forecast_assets.report.plots.canvas import Plot
from forecast_assets.store.schema import Row

# A heading, and how to get the cell from a row.
Field = tuple[str, Callable[[Row], str]]

MISSING = "\N{EN DASH}"
MOST_ROWS = 1000


@dataclass(frozen=True)
class Heading:
    text: str
    label: str = ""


@dataclass(frozen=True)
class Notes:
    """Small print, an item to a line."""

    items: Sequence[str]
    folded_under: str = ""


@dataclass(frozen=True)
class Plots:
    """Side by side where there is room. A plot on its own is also drawn at the page's width."""

    plots: Sequence[Plot]


@dataclass(frozen=True)
class TableBlock:
    """`numeric` is per column. A folded table opens on a click."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool]
    folded: bool
    omitted: int


@dataclass(frozen=True)
class MacroBlock:
    """Data for the template's macro of this name."""

    macro: str
    data: Any


Block = str | Heading | Notes | Plots | TableBlock | MacroBlock


@dataclass(frozen=True)
class PageSection:
    anchor: str
    title: str
    blocks: Sequence[Block]


def table(title: str, rows: Sequence[Row], fields: Iterable[Field], folded: bool = False) -> TableBlock:
    """The fields of each row. A column that is empty throughout is left out."""
    columns = [(header, [cell(row) for row in rows[:MOST_ROWS]]) for header, cell in fields]
    kept = [(header, cells) for header, cells in columns if set(cells) - {MISSING, ""}]
    return TableBlock(
        title,
        headers=[header for header, _ in kept],
        rows=list(zip(*(cells for _, cells in kept), strict=True)),
        numeric=[all(isinstance(cell, Number) for cell in cells) for _, cells in kept],
        folded=folded,
        omitted=max(len(rows) - MOST_ROWS, 0),
    )


class Number(str):
    """A cell that is set to the right and never broken."""


def number(value: float | None, style: str = ".4f") -> Number:
    return Number(MISSING if value is None else format(value, style).replace("-", "\N{MINUS SIGN}"))


def p_value(value: float | None) -> Number:
    return Number("<0.001") if value is not None and value < 0.001 else number(value, ".3f")


def span(low: float | None, high: float | None, style: str = "+z.4f") -> Number:
    return Number(MISSING if low is None else f"{number(low, style)} to {number(high, style)}")


def dollars(value: float | None) -> Number:
    return Number(MISSING if value is None else f"${value:,.4f}" if 0 < value < 0.095 else f"${value:,.2f}")


def text(header: str, column: str) -> Field:
    return header, lambda row: row[column] or ""


def figure(header: str, column: str, style: str = ".4f") -> Field:
    return header, lambda row: number(row[column], style)


def signed(header: str, column: str) -> Field:
    return figure(header, column, "+z.4f")


def count(header: str, column: str) -> Field:
    return figure(header, column, ",")


def chance(header: str, column: str) -> Field:
    return header, lambda row: p_value(row[column])


def interval(confidence: str, prefix: str = "", style: str = "+z.4f") -> Field:
    return f"{confidence} interval", lambda row: span(row[f"{prefix}low"], row[f"{prefix}high"], style)


def grouped(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """By one column's value, or by a tuple of several, in order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        key = tuple(row[column] for column in columns)
        groups.setdefault(key if len(columns) > 1 else key[0], []).append(row)
    return groups
