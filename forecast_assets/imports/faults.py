"""The faults in a file's rows: one message that lists every kind, and the file of rows that were skipped."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forecast_assets.imports.readers.grid import Grid
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.safe_text import spreadsheet_safe

_MOST_LISTED = 25


@dataclass(frozen=True)
class Fault:
    """One kind of fault. `example` describes its first row, and `rows` are the places of all of them in the grid."""

    reason: str
    example: str
    rows: np.ndarray
    # False if it casts doubt on the rows that can be read, as percentages do on a 1 among them.
    skippable: bool = True


def count_notes(noun: str, counts: Mapping[str, int | None]) -> list[str]:
    """A note such as "No price: 3 cases." for each remark that applies to any."""
    return [f"{remark}: {counted(count, noun)}." for remark, count in counts.items() if count]


def kind_of(problem: str) -> str:
    """The problem without its particulars, so that rows with the same sort of problem are reported together."""
    return re.sub(r"""'.*'|".*"|[-+]?\d[\d.e+-]*""", "", problem)


def fault_lines(faults: Sequence[Fault], grid: Grid) -> list[str]:
    lines = []
    for fault in sorted(faults, key=lambda fault: fault.rows[0]):
        more = len(grid.numbers.take(fault.rows).unique()) - 1
        lines.append(fault.example + (f" ({counted(more, f'more {grid.unit}')} like it.)" if more else ""))
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"And {len(lines) - _MOST_LISTED:,} more kinds."]
    return lines


def report(faults: Sequence[Fault], grid: Grid, advise_skipping: bool) -> str:
    lines = fault_lines(faults, grid)
    if len(faults) > 1:
        lines = [f"it has {len(faults):,} kinds of fault.", *(f"  {line}" for line in lines)]
    if advise_skipping:
        lines.append(f"To import the rest, and list the faulty {grid.unit}s in a file, add --skip-invalid.")
    return "\n".join(lines)


def write_skipped(path: Path, faults: Sequence[Fault], grid: Grid) -> None:
    """Writes the faulty rows as CSV, each with its number and reasons."""
    reasons: defaultdict[int, list[str]] = defaultdict(list)
    for fault in faults:
        for place in fault.rows.tolist():
            reasons[place].append(fault.reason)
    places = sorted(reasons)
    columns = [column.take(places).to_pylist() for column in (grid.numbers, *grid.columns)]
    rows = ((number, " ".join(reasons[at]), *cells) for at, number, *cells in zip(places, *columns, strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_safe, (f"skipped_{grid.unit.replace(' ', '_')}", "skipped_because", *grid.headers)))
        writer.writerows(map(_safe, row) for row in rows)


def _safe(cell: object) -> object:
    # A negative number is no formula, and must stay a number for the mended file to be imported.
    return cell if isinstance(cell, str) and re.fullmatch(r"-[\d.,]*", cell) else spreadsheet_safe(cell)
