"""The SQL that reads a table's files, and each table's two views.

The program lists the files before each query, and its views name them. An analyst's connection cannot do that, so its
views read through macros that find the files by pattern. Both read merged copies in place of the files they cover.
"""

import glob
from collections.abc import Iterable, Iterator, Sequence

from forecast_assets.store.files import SEED_FILE, Files
from forecast_assets.store.schema import Result, Table, View
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.common import TRANSACTIONS
from forecast_assets.store.views.results import ACROSS_TYPES
from forecast_assets.utils.modules import modules_in


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(names: Iterable[str]) -> str:
    """Column names as a SQL list."""
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def file_list(addresses: Iterable[str]) -> str:
    return "[" + ", ".join(literal(glob.escape(address)) for address in addresses) + "]"


def pattern(files: Files, table: Table) -> str:
    return literal(glob.escape(files.address(table.name)) + "/*.parquet")


def read(table: Table, source: str, *options: str) -> str:
    """A FROM item with the table's declared columns. One that a file was written without reads as null."""
    columns = ", ".join(
        f'{c.name}={{name: {c.name}, type: "{c.sql_type}", default_value: NULL}}' for c in table.all_columns
    )
    # Cast from text, which every query binds sooner than it would a struct for each column.
    schema = f"{literal('{' + columns + '}')}::MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"
    # A folder such as `run=3` on the way to the records is no column.
    return f"read_parquet({', '.join((source, f'schema = {schema}', 'hive_partitioning = false', *options))})"


def scan(files: Files, table: Table, names: Sequence[str] | None = None, *, large: bool = False) -> str:
    """A FROM item with the rows of the named files, or else of all that the table has now, withdrawn ones included.

    `large` makes a join stream this table, not hold it in memory.
    """
    names = files.of(table) if names is None else names
    copies = files.merged.intact(table, names)
    loose = sorted(set(names).difference(*(copy.covers for copy in copies))) if names else [f"{table.name}/{SEED_FILE}"]
    source = file_list([*(str(copy.path) for copy in copies), *map(files.address, loose)])
    return read(table, source, "explicit_cardinality = 1000000000") if large else read(table, source)


def is_hidden(table: Table) -> str:
    """Whether a scanned row's transaction is unfinished or withdrawn. List the files before opening the session."""
    return "false" if table is TRANSACTIONS else "is_hidden(batch_id)"


def hidden_transactions(rows: str) -> str:
    return f"SELECT batch FROM {rows} GROUP BY batch HAVING arg_max(state, recorded_at) <> 'committed'"


def latest_per(key: Iterable[str], order: str = "recorded_at DESC") -> str:
    return f"QUALIFY row_number() OVER (PARTITION BY {quoted(key)} ORDER BY {order}) = 1"


def all_views() -> dict[str, View]:
    generated = [view for table in all_tables().values() for view in _views_of(table)]
    declared = (value for module in modules_in("forecast_assets.store.views") for value in vars(module).values())
    return {view.name: view for view in (*generated, *declared) if isinstance(view, View)} | ACROSS_TYPES


def needed(views: dict[str, View], names: Iterable[str]) -> list[View]:
    """The named views and those that they read, each after the ones it depends on."""
    ordered: dict[str, View] = {}

    def visit(name: str) -> None:
        if name in views and name not in ordered:
            for source in views[name].reads:
                if source != name:
                    visit(source)
            ordered[name] = views[name]

    for name in names:
        visit(name)
    return list(ordered.values())


def listed_view(files: Files, table: Table, view: str, names: Sequence[str]) -> str:
    """The program's SQL for one of a table's two views. It is right while the table has exactly these files."""
    if not names:
        return _no_rows(table) if view == table.current else _history(table, f"({_no_rows(table)})")
    if view == table.history:
        return _history(table, scan(files, table, names))
    if isinstance(table, Result):
        return f"FROM {scan(files, table, names[-1:])}"
    # DuckDB takes a tenth of a millisecond for each column that a scan declares, each time that it plans a query.
    return _latest_rows(table, scan(files, table, names), scan(files, table.with_only(table.key), names))


def listed_hidden_macro(hidden: Sequence[str]) -> str:
    """Defines `is_hidden`, which the views ask of each row's batch_id, from a list of the hidden transactions."""
    return _macro("is_hidden(id)", f"id IN ({', '.join(map(literal, hidden))})" if hidden else "false")


def empty_macros() -> str:
    """Defines the analysts' macros with no rows, so that views can be created without opening a file."""
    rows = {head: _no_rows(table) for table in all_tables().values() for head in _macro_heads(table)}
    return ";".join([listed_hidden_macro([]), *(_macro(head, f"TABLE {sql}") for head, sql in rows.items())])


def pattern_macros(files: Files) -> str:
    """Defines the analysts' macros. They stay right whatever is written later, and whichever copies are deleted."""
    macros = [
        _macro(head, f"TABLE {sql}")
        for table in all_tables().values()
        for head, sql in zip(_macro_heads(table), _pattern_queries(files, table), strict=True)
    ]
    return ";".join([*macros, _macro("is_hidden(id)", f"id IN ({hidden_transactions('stored_batches()')})")])


def _macro(head: str, body: str) -> str:
    return f"CREATE OR REPLACE MACRO {head} AS {body}"


def _macro_heads(table: Table) -> list[str]:
    stored = f"stored_{table.name}()"
    return [stored, f"newest_{table.name}()"] if isinstance(table, Result) else [stored]


def _pattern_queries(files: Files, table: Table) -> list[str]:
    every = pattern(files, table)
    rows = f"FROM {read(table, every)}"
    if isinstance(table, Result):
        # Chosen by file name, since an edition with no rows must also replace the one before it.
        return [rows, f"{rows} WHERE filename = (SELECT max(file) FROM glob({every})) ORDER BY file_row_number"]
    if not (copies := files.merged.chosen(table)):
        return [rows]
    # With the seed, so that the scan still has its columns once every copy is deleted.
    merged = file_list([*(str(copy.path) for copy in copies), files.address(f"{table.name}/{SEED_FILE}")])
    lists = file_list(str(copy.list_path) for copy in copies)
    # DuckDB does not open the files that a filter on `filename` rules out.
    with_copies = f"""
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
    return [with_copies]


def _views_of(table: Table) -> Iterator[View]:
    """A table's two views, as analysts have them."""
    rows = f"stored_{table.name}()"
    if isinstance(table, Result):
        current, about, columns = f"FROM newest_{table.name}()", f"Every edition of {table.name}.", {}
    else:
        current = _latest_rows(table, rows, rows)
        about = f"Every row ever written to {table.name}, superseded and withdrawn ones included."
        columns = {"withdrawn": "True if its transaction was undone or never finished."}
    yield View(table.current, doc=table.doc, like=(table,), sql=current)
    yield View(table.history, doc=about, like=(table,), columns=columns, sql=_history(table, rows))


def _latest_rows(table: Table, rows: str, keys: str) -> str:
    """The latest visible row for each key. `keys` has the same rows as `rows`, and may lack their other columns."""
    hidden = is_hidden(table)
    defaults = [f"coalesce(r.{c.name}, {literal(c.default)}) AS {c.name}" for c in table.columns if c.default]
    replaced = f"REPLACE ({', '.join(defaults)})" if defaults else ""
    # Few keys are ever superseded. Finding those and streaming the rest is several times quicker than a window.
    return f"""
        SELECT r.* {replaced} FROM {rows} r LEFT JOIN (
            SELECT {quoted(table.key)}, max(recorded_at) AS newest
            FROM {keys} WHERE NOT {hidden} GROUP BY ALL HAVING count(*) > 1
        ) USING ({quoted(table.key)})
        WHERE NOT {hidden} AND coalesce(recorded_at = newest, true) AND {table.where or "true"}
    """


def _history(table: Table, rows: str) -> str:
    return f"FROM {rows}" if isinstance(table, Result) else f"SELECT *, {is_hidden(table)} AS withdrawn FROM {rows}"


def _no_rows(table: Table) -> str:
    nulls = ", ".join(f"NULL::{column.sql_type} AS {quoted([column.name])}" for column in table.all_columns)
    return f"SELECT {nulls} WHERE false"
