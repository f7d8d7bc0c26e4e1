"""Parquet. Its typed columns become the text that a clean CSV file would hold."""

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.readers.grid import Grid


def grid_of_table(table: pa.Table) -> Grid:
    limits.require_shape(table.num_rows, table.num_columns)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = [_texts(column) for column in table.columns]
    return Grid(
        [name.strip() for name in table.column_names], columns, pa.chunked_array([pa.arange(1, len(table) + 1)])
    )


def bounded_table(source: Path | pa.NativeFile, most_bytes: int, most_rows: int) -> pa.Table:
    """A Parquet file's rows, unless they would unpack to more than the limits."""
    try:
        with pq.ParquetFile(source) as file:
            about = file.metadata
            if about.num_rows > most_rows:
                raise ForecastError(f"it has more than {most_rows:,} rows, which is the limit. Split it.")
            limits.require_shape(0, about.num_columns)
            groups = (about.row_group(group) for group in range(about.num_row_groups))
            limits.require_size(sum(group.total_byte_size for group in groups), most_bytes, "unpacked, it")
            # The footer counts a repeated text once, so the true size shows only while reading.
            return read_within(file.iter_batches(512), file.schema_arrow, most_bytes, "unpacked, it")
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ForecastError(f"it is not a readable Parquet file: {str(error).splitlines()[0]}") from None


def read_within(chunks: Iterable[pa.RecordBatch], schema: pa.Schema, most_bytes: int, what: str) -> pa.Table:
    """Stops as soon as the chunks pass the limit. `what` names them in the error."""
    kept, size = [], 0
    for chunk in chunks:
        limits.require_size(size := size + chunk.nbytes, most_bytes, what)
        kept.append(chunk)
    return pa.Table.from_batches(kept, schema)


def _texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        zoned = column.type.tz is not None
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.timestamp("us"))
        # Data frames keep a column of bare dates as midnights.
        if not zoned and pc.all(pc.equal(column, pc.floor_temporal(column, unit="day"))).as_py():
            column = column.cast(pa.date32())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        # An id column with a gap is saved as floats, and Arrow would spell its large values with an exponent.
        if pc.all(pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))).as_py():
            column = column.cast(pa.int64())
    try:
        return pa.chunked_array([column.cast(pa.large_string()).combine_chunks()])
    except pa.ArrowException:
        return pa.chunked_array([list(map(_text, column.to_pylist()))], pa.large_string())


def _text(value: object) -> str | None:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)
