"""The ledger's tables, and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tenacity
from sqlalchemy.schema import CreateTable

from forecast_assets.errors import ForecastError

_LOCK_SECONDS = 30
_POSTGRES_LOCK = 0x666F7265

TABLES = sa.MetaData()


def _table(name: str, key: tuple[str, ...], /, **columns: Any) -> sa.Table:
    declared = [sa.Column(column, kind, nullable=False) for column, kind in columns.items()]
    return sa.Table(f"ledger_{name}", TABLES, *declared, sa.PrimaryKeyConstraint(*key))


_table("replies", ("key",), key=sa.Text, model=sa.Text, reply=sa.Text)
# Running totals, so that no question about money reads the replies.
_table("spend", ("scope",), scope=sa.Text, usd=sa.Double)
_table(
    "days",
    ("day", "model"),
    day=sa.Text,
    model=sa.Text,
    calls=sa.BigInteger,
    input_tokens=sa.BigInteger,
    output_tokens=sa.BigInteger,
    usd=sa.Double,
)
_table("shares", ("scope", "name"), scope=sa.Text, name=sa.Text, usd=sa.Double)
_table("holders", ("id",), id=sa.Text, host=sa.Text, pid=sa.BigInteger, started=sa.Double, seen_at=sa.Double)
_table("reservations", ("id", "scope"), id=sa.Text, scope=sa.Text, usd=sa.Double, holder=sa.Text)
# A call is listed from its reservation on, so that it outlives a kill. `holder` is emptied once it is known to be lost.
_table("lost_calls", ("id",), id=sa.Text, holder=sa.Text, call=sa.Text)
_table("batches", ("id",), id=sa.Text, batch=sa.Text)
_table("batch_calls", ("batch", "key"), batch=sa.Text, key=sa.Text, call=sa.Text)
# So that a batch which is open in the records and missing here is known to be lost, and not collected.
_table("closed_batches", ("id",), id=sa.Text)
_table("request_forms", ("model",), model=sa.Text, forms=sa.Text)
# Per model, address and prices: the dearest call of its last run that no price bounded, or 0.
_table("dearest_calls", ("model",), model=sa.Text, usd=sa.Double)
_table("leases", ("name",), name=sa.Text, holder=sa.Text)


def change(connection: sa.Connection, sql: str, *rows: Mapping[str, Any]) -> int:
    """Run a statement once for each row of parameters, which may be none. Returns how many rows it changed."""
    return connection.execute(sa.text(sql), rows).rowcount if rows else 0


class LedgerDatabase:
    def __init__(self, url: str) -> None:
        address = _parse(url)
        self._sqlite = address.get_backend_name() == "sqlite"
        self.name = str(address.database) if self._sqlite else f"{address.host or 'PostgreSQL'}/{address.database}"
        with self._explained():
            self._engine = _sqlite_engine(address) if self._sqlite else _postgres_engine(address)
        with self.reading() as connection:
            missing = TABLES.tables.keys() - set(sa.inspect(connection).get_table_names())
        if missing:
            with self.writing() as connection:
                for table in TABLES.sorted_tables:
                    connection.execute(CreateTable(table, if_not_exists=True))

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer overlaps, so that what it read still holds when it commits."""
        lock = "BEGIN IMMEDIATE" if self._sqlite else f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})"
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql(lock)
            yield connection

    def read(self, sql: str, **parameters: Any) -> Sequence[Any]:
        with self.reading() as connection:
            return connection.execute(sa.text(sql), parameters).all()

    def write(self, sql: str, *rows: Mapping[str, Any]) -> None:
        with self.writing() as connection:
            change(connection, sql, *rows)

    def now(self, connection: sa.Connection) -> float:
        """Seconds on the one clock that every user of the database shares."""
        if self._sqlite:
            return time.time()
        return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    def close(self) -> None:
        self._engine.dispose()

    def damaged(self, cause: object) -> ForecastError:
        return ForecastError(
            f"The reply cache {self.name} is damaged ({cause}).\nRestore it from a backup, or move it away with any "
            "-wal and -shm file: stored forecasts and open batches are kept, and only cached replies and the spend so "
            "far are lost."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", error)
            text = str(cause).strip().partition("\n")[0]
            code = getattr(cause, "sqlite_errorname", "")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self.damaged(text) from None
            if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")) or "No space left" in text:
                raise ForecastError(
                    f"The reply cache {self.name} cannot be written ({text}). Is the disk full?\n"
                    "Free some space and run again: the replies stored so far are kept."
                ) from None
            raise ForecastError(f"The reply cache {self.name} cannot be used: {text}") from None


def _parse(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address is None or address.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        # The address may hold a password, so it is not quoted.
        raise ForecastError("The reply cache's address must be sqlite:///FILE or postgresql://USER@HOST/DATABASE.")
    return address


def _sqlite_engine(address: sa.URL) -> sa.Engine:
    options = {"timeout": _LOCK_SECONDS, "isolation_level": None, "check_same_thread": False}
    if address.database in (None, "", ":memory:"):
        return sa.create_engine(address, connect_args=options, poolclass=sa.QueuePool, pool_size=1, max_overflow=0)
    Path(str(address.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(address, connect_args=options)
    sa.event.listen(engine, "connect", _use_write_ahead_log)
    return engine


# When two processes create the file at once, this statement reports a lock without waiting for it.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    wait=tenacity.wait_random(0.01, 0.1),
    stop=tenacity.stop_after_delay(_LOCK_SECONDS),
    reraise=True,
)
def _use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")


def _postgres_engine(address: sa.URL) -> sa.Engine:
    if "+" not in address.drivername:
        address = address.set(drivername="postgresql+psycopg2")
    # A machine that vanishes in mid-transaction must not keep the writers' lock.
    options = f"{address.query.get('options', '')} -c idle_in_transaction_session_timeout={_LOCK_SECONDS}s"
    try:
        return sa.create_engine(address, pool_pre_ping=True, connect_args={"connect_timeout": 10, "options": options})
    except ImportError:
        raise ForecastError("A reply cache in PostgreSQL needs the `scale` extra: uv sync --extra scale.") from None
