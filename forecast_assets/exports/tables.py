"""Writes a view or query as CSV, Parquet, xlsx, Markdown or LaTeX, and views as a standalone DuckDB file.

Text that looks like a formula or markup stays text. Records from an older release, or from a process that did not know
a secret, may hold one, so exports are redacted too.
"""

import csv
import math
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from forecast_assets.errors import ForecastError
from forecast_assets.exports.dictionary import is_history
from forecast_assets.exports.target import drafting
from forecast_assets.exports.typeset import typeset_table
from forecast_assets.home import Home
from forecast_assets.settings.section import nearest
from forecast_assets.store.rows import without_secrets
from forecast_assets.store.sql import literal, quoted
from forecast_assets.store.user_sql import explained, require_one_query
from forecast_assets.utils.clock import zoneless
from forecast_assets.utils.progress import notice
from forecast_assets.utils.safe_text import spreadsheet_safe

_CHUNK_ROWS = 50_000
SHEET_ROWS = 1_048_575
TYPESET_ROWS = 100_000
CELL_CHARACTERS = 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# One of DuckDB's row groups, which it then writes straight to the file.
_ROW_GROUP_ROWS = 122_880


def export_table(home: Home, what: str, out: Path, form: str) -> int:
    """Write a view, or the result of a query, and return the number of rows."""
    views = home.store.views
    if re.fullmatch(r"[\w.-]*", what):
        if what.lower() not in views:
            raise ForecastError(f"There is no view `{what}`. {nearest(what, views)}")
        sql, comments = f"SELECT * FROM {what}", views[what.lower()].comments
    else:
        # As a subquery, so that columns with one name are told apart.
        sql, comments = f"SELECT * FROM (\n{what.strip().rstrip(';')}\n)", {}
    with explained("The query failed"), drafting(home, out) as draft:
        require_one_query(sql)
        with home.store.session(sql) as session:
            reader = session.sql(sql).to_arrow_reader(_CHUNK_ROWS)
            fields = [f.with_metadata({"doc": comments[f.name]}) if f.name in comments else f for f in reader.schema]
            return _WRITERS[form](draft, pa.schema(fields), iter(reader))


def export_database(home: Home, out: Path, names: Sequence[str] = ()) -> int:
    """Write the named views, or else all but the histories, as tables with their comments. Returns how many."""
    views = home.store.views
    for name in set(names) - views.keys():
        raise ForecastError(f"There is no view `{name}`. {nearest(name, views)}")
    chosen = [views[name] for name in names or views if names or not is_history(name)]
    with (
        explained("The export failed"),
        drafting(home, out) as draft,
        # DuckDB cannot write a database under a folder with a `?` in its name.
        TemporaryDirectory(prefix="forecast-") as folder,
        closing(home.store.connect()) as connection,
    ):
        built = str(Path(folder, "export.duckdb"))
        # The oldest format that DuckDB still writes, so that a SQL client's older driver can open it.
        connection.execute(f"ATTACH {literal(built)} AS standalone (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        for view in chosen:
            table, comments, rows = f"standalone.{view.name}", view.comments, connection.view(view.name)
            connection.execute(f"CREATE TABLE {table} AS FROM {view.name} LIMIT 0")
            with connection.cursor() as writer:
                for chunk in rows.to_arrow_reader(_ROW_GROUP_ROWS):
                    writer.register("rows", without_secrets(chunk)).execute(f"INSERT INTO {table} FROM rows")
            statements = [f"COMMENT ON TABLE {table} IS {literal(view.doc)}"]
            statements += [
                f"COMMENT ON COLUMN {table}.{quoted([column])} IS {literal(comments[column])}"
                for column in rows.columns
                if column in comments
            ]
            connection.execute(";".join(statements))
        connection.execute("DETACH standalone")
        shutil.move(built, draft)
    return len(chosen)


def write_parquet(path: Path, schema: pa.Schema, chunks: Iterator[pa.RecordBatch]) -> int:
    count = 0
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for chunk in chunks:
            writer.write_batch(without_secrets(chunk).cast(schema))
            count += chunk.num_rows
    return count


def write_csv(path: Path, schema: pa.Schema, chunks: Iterator[pa.RecordBatch]) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_safe, schema.names))
        for chunk in chunks:
            writer.writerows(_rows(chunk, spreadsheet_safe))
            count += chunk.num_rows
    return count


def _write_xlsx(path: Path, schema: pa.Schema, chunks: Iterator[pa.RecordBatch]) -> int:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    kept, count, cut = [], 0, 0
    for chunk in chunks:
        kept.append(chunk)
        if (count := count + chunk.num_rows) > SHEET_ROWS:
            raise ForecastError(f"A worksheet holds {SHEET_ROWS:,} rows, and there are more. Use CSV or Parquet.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("data")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        nonlocal cut
        if isinstance(value, float) and not math.isfinite(value):
            return None
        # A spreadsheet would round a longer number.
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= 10**15):
            return value
        text = _NOT_IN_XML.sub("", str(value))
        cut += len(text) > CELL_CHARACTERS
        made = WriteOnlyCell(sheet, text[:CELL_CHARACTERS])
        # Left to itself, openpyxl stores "=..." as a formula and "#N/A" as an error.
        made.data_type = "s"
        return made

    sheet.append([cell(name) for name in schema.names])
    for row in (row for chunk in kept for row in _rows(chunk, cell)):
        sheet.append(row)
    book.save(path)
    if cut:
        notice(
            f"{cut:,} texts were cut to the {CELL_CHARACTERS:,} characters of a cell. CSV and Parquet keep them whole."
        )
    return count


def _write_typeset(form: str, path: Path, schema: pa.Schema, chunks: Iterator[pa.RecordBatch]) -> int:
    rows: list[tuple[Any, ...]] = []
    for chunk in chunks:
        if len(rows) + chunk.num_rows > TYPESET_ROWS:
            raise ForecastError(f"A table to read holds at most {TYPESET_ROWS:,} rows. Add a LIMIT, or use CSV.")
        rows += _rows(chunk, lambda value: value)
    path.write_bytes(typeset_table(form, schema.names, rows).encode())
    return len(rows)


def _rows(chunk: pa.RecordBatch, cell: Callable[[Any], Any]) -> Iterator[tuple[Any, ...]]:
    columns = without_secrets(chunk).columns
    return zip(*(map(cell, map(_scalar, column.to_pylist())) for column in columns), strict=True)


def _scalar(value: Any) -> Any:
    if isinstance(value, datetime):
        return zoneless(value) if value.tzinfo else value
    if value is None or isinstance(value, str | float | int | date | Decimal):
        return value
    return orjson.dumps(value, default=str).decode() if isinstance(value, list | dict) else str(value)


_WRITERS: dict[str, Callable[[Path, pa.Schema, Iterator[pa.RecordBatch]], int]] = {
    "csv": write_csv,
    "parquet": write_parquet,
    "xlsx": _write_xlsx,
    "markdown": partial(_write_typeset, "markdown"),
    "latex": partial(_write_typeset, "latex"),
}
