"""Reads a table from a file. The format is told from the content, since names and extensions often lie."""

import re
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.columns import Matcher
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.readers.delimited import read_delimited
from forecast_assets.imports.readers.encoding import encoding_of
from forecast_assets.imports.readers.grid import Grid, empty_file
from forecast_assets.imports.readers.json_rows import read_json
from forecast_assets.imports.readers.parquet import read_parquet

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected workbook. Save it as xlsx or CSV, with no password",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": "a PDF. Give a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file",
}


def read_grid(path: Path, matcher: Matcher, options: ImportOptions) -> Grid:
    if not path.is_file():
        raise ForecastError(
            "it is not a regular file." if path.exists() else f"there is no such file in {path.parent}."
        )
    limits.require_size(path.stat().st_size, limits.FILE_BYTES)
    with path.open("rb") as file:
        signature = file.read(4)
    for mark, what in _UNREAD.items():
        if signature.startswith(mark):
            raise ForecastError(f"it is {what}.")
    if signature == b"PAR1":
        return read_parquet(path)
    if signature == b"PK\x03\x04":
        # openpyxl takes a while to import.
        from forecast_assets.imports.readers.workbook import read_workbook

        return read_workbook(path, matcher, options.sheet)
    return _read_text(path, matcher, encoding_of(path, options.encoding))


def _read_text(path: Path, matcher: Matcher, encoding: str) -> Grid:
    with path.open(encoding=encoding) as file:
        start = file.read(2 * limits.FIELD_CHARACTERS)
    if not start.strip():
        raise empty_file()
    if start.lstrip().startswith("```"):
        raise ForecastError("it begins with a code fence (```). Remove that line and the one at the end.")
    is_json = re.match(r'\s*(\{\s*["}]|\[\s*[\[{\]])', start) or path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    grid = (read_json if is_json else read_delimited)(path, encoding, start, matcher)
    if encoding == "cp1252":
        grid.notes.append("Read it as Windows-1252. If its accents come out wrong, give --encoding.")
    return grid
