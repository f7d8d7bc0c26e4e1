"""The SQL of every view, generated for one records folder."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from forecast_assets.store.files import SEED_FILE, Files
from forecast_assets.store.schema import Result, Table, View
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.common import BATCHES
from forecast_assets.utils.discovery import modules_in

# A table with more files is read by its pattern, so that the SQL of a view stays short.
_MOST_NAMED_FILES = 100


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(names: Iterable[str]) -> str:
    """Column names as a SQL list."""
    return ", ".join('"' + name.replace('"', '""') + '"' for name in names)


def scan(files: Files, table: Table, names: Iterable[str] | None = None, *, large: bool = False) -> str:
    """A FROM item that reads the named files of a table, or else all of them, withdrawn rows included.

    The planner takes every table for empty, like its seed file. `large` makes a join stream this one, not hold it.
    """
    if names is None:
        source = _pattern(files, table)
    else:
        source = "[" + ", ".join(literal(glob.escape(files.address(name))) for name in names) + "]"
    # A folder such as `run=3` on the way to the records is no column.
    options = f"{_declared(table)}, hive_partitioning = false{', explicit_cardinality = 1000000000' * large}"
    return f"read_parquet({source}, {options})"


def visible(files: Files, table: Table) -> str:
    """The condition that a row's batch is neither unfinished nor withdrawn."""
    return "true" if table is BATCHES else f"batch_id NOT IN ({hidden_batches(files)})"


def hidden_batches(files: Files) -> str:
    return f"SELECT batch FROM {scan(files, BATCHES)} GROUP BY batch HAVING arg_max(state, recorded_at) <> 'committed'"


def latest_per(key: Iterable[str], order: str = "recorded_at DESC") -> str:
    return f"QUALIFY row_number() OVER (PARTITION BY {quoted(key)} ORDER BY {order}) = 1"


def all_views(files: Files) -> dict[str, View]:
    generated = [view for table in all_tables().values() for view in _views_of(files, table)]
    declared = (value for module in modules_in("forecast_assets.store.views") for value in vars(module).values())
    return {view.name: view for view in (*generated, *declared) if isinstance(view, View)}


def fitted(files: Files, table: Table, names: Sequence[str], hidden: Sequence[str]) -> dict[str, str]:
    """SQL for a table's views that is quicker to plan, and right for as long as it has only the named files.

    `hidden` are the batches that were unfinished or withdrawn at some moment after those files were listed.
    """
    rows = scan(files, table, names or [f"{table.name}/{SEED_FILE}"])
    if isinstance(table, Result):
        newest = literal(PurePosixPath(names[-1]).stem) if names else "NULL"
        return {table.current: _edition(scan(files, table, names[-1:]) if names else rows, newest)}
    if len(names) > _MOST_NAMED_FILES:
        return {}
    shown = "true" if names else "false"
    if names and hidden and table is not BATCHES:
        shown = f"batch_id NOT IN ({', '.join(map(literal, hidden))})"
    # A file's rows share one recorded_at, so none supersedes another.
    alone = f"SELECT * FROM {rows} WHERE {shown} AND {table.where or 'true'}"
    return {
        table.current: _latest(table, rows, shown) if len(names) > 1 else alone,
        f"{table.name}_history": _history(rows, shown),
    }


def needed(views: dict[str, View], names: Iterable[str]) -> list[View]:
    """The named views and those that they read, each after the ones it depends on."""
    ordered: dict[str, View] = {}

    def visit(name: str) -> None:
        if name in views and name not in ordered:
            for source in re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", views[name].sql, re.IGNORECASE):
                if source != name:
                    visit(source)
            ordered[name] = views[name]

    for name in names:
        visit(name)
    return list(ordered.values())


def _declared(table: Table) -> str:
    """The option that gives a scan the declared columns. One that a file was written without reads as null."""
    each = (
        f"{literal(column.name)}: {{name: {literal(column.name)}, type: '{column.sql_type}', default_value: NULL}}"
        for column in table.all_columns
    )
    return f"schema = MAP {{{', '.join(each)}}}"


def _pattern(files: Files, table: Table) -> str:
    return literal(glob.escape(files.address(table.name)) + "/*.parquet")


def _views_of(files: Files, table: Table) -> Iterator[View]:
    rows, shown = scan(files, table), visible(files, table)
    if isinstance(table, Result):
        # Chosen by file name, since an edition with no rows must also replace the one before it.
        current = _edition(rows, f"(SELECT max(parse_filename(file, true)) FROM glob({_pattern(files, table)}))")
        history, about = f"SELECT * FROM {rows}", f"Every edition of {table.name}."
        columns = {}
    else:
        current, history = _latest(table, rows, shown), _history(rows, shown)
        about = f"Every row ever written to {table.name}, superseded and withdrawn ones included."
        columns = {"withdrawn": "True if its batch was undone or never finished."}
    yield View(table.current, doc=table.doc, like=(table,), sql=current)
    yield View(f"{table.name}_history", doc=about, like=(table,), columns=columns, sql=history)


def _edition(rows: str, batch_id: str) -> str:
    return f"SELECT * FROM {rows} WHERE batch_id = {batch_id} ORDER BY file_row_number"


def _latest(table: Table, rows: str, shown: str) -> str:
    # Few keys are ever superseded. Finding those and streaming the rest is several times quicker than a window.
    return f"""
        SELECT r.* FROM {rows} r LEFT JOIN (
            SELECT {quoted(table.key)}, max(recorded_at) AS newest
            FROM {rows} WHERE {shown} GROUP BY ALL HAVING count(*) > 1
        ) USING ({quoted(table.key)})
        WHERE {shown} AND coalesce(recorded_at = newest, true) AND {table.where or "true"}
    """


def _history(rows: str, shown: str) -> str:
    return f"SELECT *, NOT ({shown}) AS withdrawn FROM {rows}"
