"""Sorts and pages any of the report's tables, as the address asks."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from forecast_assets.explorer.controls import Pager
from forecast_assets.explorer.visit import Visit
from forecast_assets.report.blocks import Number, TableBlock

T = TypeVar("T")

_ORDERS = ("ascending", "descending")


def sorted_and_paged(
    visit: Visit, table: TableBlock, size: int, rising: Collection[str] = ()
) -> tuple[TableBlock, Pager]:
    """Each header leads to the table sorted by it: text and the `rising` columns upwards, and other numbers downwards.

    A second click turns the order round. Empty cells come last either way.
    """

    def usual(place: int) -> str:
        return "descending" if table.numeric[place] and table.headers[place] not in rising else "ascending"

    rows, sorted_by = list(table.rows), None
    asked = visit.choice("order", _ORDERS)
    if name := visit.choice("sort", list(filter(None, table.headers))):
        place = table.headers.index(name)
        sorted_by = name, asked or usual(place)
        filled = [row for row in rows if _value(row[place]) is not None]
        filled.sort(key=lambda row: _value(row[place]), reverse=sorted_by[1] == "descending")
        rows = filled + [row for row in rows if _value(row[place]) is None]
    headers = []
    for place, header in enumerate(table.headers):
        turned = next(order for order in _ORDERS if order != usual(place))
        order = turned if sorted_by == (header, usual(place)) else None
        headers.append(header and visit.here(header, sort=header, order=order))
    pager = visit.paged(len(rows), size)
    return replace(table, headers=headers, rows=rows[pager.rows], sorted_by=sorted_by), pager


def with_column(table: TableBlock, header: str, cells: Iterable[str], after: int) -> TableBlock:
    def inserted(row: Sequence[T], cell: T) -> list[T]:
        return [*row[: after + 1], cell, *row[after + 1 :]]

    rows = [inserted(row, cell) for row, cell in zip(table.rows, cells, strict=True)]
    return replace(table, headers=inserted(table.headers, header), rows=rows, numeric=inserted(table.numeric, False))


def _value(cell: str) -> Any:
    return cell.value if isinstance(cell, Number) else cell.casefold() or None
