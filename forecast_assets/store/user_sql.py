"""SQL that a user typed: one reading statement, with errors that fit on a line or two."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from forecast_assets.errors import ForecastError
from forecast_assets.store.database import Database

_ABOUT_THE_CATALOGUE = re.compile(r"\b(show|information_schema|duckdb_\w+|pragma\w*|sqlite_master)\b", re.IGNORECASE)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn DuckDB's complaint about a user's SQL into a `ForecastError`."""
    try:
        yield
    except duckdb.Error as error:
        lines = str(error).split("\n\nLINE")[0].splitlines()
        raise ForecastError(f"{what}: {' '.join(line.strip() for line in lines[:2])}") from None


def require_one_query(sql: str, parser: duckdb.DuckDBPyConnection | None = None) -> None:
    """Given a connection to parse with, it spares DuckDB the opening of another."""
    statements = duckdb.extract_statements(sql, connection=parser)
    if len(statements) != 1 or statements[0].type not in (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN):
        raise ForecastError("Give one query that reads. Records change only through the other commands.")


def run_query(database: Database, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names, made distinct, and the rows."""
    with explained("The query failed"):
        if not _ABOUT_THE_CATALOGUE.search(sql):
            with suppress(duckdb.CatalogException):
                return database.in_session(sql, lambda session: _fetch(session, sql), {})
        # With every view present, DuckDB can list them, or suggest the one that was meant.
        with database.connect() as connection:
            return _fetch(connection, sql)


def _fetch(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    require_one_query(sql, connection)
    result = connection.execute(sql)
    seen: Counter[str] = Counter()
    names = []
    for name, *_ in result.description:
        names.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names, result.fetchall()
