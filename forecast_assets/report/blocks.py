"""What any result is made of, however it is rendered. A block is a paragraph (a string) or one of these classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from forecast_assets.report.plots.canvas import Plot
from forecast_assets.store.schema import Row
from forecast_assets.utils.safe_text import web_address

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
class Diff(Verbatim):
    """A unified diff. A page wraps its lines, and colours those that changed."""


@dataclass(frozen=True)
class Quotation:
    """Someone else's text, such as a prompt, a reply or a market's rules. Its lines are kept, and long ones wrap."""

    text: str
    # The start and end of each span to highlight, in order and apart.
    marked: Sequence[tuple[int, int]] = ()

    @property
    def pieces(self) -> list[str]:
        """The text, cut so that every second piece is a marked one."""
        ends = [0, *(end for span in self.marked for end in span), len(self.text)]
        return [self.text[start:end] for start, end in pairwise(ends)]


@dataclass(frozen=True)
class Links:
    """A line of short items, such as where to go next. Those that are a `Link` lead there."""

    items: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Blocks that open on a click."""

    title: str
    blocks: "Sequence[Block]"
    open: bool = False


@dataclass(frozen=True)
class Columns:
    """Runs of blocks, side by side where there is room."""

    columns: "Sequence[Sequence[Block]]"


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
    # A header, and ascending or descending, if the reader chose the order.
    sorted_by: tuple[str, str] | None = None

    @property
    def naming_column(self) -> int:
        """The place of the column that says what each row is about."""
        return self.headers.index(NAME[0]) if NAME[0] in self.headers else 0


@dataclass(frozen=True)
class MacroBlock:
    """Data for the HTML template's macro of this name."""

    macro: str
    data: Any


Text = str | Headline | Heading | Notes | Facts | Verbatim | Quotation | Links
Block = Text | Folded | Columns | Plots | TableBlock | MacroBlock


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
    """A cell that is set to the right and never broken. A table is sorted by its `value`."""

    value: float | None

    def __new__(cls, text: str, value: float | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


class Link(str):
    """A cell, heading, fact or item that leads to a page of the explorer. Anywhere else it is plain text."""

    page: str
    query: Mapping[str, str | int | None]

    def __new__(cls, text: str, page: str = "", /, **query: str | int | None) -> Self:
        link = super().__new__(cls, text)
        link.page, link.query = page, query
        return link


class WebLink(str):
    """The same for a page on the web. It stays plain text unless `url` is safe to link to."""

    url: str | None

    def __new__(cls, text: str, url: str | None = None) -> Self:
        link = super().__new__(cls, text)
        link.url = web_address(url)
        return link


def forecaster_link(name: str) -> Link:
    return Link(name, "forecaster", name=name)


def pair_link(text: str, a: str, b: str) -> Link:
    return Link(text, "pair", a=a, b=b)


def case_link(text: str, case_id: str, forecaster: str | None = None) -> Link:
    return Link(text, "case", id=case_id, forecaster=forecaster)


def number(value: float | None, style: str = ".4f") -> Number:
    return Number(MISSING if value is None else format(value, style).replace("-", "\N{MINUS SIGN}"), value)


def p_value(value: float | None) -> Number:
    return Number("<0.001", value) if value is not None and value < 0.001 else number(value, ".3f")


def span(low: float | None, high: float | None, style: str = "+z.4f") -> Number:
    return Number(MISSING if low is None else f"{number(low, style)} to {number(high, style)}", low)


def percent(probability: float | None) -> Number:
    """With more digits near the ends, where rounding would turn a near-certainty into a certainty."""
    if probability is None:
        return Number(MISSING)
    return Number(f"{round(100 * probability, 1 if 0.01 <= probability <= 0.99 else 4):g}%", probability)


def dollars(value: float | None) -> Number:
    return Number(MISSING if value is None else f"${value:,.4f}" if 0 < value < 0.095 else f"${value:,.2f}", value)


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


NAME: Field = ("Forecaster", lambda row: forecaster_link(row["forecaster"]))
