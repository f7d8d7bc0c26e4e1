"""DuckDB over the records: in memory for the program, and as a file of views for analysts."""

import os
import re
import secrets
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from forecast_assets.errors import ForecastError
from forecast_assets.store.files import Files, write_whole
from forecast_assets.store.remote import RemoteReader
from forecast_assets.store.schema import Result, Row, Table, View
from forecast_assets.store.sql import (
    all_views,
    empty_macros,
    hidden_transactions,
    listed_hidden_macro,
    listed_view,
    literal,
    needed,
    pattern_macros,
    quoted,
    scan,
)
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.common import TRANSACTIONS
from forecast_assets.utils.disk import full_disk_error
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Parameters = Sequence[Any] | Mapping[str, Any] | None
T = TypeVar("T")

# Begins the name of a folder for what does not fit in memory. The process id follows.
SPILL = ".spill-"

# DuckDB recommends a relation instead, which is planned twice. Planning is most of the time of most of our queries.
warnings.filterwarnings("ignore", "Arrow output on a DB-API result makes an extra copy", module=__name__)


class MergedCopyLost(ForecastError):
    """A query failed on a merged copy that was damaged or deleted. The next one reads the records instead."""


class Database:
    """Queries over the views. Each sees every file written so far, and may run on any thread."""

    def __init__(self, files: Files, memory_limit: str | None = None) -> None:
        self.files = files
        self.views = all_views()
        self._memory_limit = memory_limit
        self._lock = threading.Lock()
        self._shared: duckdb.DuckDBPyConnection | None = None
        self._table_of = {name: t for t in all_tables().values() for name in (t.current, t.history)}
        # The SQL of each view that the shared connection has, and the files from which its `is_hidden` was defined.
        self._defined: dict[str, str] = {}
        self._transaction_files: list[str] | None = None
        self._remembered: dict[str, tuple[str, pa.Table]] = {}

    def query(self, sql: str, parameters: Parameters = None, **inputs: Any) -> "pa.Table":
        """The result as Arrow. Keyword arguments are Arrow tables or DataFrames that the query can name."""
        return self.in_session(sql, lambda session: session.execute(sql, parameters).to_arrow_table(), inputs)

    def frame(self, sql: str, parameters: Parameters = None, **inputs: Any) -> "pd.DataFrame":
        return self.in_session(sql, lambda session: session.execute(sql, parameters).df(), inputs)

    def rows(self, sql: str, parameters: Parameters = None, **inputs: Any) -> list[Row]:
        return self.query(sql, parameters, **inputs).to_pylist()

    def value(self, sql: str, parameters: Parameters = None, **inputs: Any) -> Any:
        """The first column of the first row, or None if there is no row."""
        row = self.in_session(sql, lambda session: session.execute(sql, parameters).fetchone(), inputs)
        return row[0] if row else None

    def remembered(self, sql: str, parameters: Parameters = None) -> "pa.Table":
        """As `query`, for one that is asked repeatedly. Its result is kept until a table that it reads gains a file."""
        key, state = f"{sql} {parameters!r}", self.fingerprint(sql)
        if (kept := self._remembered.get(key)) is None or kept[0] != state:
            kept = self._remembered[key] = state, self.query(sql, parameters)
        return kept[1]

    def fingerprint(self, sql: str) -> str:
        """A hash that changes when a table that the SQL reads gains or loses a file, or one of its views is changed."""
        views = self._views_in(sql)
        files = [self.files.of(table) for table in (*self._tables_of(views), TRANSACTIONS)]
        return digest(files, [view.sql for view in views])

    def current_forecasters(self) -> dict[str, Row]:
        """Each stored forecaster's current version, by name."""
        return {row["forecaster"]: row for row in self.remembered("FROM current_forecasters").to_pylist()}

    def in_session(
        self, mentioning: str, read: Callable[[duckdb.DuckDBPyConnection], T], inputs: Mapping[str, Any]
    ) -> T:
        """Call `read` with a session, and once more if a merged copy was lost."""
        with suppress(MergedCopyLost), self.session(mentioning, **inputs) as session:
            return read(session)
        with self.session(mentioning, **inputs) as session:
            return read(session)

    @contextmanager
    def session(self, mentioning: str, **inputs: Any) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection for several statements, with its own temporary tables and the views that the text names.

        Views are created on first use, which keeps a small query quick and one damaged table from blocking the rest.
        """
        try:
            with self._lock:
                self._shared = self._shared or self._open()
                self._prepare(self._shared, mentioning)
                session = self._shared.cursor()
            with session:
                for name, rows in inputs.items():
                    session.register(name, rows)
                yield session
        except duckdb.Error as error:
            if full := full_disk_error(error):
                raise full from error
            self._explain_damaged_file(error)
            raise

    def connect(self, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
        """A new connection with every view and every comment. It sees later files too. The caller closes it."""
        connection = self._open(path)
        connection.begin()
        # The views are created over empty tables, so that this takes no longer on a large archive.
        connection.execute(empty_macros())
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
        connection.execute(pattern_macros(self.files))
        connection.commit()
        return connection

    def refresh_catalogue(self, path: Path) -> None:
        """Rewrite the analysts' file if it is missing, or the views, the merged copies or the location have changed."""
        stamp = path.with_name(f".{path.name}.stamp")
        views = [(view.name, view.doc, view.sql, view.comments) for view in self.views.values()]
        wanted = digest(views, pattern_macros(self.files)).encode()
        if path.exists() and stamp.exists() and stamp.read_bytes() == wanted:
            return
        try:
            # Built elsewhere: an analyst's open connection would block a write in place, and DuckDB cannot write a
            # database under a folder with a `?` in its name.
            with tempfile.TemporaryDirectory(prefix="forecast-") as folder:
                self.connect(str(draft := Path(folder, path.name))).close()
                write_whole(path, draft.read_bytes())
            write_whole(stamp, wanted)
        except (OSError, duckdb.Error) as error:
            notice(f"Could not refresh {path}: {str(error).splitlines()[0]}. The next command tries again.")

    def _views_in(self, sql: str) -> list[View]:
        return needed(self.views, re.findall(r"\w+", sql.lower()))

    def _tables_of(self, views: list[View]) -> list[Table]:
        return list(dict.fromkeys(self._table_of[view.name] for view in views if view.name in self._table_of))

    def _prepare(self, shared: duckdb.DuckDBPyConnection, mentioning: str) -> None:
        """Define the views that the text needs, over the files that exist now."""
        views = self._views_in(mentioning)
        names = {table.name: self.files.of(table) for table in self._tables_of(views)}
        # After the listing: judged by an older list, the rows of an import that has just begun would pass for finished.
        # And before the views, since other threads may bind a query between any two definitions.
        if "is_hidden" in mentioning or not all(isinstance(table, Result) for table in self._tables_of(views)):
            self._define_hidden(shared)
        for view in views:
            table = self._table_of.get(view.name)
            sql = listed_view(self.files, table, view.name, names[table.name]) if table else view.sql
            if self._defined.get(view.name) != sql:
                # Forgotten first, in case the program is interrupted just after the view has been replaced.
                self._defined.pop(view.name, None)
                shared.execute(f"CREATE OR REPLACE VIEW {view.name} WITH (defer_binding) AS {sql}")
                self._defined[view.name] = sql

    def _define_hidden(self, shared: duckdb.DuckDBPyConnection) -> None:
        if (names := self.files.of(TRANSACTIONS)) != self._transaction_files:
            sql = hidden_transactions(scan(self.files, TRANSACTIONS, names))
            found = shared.execute(sql).fetchall() if names else []
            shared.execute(listed_hidden_macro(sorted(hidden for (hidden,) in found)))
            self._transaction_files = names

    def _open(self, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(path)
        connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
        # The planner takes a table's size from its first file, and might run an as-of join as a nested loop.
        connection.execute("SET GLOBAL asof_loop_join_threshold = 0")
        # The default is a folder in the working directory, shared by every process that runs there.
        # In a home it goes under data/, since DuckDB lets every user read what it spills.
        parent = self.files.merged.folder.parent if self.files.merged.folder else tempfile.gettempdir()
        spill = Path(parent, f"{SPILL}{os.getpid()}-{secrets.token_hex(8)}")
        connection.execute(f"SET temp_directory = {literal(str(spill))}")
        if self._memory_limit:
            connection.execute(f"SET memory_limit = {literal(self._memory_limit)}")
        if not self.files.local:
            connection.register_filesystem(RemoteReader(self.files))
        return connection

    def _explain_damaged_file(self, error: duckdb.Error) -> None:
        # DuckDB names the file for some kinds of damage only, and under its most general exceptions.
        if type(error) not in (duckdb.Error, duckdb.IOException, duckdb.InvalidInputException):
            return
        if self.files.discard_lost_copies():
            raise MergedCopyLost(
                f"A merged copy in {self.files.merged.folder} was damaged or deleted while it was being read. "
                "It was only a cache: run the command again."
            ) from error
        self.files.require_readable()
