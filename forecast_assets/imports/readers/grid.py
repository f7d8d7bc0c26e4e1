"""What every reader returns: columns of text, so that "007" and "NA" stay what they are."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import reduce
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.imports import limits
from forecast_assets.imports.columns import Matcher

GridRow = tuple[int, Sequence[str]]
# Larger chunks live long enough to set off full garbage collections, which nearly double the time.
CHUNK_ROWS = 1_000
EMPTY_FILE = "it is empty."


@dataclass
class Grid:
    """`numbers` holds each row's number as the user's editor shows it, and `unit` says what it counts."""

    headers: list[str]
    columns: list[pa.ChunkedArray]
    numbers: pa.ChunkedArray
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    # By place, the problem of each row that has more fields than the header. Its last cell holds the rest.
    misshapen: dict[int, str] = field(default_factory=dict)
    # What stands between the fields of a CSV or TSV file.
    separator: str | None = None
    # Whether the file is written as in countries where 90.000 is ninety thousand.
    suggests_decimal_commas: bool = False


def suggests_decimal_commas(grid: Grid) -> bool:
    """Semicolons between the fields, dates such as 31.03.2026 and numbers such as 0,5 all go with them."""
    pattern = r"^\s*(\d\d?\. ?\d\d?\. ?(\d{4}|\d\d)(,?\s.*)?|-?\d+,\d\d?\s*%?\s*)$"
    tops = (column[:CHUNK_ROWS] for column in grid.columns)
    return grid.separator == ";" or any(pc.any(pc.match_substring_regex(top, pattern)).as_py() for top in tops)


def find_header(top: Sequence[GridRow], matcher: Matcher) -> tuple[tuple[bool, int, int], int]:
    """The score and place of the row that looks most like the header. Failing all else, it has the most words."""

    def score(cells: Sequence[str]) -> tuple[bool, int, int]:
        complete, found = matcher.score(cells)
        return complete, found, 0 if found else sum(any(map(str.isalpha, cell)) for cell in cells)

    scores = [score(cells[: limits.COLUMNS]) for _, cells in top]
    best = max(scores, default=(False, 0, 0))
    return best, scores.index(best) if scores else 0


def grid_of(header: Sequence[str], rows: Iterable[GridRow]) -> Grid:
    """The rows below a header. Short ones are padded, and cells to the right of the last header are dropped."""
    width = len(header)
    limits.require_shape(0, width)
    parts: list[list[pa.Array]] = [[] for _ in header]
    numbers, count = [], 0
    for chunk in chunks(rows):
        places, cells = zip(*chunk, strict=True)
        numbers.append(pa.array(places, pa.int64()))
        columns = zip_longest(*cells, fillvalue="")
        for part in parts:
            part.append(pa.array(next(columns, None) or [""] * len(chunk), pa.large_string()))
        count += len(chunk)
        limits.require_shape(count, width)
    return Grid(
        [name.strip() for name in header],
        [pa.chunked_array(part, pa.large_string()) for part in parts],
        pa.chunked_array(numbers, pa.int64()),
    )


def cleaned(column: pa.ChunkedArray) -> pa.Array:
    """Removes invisible characters, normalises Unicode and line ends, and turns empty cells into nulls."""
    cells = column.combine_chunks()
    if pc.any(pc.match_substring_regex(cells, r"[^\t\n -~]")).as_py():
        cells = pc.replace_substring_regex(cells, r"[\x00\x{feff}\x{200b}]", "")
        cells = pc.replace_substring_regex(cells, r"\r\n?", "\n")
        cells = pc.replace_substring_regex(cells, r"[\x{a0}\x{202f}]", " ")
        coded = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        cells = pa.array(composed, cells.type).take(coded.indices)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def data_rows(headers: Iterable[str], columns: Collection[pa.Array]) -> pa.Array:
    """A mask of the rows that are neither empty nor the header, which files that were joined end to end repeat."""
    filled = reduce(pc.or_, (cells.is_valid() for cells in columns))
    repeats = (pc.equal(cells, name).fill_null(False) for name, cells in zip(headers, columns, strict=True) if name)
    return pc.and_not(filled, reduce(pc.and_, repeats, pa.scalar(True)))


def chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, CHUNK_ROWS)):
        yield chunk


def cell_text(value: Any) -> str:
    """A typed value as a clean CSV file would spell it."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.tzinfo is None and value.time() == time.min:
        # Spreadsheets and data frames keep a bare date as its midnight.
        return value.date().isoformat()
    return value.isoformat() if isinstance(value, date) else str(value)
