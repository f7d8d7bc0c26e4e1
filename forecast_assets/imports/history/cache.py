"""The file in which an exchange's answers are kept as they arrive, so that no run has to ask for them again.

It is a cache: the archive has every finished week, and deleting the file costs only requests.
"""

import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.markets.history import PastMarket, PastPrice

# An exchange does not honour a cursor for ever.
_RESUMED_WITHIN = timedelta(days=7)
# A list that has ended serves only to add events to its weeks, and a weekly import makes one each time.
_KEPT_FOR = timedelta(days=90)
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS lists (id INTEGER PRIMARY KEY AUTOINCREMENT, state BLOB);
    CREATE TABLE IF NOT EXISTS markets (list, key, event_key, first, last, seen BLOB, UNIQUE (list, key));
    CREATE INDEX IF NOT EXISTS events ON markets (list, event_key, first, last);
    CREATE TABLE IF NOT EXISTS details (key PRIMARY KEY, seen BLOB);
    CREATE TABLE IF NOT EXISTS prices (instant, key, price BLOB, PRIMARY KEY (instant, key)) WITHOUT ROWID;
"""


class Seen(NamedTuple):
    """A market, and when it was read. Its settlement is that of then."""

    market: PastMarket
    read_at: datetime


@dataclass
class MarketList:
    """One listing of an exchange. Once it has ended, it has every market that traded at one of its instants."""

    id: int
    instants: list[datetime]
    started_at: datetime
    cursor: str | None = None
    ended: bool = False
    readable: int = 0
    unreadable: int = 0
    # Instants at which it had no market, so that it proves nothing about them.
    empty: tuple[datetime, ...] = ()


_LIST, _SEEN, _ALL_SEEN = TypeAdapter(MarketList), TypeAdapter(Seen), TypeAdapter(list[Seen])
_PRICE = TypeAdapter(PastPrice)


def cache_path(home: Home, source: str) -> Path:
    return home.data / f"history-{source}.sqlite"


@contextmanager
def open_cache(home: Home, source: str) -> Iterator["Cache"]:
    path = cache_path(home, source)
    try:
        with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
            connection.executescript(_SCHEMA)
            yield Cache(connection)
    except (sqlite3.DatabaseError, zlib.error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise
        raise ForecastError(f"{path} cannot be used: {error}. It is only a cache, so delete it.") from None


class Cache:
    """Any thread may use it. Each write is whole, and outlasts a kill."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def lists_for(self, instants: Sequence[datetime], now: datetime) -> list[tuple[MarketList, list[datetime]]]:
        """Each list that is needed, with the instants that it serves. Those that no list covers get one new list."""
        found, left = [], set(instants)
        kept = [_LIST.validate_json(state) for (state,) in self._read("SELECT state FROM lists")]
        for listed in sorted(kept, key=lambda listed: (not listed.ended, -listed.id)):
            if now - listed.started_at > (_KEPT_FOR if listed.ended else _RESUMED_WITHIN):
                self.forget_list(listed)
            elif served := left.intersection(listed.instants).difference(listed.empty):
                found.append((listed, sorted(served)))
                left -= served
        if left:
            number = self._read("SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence")[0][0]
            found.append((MarketList(number, sorted(left), now), sorted(left)))
        return found

    def save_list(self, listed: MarketList, page: Iterable[Seen] = ()) -> None:
        """Its state, together with the page that led to it."""
        rows = [
            (
                listed.id,
                listing.key,
                listing.event_key,
                trading[0],
                trading[-1],
                zlib.compress(_SEEN.dump_json(seen), 1),
            )
            for seen in page
            if (trading := [at.timestamp() for at in listed.instants if seen.market.was_trading(at)])
            for listing in [seen.market.listing]
        ]
        with self._lock, self._connection as connection:
            connection.executemany("INSERT OR REPLACE INTO markets VALUES (?, ?, ?, ?, ?, ?)", rows)
            connection.execute("INSERT OR REPLACE INTO lists VALUES (?, ?)", (listed.id, _LIST.dump_json(listed)))

    def forget_list(self, listed: MarketList) -> None:
        with self._lock, self._connection as connection:
            connection.execute("DELETE FROM markets WHERE list = ?", (listed.id,))
            connection.execute("DELETE FROM lists WHERE id = ?", (listed.id,))

    def events_open_at(self, listed: MarketList, as_of: datetime) -> list[str]:
        sql = "SELECT DISTINCT event_key FROM markets WHERE list = ? AND ? BETWEEN first AND last"
        return [key for (key,) in self._read(sql, listed.id, as_of.timestamp())]

    def markets_open_at(self, listed: MarketList, event_key: str, as_of: datetime) -> list[Seen]:
        sql = "SELECT seen FROM markets INDEXED BY events WHERE list = ? AND event_key = ? AND ? BETWEEN first AND last"
        rows = self._read(sql, listed.id, event_key, as_of.timestamp())
        return [_SEEN.validate_json(zlib.decompress(seen)) for (seen,) in rows]

    def details(self, key: str, as_of: datetime) -> list[Seen] | None:
        """None if they were not read, or were read before `as_of` and so may lack what had changed by then."""
        if not (rows := self._read("SELECT seen FROM details WHERE key = ?", key)):
            return None
        markets = _ALL_SEEN.validate_json(rows[0][0])
        return markets if all(seen.read_at >= as_of for seen in markets) else None

    def save_details(self, key: str, markets: list[Seen]) -> None:
        self._write("INSERT OR REPLACE INTO details VALUES (?, ?)", [(key, _ALL_SEEN.dump_json(markets))])

    def prices(self, keys: Sequence[str], instant: datetime) -> dict[str, PastPrice]:
        sql = "SELECT key, price FROM prices WHERE instant = ? AND key IN (SELECT value FROM json_each(?))"
        rows = self._read(sql, instant.timestamp(), orjson.dumps(keys).decode())
        return {key: _PRICE.validate_json(price) for key, price in rows}

    def save_prices(self, prices: dict[tuple[str, datetime], PastPrice]) -> None:
        rows = [(instant.timestamp(), key, _PRICE.dump_json(price)) for (key, instant), price in prices.items()]
        self._write("INSERT OR REPLACE INTO prices VALUES (?, ?, ?)", rows)

    def forget_prices(self, keys: Iterable[str], since: datetime) -> None:
        sql = "DELETE FROM prices WHERE instant >= ? AND key IN (SELECT value FROM json_each(?))"
        self._write(sql, [(since.timestamp(), orjson.dumps(list(keys)).decode())])

    def _read(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    def _write(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self._lock, self._connection as connection:
            connection.executemany(sql, rows)
