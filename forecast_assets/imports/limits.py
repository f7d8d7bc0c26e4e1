"""Limits on what is imported. They lie far above real use, and keep a broken or hostile file from filling memory."""

from forecast_assets.errors import ForecastError

MB = 2**20
FILE_BYTES = 1024 * MB
# One JSON document is parsed whole, unlike every other format.
JSON_BYTES = 256 * MB
UNPACKED_BYTES = 1024 * MB
# Any workbook within these four imports in 2 GB, as benchmarks/workbooks.py shows. Styles cost the most for each tag.
WORKBOOK_BYTES = 128 * MB
WORKBOOK_CELL_TAGS = 4_000_000
WORKBOOK_OTHER_TAGS = 300_000
WORKBOOK_CELLS = 1_200_000
QUERY_BYTES = 2048 * MB
PACK_BYTES = 8192 * MB
ROWS = 10_000_000
COLUMNS = 2_000
CELLS = 100_000_000
FIELD_CHARACTERS = 1_000_000
NAME_CHARACTERS = 500
OPTIONS = 1_000
NESTING = 50
ROWS_ABOVE_HEADER = 50


def require_size(size: int, limit: int, what: str = "it", advice: str = "Split it.") -> None:
    if size > limit:
        raise ForecastError(f"{what} holds {size / MB:,.0f} MB, and the limit is {limit // MB:,} MB. {advice}".strip())


def require_shape(rows: int, columns: int) -> None:
    for count, limit, what in ((columns, COLUMNS, "columns"), (rows, ROWS, "rows"), (rows * columns, CELLS, "cells")):
        if count > limit:
            raise ForecastError(f"it has more than {limit:,} {what}, which is the limit. Split it.")
