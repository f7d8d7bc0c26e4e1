"""What any result is made of, however it is rendered. A block is a paragraph (a string) or one of these classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from forecast_assets.report.plots.canvas import Plot
from forecast_assets.store.schema import Row

# A heading, and how to get the cell from a row.
Field = tuple[str, Callable[[Row], str]]

MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Headline:
    """The answer, which comes first."""

    text: str


@dataclass(frozen=True)
class Heading:
    text: str
    label: str = ""
    # Whether it stands under another heading of its section.
    nested: bool = False


@dataclass(frozen=True)
class Notes:
    """Small print, an item to a line."""

    items: Sequence[str]
    folded_under: str = ""


@dataclass(frozen=True)
class Facts:
    """Values by their labels."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Verbatim:
    """Text that is never wrapped, such as a diff or a command to copy."""

    text: str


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
    caption: str = ""

    @property
    def naming_column(self) -> int:
        """The place of the column that says what each row is about."""
        return self.headers.index(NAME[0]) if NAME[0] in self.headers else 0


@dataclass(frozen=True)
class MacroBlock:
    """Data for the HTML template's macro of this name."""

    macro: str
    data: Any


Block = str | Headline | Heading | Notes | Facts | Verbatim | Plots | TableBlock | MacroBlock


@dataclass(frozen=True)
class PageSection:
    anchor: str
    title: str
    blocks: Sequence[Block]


def table(title: str, rows: Sequence[Row], fields: Iterable[Field], folded: bool = False) -> TableBlock:
    """The fields of each row. A column that is empty throughout is left out."""
    columns = [(header, [cell(row) for row in rows]) for header, cell in fields]
    kept = [(header, cells) for header, cells in columns if set(cells) - {MISSING, ""}]
    return TableBlock(
        title,
        headers=[header for header, _ in kept],
        rows=list(zip(*(cells for _, cells in kept), strict=True)),
        numeric=[all(isinstance(cell, Number) for cell in cells) for _, cells in kept],
        folded=folded,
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


def interval(confidence: str, prefix: str = "", style: str = "+z.4f") -> Field:
    return f"{confidence} interval", lambda row: span(row[f"{prefix}low"], row[f"{prefix}high"], style)


NAME = text("Forecaster", "forecaster")
