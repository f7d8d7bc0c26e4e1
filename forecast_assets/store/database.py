"""DuckDB over the records: in memory for the program, and as a file of views for analysts."""

import re
import secrets
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from forecast_assets.errors import ForecastError
from forecast_assets.store.files import Files, write_whole
from forecast_assets.store.remote import RemoteReader
from forecast_assets.store.schema import Result, View
from forecast_assets.store.sql import all_views, fitted, hidden_batches, literal, needed, quoted
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.common import BATCHES
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Database:
    """Queries over the views. Each sees every file written so far, and may run on any thread."""

    def __init__(self, files: Files, memory_limit: str | None = None) -> None:
        self.files = files
        self.views = all_views(files)
        self._memory_limit = memory_limit
        self._lock = threading.Lock()
        self._shared: duckdb.DuckDBPyConnection | None = None
        self._table_of = {name: t for t in all_tables().values() for name in (t.current, f"{t.name}_history")}
        # The SQL that each view of the shared connection has, and the hidden batches by a listing of their files.
        self._created: dict[str, str] = {}
        self._hidden: tuple[list[str], list[str]] = ([], [])
        self._reader = RemoteReader(files.fs)

    def query(self, sql: str, parameters: Parameters = None, **inputs: Any) -> "pa.Table":
        """The result as Arrow. Keyword arguments are Arrow tables or DataFrames that the query can name."""
        with self.session(sql, **inputs) as session:
            return session.sql(sql, params=parameters).to_arrow_table()

    def frame(self, sql: str, parameters: Parameters = None, **inputs: Any) -> "pd.DataFrame":
        with self.session(sql, **inputs) as session:
            return session.execute(sql, parameters).df()

    def rows(self, sql: str, parameters: Parameters = None, **inputs: Any) -> list[dict[str, Any]]:
        return self.query(sql, parameters, **inputs).to_pylist()

    def value(self, sql: str, parameters: Parameters = None, **inputs: Any) -> Any:
        """The first column of the first row, or None if there is no row."""
        with self.session(sql, **inputs) as session:
            row = session.execute(sql, parameters).fetchone()
        return row[0] if row else None

    @contextmanager
    def session(self, mentioning: str, **inputs: Any) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection for several statements, with its own temporary tables and the views that the text names.

        Views are created on first use, which keeps a small query quick and one damaged table from blocking the rest.
        """
        try:
            with self._lock:
                self._shared = self._shared or self._open(self._reader)
                self._reader.look_again(remember=True)
                self._create_views(self._shared, needed(self.views, re.findall(r"\w+", mentioning.lower())))
                session = self._shared.cursor()
            with session:
                for name, rows in inputs.items():
                    session.register(name, rows)
                yield session
        except duckdb.Error as error:
            self._blame_damaged_file(error)
            raise

    def connect(self, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
        """A new connection with every view and every comment. The caller closes it."""
        reader = RemoteReader(self.files.fs)
        reader.look_again(remember=True)
        connection = self._open(reader, path)
        connection.begin()
        for view in needed(self.views, self.views):
            connection.execute(f"CREATE VIEW {view.name} AS {view.sql}")
        listing = "SELECT table_name, list(column_name) FROM duckdb_columns() WHERE NOT internal GROUP BY ALL"
        for name, columns in connection.execute(listing).fetchall():
            comments = self.views[name].comments
            statements = [f"COMMENT ON VIEW {name} IS {literal(self.views[name].doc)}"] + [
                f"COMMENT ON COLUMN {name}.{quoted([column])} IS {literal(comments[column])}"
                for column in columns
                if column in comments
            ]
            connection.execute(";".join(statements))
        connection.commit()
        reader.look_again(remember=False)
        return connection

    def refresh_catalogue(self, path: Path) -> None:
        """Rewrite the analysts' file if it is missing, or the views or the folder's location have changed."""
        stamp = path.with_name(f".{path.name}.stamp")
        wanted = digest([(view.name, view.doc, view.sql, view.comments) for view in self.views.values()]).encode()
        if path.exists() and stamp.exists() and stamp.read_bytes() == wanted:
            return
        try:
            # Built aside and renamed, since an analyst's open connection would block a write in place.
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
                draft = Path(folder, path.name)
                self.connect(str(draft)).close()
                draft.replace(path)
            write_whole(stamp, wanted)
        except (OSError, duckdb.Error) as error:
            notice(f"Could not refresh {path}: {str(error).splitlines()[0]}. The next command tries again.")

    def _create_views(self, shared: duckdb.DuckDBPyConnection, views: list[View]) -> None:
        quicker = self._fitted(shared, views) if self.files.local else {}
        for view in views:
            if self._created.get(view.name) != (sql := quicker.get(view.name, view.sql)):
                shared.execute(f"CREATE OR REPLACE VIEW {view.name} AS {sql}")
                self._created[view.name] = sql

    def _fitted(self, shared: duckdb.DuckDBPyConnection, views: list[View]) -> dict[str, str]:
        tables = {self._table_of[view.name] for view in views if view.name in self._table_of}
        listed = {table: self.files.of(table) for table in tables}
        # Batches last: judged by an older list, the rows of an import that has just begun would pass for finished.
        if (
            not all(isinstance(table, Result) for table in tables)
            and (now := self.files.of(BATCHES)) != self._hidden[0]
        ):
            self._hidden = now, sorted(batch for (batch,) in shared.execute(hidden_batches(self.files)).fetchall())
        each = (fitted(self.files, table, names, self._hidden[1]) for table, names in listed.items())
        return {name: sql for found in each for name, sql in found.items()}

    def _open(self, reader: RemoteReader, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(path)
        connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
        # The planner takes a table's size from its empty seed file, and would run an as-of join as a nested loop.
        connection.execute("SET GLOBAL asof_loop_join_threshold = 0")
        # The default is a folder in the working directory, shared by every process that runs there.
        spill = Path(tempfile.gettempdir(), f"forecast-{secrets.token_hex(8)}")
        connection.execute(f"SET temp_directory = {literal(str(spill))}")
        if self._memory_limit:
            connection.execute(f"SET memory_limit = {literal(self._memory_limit)}")
        if not self.files.local:
            connection.register_filesystem(reader)
        return connection

    def _blame_damaged_file(self, error: duckdb.Error) -> None:
        # DuckDB names the file for some kinds of damage only, and under its most general exceptions.
        if type(error) not in (duckdb.Error, duckdb.IOException, duckdb.InvalidInputException):
            return
        if damaged := self.files.damaged():
            raise ForecastError(
                f"Damaged record file: {', '.join(map(self.files.address, damaged))}. Restore it from a backup, "
                "or move it out of the folder to go on without its rows. Views that do not read it still work."
            ) from error
