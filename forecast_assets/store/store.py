"""Writing records. Rows are only ever added, and adding what is already there adds nothing."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.store.database import Database
from forecast_assets.store.files import Files
from forecast_assets.store.rows import Rows, conform
from forecast_assets.store.schema import TEXT, TIME, Result, Table
from forecast_assets.store.sql import latest_per, quoted, scan, visible
from forecast_assets.store.tables.common import BATCHES
from forecast_assets.utils.clock import utc_now

_STAMP = "%Y%m%dT%H%M%S%f"


class Store(Database):
    """The archive. Rows may be dicts, a DataFrame or an Arrow table; their `known_at` defaults to now."""

    def __init__(
        self,
        url: str,
        memory_limit: str | None = None,
        now: Callable[[], datetime] = utc_now,
        merged: Path | None = None,
        **access: Any,
    ) -> None:
        files = Files(url, merged, **access)
        files.prepare()
        super().__init__(files, memory_limit)
        self.now = now
        # Each file that this object has written, with its table and number of rows.
        self.written: list[tuple[Table, str, int]] = []

    def add(self, table: Table, rows: Rows, per: tuple[str, ...] | None = None) -> int:
        """Store the rows that differ from the latest stored row with their key, and return how many did.

        With `per`, compare with the last known row per those columns, whatever its `known_at`: a market that is
        captured daily then gets a row only when its wording changes.
        """
        return self.write(table, self.changed(table, rows, per))

    def append(self, table: Table, rows: Rows) -> int:
        """Store rows that the caller knows to be new, without reading the table."""
        return self.write(table, conform(table, rows, self.now()))

    def publish(self, table: Result, rows: Rows) -> bool:
        """Make the rows the table's newest edition, unless they equal it. Returns whether they were new."""
        edition = conform(table, rows, self.now())
        listed = f"SELECT {quoted(c.name for c in table.columns)} FROM {{}} ORDER BY {quoted(table.key)}"
        if _same(self.query(listed.format("edition"), edition=edition), self.query(listed.format(table.current))):
            return False
        self._put(table, edition)
        return True

    @contextmanager
    def batch(self, kind: str, label: str) -> Iterator["Batch"]:
        """Writes that become visible together when the block ends, or never. `withdraw` can undo them."""
        batch = Batch(self, kind, label)
        yield batch
        if batch.added.total():
            batch.commit()

    def withdraw(self, batch_id: str) -> None:
        """Hide a batch's rows from every view but the histories. The rows that they superseded return."""
        found = self.rows("SELECT kind, label FROM batches WHERE batch = ? AND state = 'committed'", [batch_id])
        if not found:
            raise ForecastError(f"There is no import {batch_id} to undo.")
        self._mark(batch_id, "withdrawn", **found[0])

    def changed(self, table: Table, rows: Rows, per: tuple[str, ...] | None = None) -> pa.Table:
        """The rows that `add` would store."""
        incoming = conform(table, rows, self.now())
        if not incoming.num_rows or not self.files.of(table):
            return incoming
        key = per or table.key
        values = [column.name for column in table.columns if column.name not in key]
        latest = latest_per(key, "known_at DESC, recorded_at DESC") if per else latest_per(key)
        same = [f's."{name}" = i."{name}"' for name in key] + [f's."{n}" IS NOT DISTINCT FROM i."{n}"' for n in values]
        places = self.query(
            f"""
            WITH stored AS (
                SELECT {quoted([*key, *values])}
                FROM {scan(self.files, table)} SEMI JOIN incoming USING ({quoted(key)})
                WHERE {visible(self.files, table)} {latest}
            )
            SELECT i.place FROM incoming i ANTI JOIN stored s ON {" AND ".join(same)} ORDER BY i.place
            """,
            incoming=incoming.append_column("place", pa.arange(0, incoming.num_rows)),
        )
        return incoming.take(places["place"])

    def write(self, table: Table, conformed: pa.Table, batch_id: str | None = None) -> int:
        """Store rows that `changed` or `conform` returned, except those that would replace a final one."""
        if conformed.num_rows and table.final and self.files.of(table):
            conformed = self._unless_final(table, conformed)
        if conformed.num_rows:
            self._put(table, conformed, batch_id)
        return conformed.num_rows

    def _unless_final(self, table: Table, rows: pa.Table) -> pa.Table:
        places = self.query(
            f"""
            SELECT place FROM incoming SEMI JOIN (
                FROM {scan(self.files, table)} WHERE {table.final} AND {visible(self.files, table)}
            ) USING ({quoted(table.key)})
            """,
            incoming=rows.select(table.key).append_column("place", pa.arange(0, rows.num_rows)),
        )
        return rows.filter(~np.isin(np.arange(rows.num_rows), places["place"])) if places.num_rows else rows

    def _put(self, table: Table, rows: pa.Table, batch_id: str | None = None) -> None:
        recorded_at = self._next_instant(table)
        stem = _new_id(recorded_at)
        rows = rows.append_column("recorded_at", pa.repeat(pa.scalar(recorded_at, TIME), rows.num_rows))
        rows = rows.append_column("batch_id", pa.repeat(pa.scalar(batch_id or stem, TEXT), rows.num_rows))
        name = f"{table.name}/{stem}.parquet"
        self.files.put_rows(name, rows.cast(table.schema))
        self.written.append((table, name, rows.num_rows))

    def _next_instant(self, table: Table) -> datetime:
        # The latest row wins, so a clock that was set back must not make a new row look older than a stored one.
        now = utc_now()
        for name in reversed(self.files.of(table)):
            try:
                last = datetime.strptime(name.split("/")[1].split("-")[0], _STAMP).replace(tzinfo=UTC)
            except ValueError:
                continue
            # By a random step, so that two writers in that position do not pick the same instant.
            return now if now > last else last + timedelta(microseconds=1 + secrets.randbelow(100_000))
        return now

    def _mark(self, batch_id: str, state: str, kind: str, label: str) -> None:
        self.append(BATCHES, [{"batch": batch_id, "state": state, "kind": kind, "label": label}])


@dataclass
class Batch:
    """The writes of one `Store.batch`. They cannot be read back until it ends."""

    store: Store
    kind: str
    label: str
    id: str = field(default_factory=lambda: _new_id(utc_now()))
    added: Counter[str] = field(default_factory=Counter)

    def add(self, table: Table, rows: Rows, per: tuple[str, ...] | None = None) -> int:
        """As `Store.add`."""
        return self._write(table, self.store.changed(table, rows, per))

    def append(self, table: Table, rows: Rows) -> int:
        """As `Store.append`."""
        return self._write(table, conform(table, rows, self.store.now()))

    def commit(self) -> None:
        """Make the rows visible. For a long import that is resumed, or kept in part, and so has no one block."""
        self.store._mark(self.id, "committed", self.kind, self.label)

    def _write(self, table: Table, rows: pa.Table) -> int:
        if rows.num_rows and not self.added.total():
            self.store._mark(self.id, "open", self.kind, self.label)
        stored = self.store.write(table, rows, self.id)
        self.added[table.name] += stored
        return stored


def _new_id(moment: datetime) -> str:
    return f"{moment:{_STAMP}}-{secrets.token_hex(4)}"


def _same(one: pa.Table, other: pa.Table) -> bool:
    # Parallel sums differ in their last digits from run to run, which is no reason for a new edition.
    return one.num_rows == other.num_rows and all(
        np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True) if pa.types.is_floating(a.type) else a.equals(b)
        for a, b in zip(one.columns, other.columns, strict=True)
    )
