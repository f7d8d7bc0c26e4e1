"""CSV and TSV. The separator is the one that splits some row into the expected column names."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.columns import Matcher
from forecast_assets.imports.readers.grid import EMPTY_FILE, Grid, GridRow, find_header, grid_of

_SEPARATORS = ",;\t|"


class _QuoteError(ForecastError):
    pass


def read_delimited(path: Path, encoding: str, start: str, matcher: Matcher) -> Grid:
    """`start` is the beginning of the file's text."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.FIELD_CHARACTERS))
    tops = {separator: _top(start, separator) for separator in _SEPARATORS}
    found = {separator: find_header(top, matcher) for separator, top in tops.items()}
    separator = max(found, key=lambda separator: found[separator][0])
    if not tops[separator]:
        raise ForecastError(EMPTY_FILE)
    number, header = tops[separator][found[separator][1]]
    # Checked first, so that a wrong header is reported quickly and not as an error in some row.
    matcher.check(header)

    def read(quoted: bool) -> Grid:
        with path.open(encoding=encoding) as file:
            rows = islice(_rows(_lines(file), separator, quoted), number, None)
            misshapen: dict[int, str] = {}
            grid = grid_of(header, _fitting(rows, list(header), separator, misshapen))
            return replace(grid, misshapen=misshapen, separator=separator)

    try:
        return read(quoted=True)
    except _QuoteError:
        # Many programs write tab-separated text with no quoting, so that a quote is only a character.
        if separator != "\t" or '\t"' in start.split("\n")[number - 1]:
            raise
        return read(quoted=False)


def _top(start: str, separator: str) -> list[GridRow]:
    top: list[GridRow] = []
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)
        top.extend(islice(enumerate(rows, 1), limits.ROWS_ABOVE_HEADER + 1))
    return top


def _lines(file: io.TextIOBase) -> Iterator[str]:
    longest = 16 * limits.FIELD_CHARACTERS
    while line := file.readline(longest):
        if len(line) == longest:
            raise ForecastError(f"a line is longer than the limit of {longest:,} characters.")
        yield line


def _rows(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[GridRow]:
    number = 0
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)  # type: ignore[arg-type]
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise ForecastError(
                f"row {number + 1:,} has a quote that is never closed, "
                f"or a field longer than the limit of {limits.FIELD_CHARACTERS:,} characters."
            ) from None
        raise _QuoteError(
            f'row {number + 1:,} has a quote that is never closed, or text after a closing one. In quotes, write "".'
        ) from None


def _fitting(
    rows: Iterable[GridRow], header: list[str], separator: str, misshapen: dict[int, str]
) -> Iterator[GridRow]:
    """Notes in `misshapen` each row that is too long, since its values would land under the wrong headers."""
    width = len(header)
    named = max((place for place, name in enumerate(header, 1) if name.strip()), default=width)
    for place, (number, cells) in enumerate(row for row in rows if row[1]):
        if len(cells) > width and any(map(str.strip, cells[named:])):
            advice = f"Put quotes around a value that holds {separator!r}."
            misshapen[place] = f"has {len(cells):,} fields, and the header has {width:,}. {advice}"
            yield number, [*cells[: width - 1], separator.join(cells[width - 1 :])]
        else:
            yield number, cells
