"""`--query`: reshapes a file with SQL, which sees the table `file` and no disk, network or archive."""

import re
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.columns import holds_identifiers, quoted_names
from forecast_assets.imports.readers.grid import Grid, cleaned, data_rows
from forecast_assets.imports.readers.parquet import grid_of_table, read_within
from forecast_assets.imports.values import without_missing
from forecast_assets.store.user_sql import explained

_CONFINED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": f"{limits.QUERY_BYTES // limits.MB}MiB",
}
# Neither takes 007, which is a name, nor more digits than the type can hold.
_NUMBERS = {
    pa.int64(): r"^-?(0|[1-9]\d{0,17})$",
    pa.float64(): r"^-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?$",
}
_MAY_BE_THOUSANDS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


def reshaped(grid: Grid, sql: str) -> Grid:
    """The query's result. Misshapen rows are left out of `file`, and are the caller's to report."""
    table = _file_table(grid)
    with duckdb.connect(config=_CONFINED) as connection:  # type: ignore[arg-type]
        connection.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
        connection.register("file", table)
        try:
            with explained("the --query failed"):
                statements = connection.extract_statements(sql)
                # PIVOT comes as two statements, of which the first only lists the values to pivot on.
                if not statements or statements[-1].type != duckdb.StatementType.SELECT:
                    raise ForecastError('--query takes one query that reads, such as "SELECT * FROM file".')
                result = connection.sql(sql).to_arrow_reader(10_000)
                found = read_within(result, result.schema, limits.UNPACKED_BYTES, "the query's result")
        except (OSError, pa.ArrowException) as error:
            raise ForecastError(f"the --query failed: {str(error).splitlines()[0]}") from None
        except ForecastError as error:
            about = f"It can read only the table `file`, whose columns are {quoted_names(table.column_names, 40)}."
            raise ForecastError(f"{error}\n{about}") from None
    if not found.num_rows:
        raise ForecastError("the --query gave no rows.")
    note = f"The query made {found.num_rows:,} rows of {table.num_rows:,}."
    made = replace(grid_of_table(found), unit="query row", notes=[*grid.notes, note], separator=grid.separator)
    if grid.suggests_decimal_commas:
        made.suggests_decimal_commas = True
        # A computed 1.234 gets a fourth decimal, so that it cannot pass for the file's own way of writing 1234.
        computed = {f.name for f in found.schema if pa.types.is_floating(f.type) or pa.types.is_decimal(f.type)}
        made.columns = [
            pc.replace_substring_regex(column, _MAY_BE_THOUSANDS, r"\10") if name in computed else column
            for name, column in zip(made.headers, made.columns, strict=True)
        ]
    return made


def _file_table(grid: Grid) -> pa.Table:
    columns = [cleaned(column) for column in grid.columns]
    misshapen = pc.is_in(pa.arange(0, len(grid.numbers)), pa.array(grid.misshapen, pa.int64()))
    kept = pc.and_not(data_rows(grid.headers, columns), misshapen)
    table: dict[str, pa.Array] = {}
    for number, (header, cells) in enumerate(zip(grid.headers, columns, strict=True), 1):
        if header or cells.null_count < len(cells):
            name = re.sub(r"\s+", " ", header) or f"column{number}"
            taken = name.lower() in map(str.lower, table)
            table[f"{name}_{number}" if taken else name] = _typed(
                header, cells.filter(kept), grid.suggests_decimal_commas
            )
    return pa.table(table)


def _typed(header: str, cells: pa.Array, doubt_points: bool) -> pa.Array:
    """A column of numbers as numbers, since as text 9 would be greater than 10. Ids and names stay text."""
    if holds_identifiers(header) or (
        doubt_points and pc.any(pc.match_substring_regex(cells, _MAY_BE_THOUSANDS)).as_py()
    ):
        return cells
    given = without_missing(cells)
    for kind, pattern in _NUMBERS.items():
        if pc.all(pc.match_substring_regex(given, pattern)).as_py():
            return given.cast(kind)
    return cells
