"""Excel workbooks, read as their cells are shown: 007 keeps its zeros, and an error does not read as empty."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.cell import range_boundaries

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.columns import Matcher, quoted_names
from forecast_assets.imports.readers.grid import EMPTY_FILE, Grid, GridRow, cell_text, find_header, grid_of

UNCALCULATED = "#UNCALCULATED!"
_LAST_ROW = 1_048_576
_CSV = "Save the sheet as CSV, which may be far larger."


def read_workbook(path: Path, matcher: Matcher, wanted: str | None) -> Grid:
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            _require_small(archive)
            if "xl/workbook.xml" not in archive.namelist():
                raise ForecastError("it is a zip file but not an xlsx workbook. Unzip it, or save it as xlsx or CSV.")
            with path.open("rb") as file, closing(_open(file, values=True)) as book:
                return _read(path, archive, book, matcher, wanted)
    except (ForecastError, MemoryError):
        raise
    except Exception as error:
        # zipfile, the XML parser and openpyxl raise a dozen unrelated types.
        raise ForecastError(f"it is not a readable workbook: {' '.join(str(error).split())[:200]}") from None


def _require_small(archive: zipfile.ZipFile) -> None:
    """Before anything is parsed, since a few megabytes of zipped XML can take gigabytes of memory."""
    limits.require_size(sum(part.file_size for part in archive.infolist()), limits.WORKBOOK_BYTES, "unzipped, it", _CSV)
    of_cells = others = 0
    for part in archive.infolist():
        content = archive.read(part)
        tags = content.count(b"<") - content.count(b"</") if part.filename.endswith((".xml", ".rels")) else 0
        if re.search(r"worksheets/[^/]*$|sharedStrings", part.filename):
            of_cells += tags
        elif "calcChain" not in part.filename:
            others += tags
    if of_cells > limits.WORKBOOK_CELL_TAGS:
        raise ForecastError(f"its sheets have over {limits.WORKBOOK_CELL_TAGS:,} XML tags, which is the limit. {_CSV}")
    if others > limits.WORKBOOK_OTHER_TAGS:
        raise ForecastError(f"it has over {limits.WORKBOOK_OTHER_TAGS:,} styles and the like, the limit. {_CSV}")


def _within_limits(rows: Iterator[GridRow]) -> Iterator[GridRow]:
    """A sheet stores neither its empty cells nor a text that it repeats, so it can grow as it is read."""
    count = characters = 0
    for number, cells in rows:
        count, characters = count + len(cells), characters + sum(map(len, cells))
        if count > limits.WORKBOOK_CELLS:
            raise ForecastError(f"it has over {limits.WORKBOOK_CELLS:,} cells, the limit for a workbook. {_CSV}")
        limits.require_size(characters, limits.WORKBOOK_BYTES // 2, "its text", _CSV)
        yield number, cells


def _open(file: Any, values: bool) -> Any:
    return openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)


def _read(path: Path, archive: zipfile.ZipFile, book: Any, matcher: Matcher, wanted: str | None) -> Grid:
    sheet, (number, header) = _choose(book, matcher, wanted)
    matcher.check(header)
    has_formulas, merged = _formulas_and_merges(archive, sheet._worksheet_path)
    rows = _shown_rows(path, sheet, len(header), has_formulas)
    grid = grid_of(header, _within_limits(_unmerged((row for row in rows if row[0] > number), merged)))
    if len(book.worksheets) > 1:
        grid.notes.append(f"Read the sheet `{sheet.title}`.")
    return grid


def _choose(book: Any, matcher: Matcher, wanted: str | None) -> tuple[Any, GridRow]:
    """The sheet that has the columns, and its header."""
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if wanted:
        sheets = [sheet for sheet in book.worksheets if sheet.title.strip().lower() == wanted.strip().lower()]
        if not sheets:
            raise ForecastError(f"it has no sheet `{wanted}`, only {quoted_names(book.sheetnames)}.")
    found = []
    for sheet in sheets:
        # Some programs state a size that is wrong.
        sheet.reset_dimensions()
        cells = islice(sheet.iter_rows(), limits.ROWS_ABOVE_HEADER + 1)
        top = [(number, _trimmed([_shown(cell) for cell in row])) for number, row in enumerate(cells, 1)]
        if any(row for _, row in top):
            score, place = find_header(top, matcher)
            found.append((score, sheet, top[place]))
    if not found:
        raise ForecastError(EMPTY_FILE)
    complete = [entry for entry in found if entry[0][0]]
    named = [entry for entry in complete if entry[1].title.strip().lower() == matcher.layout.kind]
    if len(complete) > 1 and not named:
        titles = quoted_names([sheet.title for _, sheet, _ in complete])
        raise ForecastError(f"the sheets {titles} could all hold the {matcher.layout.kind}. Choose with --sheet.")
    return max(named or found, key=lambda entry: entry[0])[1:]


def _formulas_and_merges(archive: zipfile.ZipFile, part: str) -> tuple[bool, set[bytes]]:
    """Whether the sheet has formulas, and its merged ranges. openpyxl's streaming mode reports neither."""
    has_formulas, merged, text = False, set(), b""
    with archive.open(part) as file:
        while block := file.read(4 * limits.MB):
            text = text[-100:] + block
            has_formulas |= any(tag in text for tag in (b"<f>", b"<f ", b":f>"))
            merged.update(re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', text))
    return has_formulas, merged


def _shown_rows(path: Path, sheet: Any, width: int, formulas: bool) -> Iterator[GridRow]:
    with path.open("rb") as file:
        written: Iterator[Any] = repeat(())
        if formulas:
            twin = _open(file, values=False)[sheet.title]
            twin.reset_dimensions()
            written = twin.iter_rows(max_col=width)
        for number, (row, sources) in enumerate(zip(sheet.iter_rows(max_col=width), written, strict=False), 1):
            if number > _LAST_ROW:
                raise ForecastError(f"it has rows beyond {_LAST_ROW:,}, where a worksheet ends.")
            cells = [_shown(cell) for cell in row]
            for place, source in enumerate(sources):
                if source.data_type == "f" and row[place].value is None and row[place].data_type == "n":
                    cells[place] = UNCALCULATED
            if any(cells):
                yield number, cells


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) in (int, float):
        code = cell.number_format
        # In quotes or after a backslash the sign is decoration, and the number was not scaled.
        if "%" in code:
            return f"{value}%" if re.search(r'"[^"]*%[^"]*"|\\%', code) else f"{Decimal(repr(value)).scaleb(2):f}%"
        if code.startswith("00") and not code.strip("0") and value == int(value):
            return str(int(value)).zfill(len(code))
    return cell_text(value)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((place for place, cell in enumerate(cells, 1) if cell), default=0)]


def _unmerged(rows: Iterator[GridRow], merged: set[bytes]) -> Iterator[GridRow]:
    """Repeats a cell that is merged downwards in each row that it spans."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for column, top, _, bottom in (range_boundaries(cells.decode()) for cells in merged):
        starts.setdefault(top, []).append((column - 1, bottom))
    spans: list[tuple[int, int, str]] = []
    for number, cells in rows:
        if spans or number in starts:
            begun = ((place, last, cells[place]) for place, last in starts.get(number, ()) if place < len(cells))
            spans = [span for span in chain(spans, begun) if span[1] >= number]
            filled = {place: text for place, _, text in spans}
            cells = [filled.get(place, cell) for place, cell in enumerate(cells)]
        yield number, cells
