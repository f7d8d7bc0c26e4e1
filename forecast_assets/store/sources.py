"""The macros through which every view reads a table's files.

The program lists the files before each query, and names them. An analyst's connection cannot do that, so its macros
find the files by pattern. Both read merged copies in place of the files that those cover.
"""

from collections.abc import Sequence

from forecast_assets.store.files import SEED_FILE, Files
from forecast_assets.store.schema import Result, Table
from forecast_assets.store.sql import file_list, hidden_batches, literal, pattern, quoted, read, scan

Macros = dict[str, str]


def listed_macros(files: Files, table: Table, names: Sequence[str]) -> Macros:
    """Right for as long as the table has exactly the named files."""

    def rows(among: Sequence[str]) -> str:
        if among:
            return f"TABLE FROM {scan(files, table, among)}"
        nulls = ", ".join(f"NULL::{column.sql_type} AS {quoted([column.name])}" for column in table.all_columns)
        return f"TABLE SELECT {nulls} WHERE false"

    newest = {f"newest_{table.name}()": rows(names[-1:])} if isinstance(table, Result) else {}
    return {f"stored_{table.name}()": rows(names)} | newest


def listed_batches(hidden: Sequence[str]) -> Macros:
    return {"is_hidden(id)": f"id IN ({', '.join(map(literal, hidden))})" if hidden else "false"}


def pattern_macros(files: Files, table: Table) -> Macros:
    """Right whatever is written later, and whichever copies are deleted."""
    every = pattern(files, table)
    rows = f"FROM {read(table, every)}"
    if isinstance(table, Result):
        # Chosen by file name, since an edition with no rows must also replace the one before it.
        newest = f"{rows} WHERE filename = (SELECT max(file) FROM glob({every})) ORDER BY file_row_number"
        return {f"stored_{table.name}()": f"TABLE {rows}", f"newest_{table.name}()": f"TABLE {newest}"}
    if copies := files.merged.chosen(table):
        # With the seed, so that the scan still has its columns once every copy is deleted.
        merged = file_list([*(str(copy.path) for copy in copies), files.address(f"{table.name}/{SEED_FILE}")])
        lists = file_list(str(copy.list_path) for copy in copies)
        # DuckDB does not open the files that a filter on `filename` rules out.
        rows = f"""
            WITH covered AS (SELECT unnest(string_split(content, chr(10))) AS name FROM read_text({lists})),
            listed AS MATERIALIZED (
                SELECT file, '{table.name}/' || parse_filename(file) IN (FROM covered) AS covered FROM glob({every})
            ),
            copies AS MATERIALIZED (
                SELECT count(*) FILTER (covered) = {sum(len(copy.covers) for copy in copies)}
                    AND (SELECT count(*) FROM glob({merged})) = {len(copies) + 1} AS usable
                FROM listed
            )
            FROM {read(table, merged, "allow_empty = true")} WHERE (FROM copies)
            UNION ALL {rows} WHERE filename IN (SELECT file FROM listed, copies WHERE NOT (covered AND usable))
        """
    return {f"stored_{table.name}()": f"TABLE {rows}"}


def pattern_batches() -> Macros:
    return {"is_hidden(id)": f"id IN ({hidden_batches('stored_batches()')})"}


def definitions(macros: Macros) -> str:
    return ";".join(f"CREATE OR REPLACE MACRO {head} AS {body}" for head, body in macros.items())
