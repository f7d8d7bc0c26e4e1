"""Turns drawn weeks into rows. They never replace a stored wording or price, or another origin's settlement."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from datetime import datetime

from forecast_assets.home import Home
from forecast_assets.imports.history.cache import Seen
from forecast_assets.imports.history.drawing import DrawnMarket, Week
from forecast_assets.markets.exchange import Listing
from forecast_assets.markets.recording import quote_rows, wording_rows
from forecast_assets.markets.sources import Reading
from forecast_assets.store.rows import Rows, conform
from forecast_assets.store.schema import Row, Table
from forecast_assets.store.sql import quoted
from forecast_assets.store.store import Transaction
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.common import HISTORY
from forecast_assets.store.tables.history import HISTORY_ATTEMPTS, HISTORY_DRAWS, HISTORY_MARKETS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS
from forecast_assets.utils.clock import as_utc

# ForecastBench's void may mean only that it stopped scoring the market, so the exchange is still asked.
SETTLED = "(FROM resolutions WHERE NOT (origin = 'forecastbench' AND status = 'void'))"
_LAST_IMPORT = """
    SELECT arg_max(batch, recorded_at) FROM batches
    WHERE kind = 'history' AND state = 'committed' AND split_part(label, ' ', 1) = ?
"""


class Writer:
    """Writes one source's rows, each at once. With a label they are a new import, which can be undone.

    Without one they join the source's last import. If a later check outlived the undoing of that import, it would
    mature cases whose settlements had been withdrawn, and leave only those that had ended early to be ranked.
    """

    def __init__(self, home: Home, source: str, label: str | None = None) -> None:
        self.home, self.store, self.source = home, home.store, source
        self._import = Transaction(self.store, HISTORY, label) if label else None
        self._last_import = None if label else self.store.value(_LAST_IMPORT, [source])

    def append(self, table: Table, rows: Rows) -> int:
        if self._import is None:
            return self.store.write(table, conform(table, rows, self.home.now()), self._last_import)
        is_first = not self._import.added.total()
        if (added := self._import.append(table, rows)) and is_first:
            self._import.commit()
        return added

    def add_new(self, table: Table, rows: Rows, unless: str | None = None) -> int:
        """Those whose key is not stored, or else is not among the rows `unless`."""
        if not (rows := conform(table, rows, self.home.now())).num_rows:
            return 0
        sql = f"FROM incoming ANTI JOIN {unless or table.current} USING ({quoted(table.key)})"
        return self.append(table, self.store.query(sql, incoming=rows))

    def add_prices(self, readings: Sequence[Reading]) -> None:
        """Each reading's `read_at` is the time of its quote."""
        if readings:
            self.add_new(PRICES, quote_rows(readings, HISTORY))

    def add_settlements(self, read: Iterable[tuple[Listing, datetime]]) -> int:
        rows = []
        for listing, read_at in read:
            if listing.settlement.status not in ("pending", "disputed"):
                # It was public once settled. With no time given, it is known only from when it was read.
                at = listing.settlement.resolved_at or read_at
                about = {"market_id": f"{self.source}:{listing.key}", "origin": HISTORY}
                rows.append(asdict(listing.settlement) | about | {"resolved_at": at, "known_at": at})
        return self.add_new(RESOLUTIONS, rows, unless=SETTLED)

    def last_check(self) -> datetime | None:
        sql = "SELECT max(checked_at) FROM resolution_checks WHERE origin = ? AND source = ?"
        checked_at = self.store.value(sql, [HISTORY, self.source])
        return checked_at and as_utc(checked_at)

    def save_weeks(self, weeks: Sequence[Week], events_per_week: int) -> None:
        """In an order that a kill may cut anywhere: a market is asked only once all else is there, and is marked as
        drawn only once it is asked."""
        if events := [event for week in weeks for event in week.events]:
            self._save_events(events)
        self.append(HISTORY_DRAWS, [row for week in weeks for row in self._draws(week)])
        attempts = [
            {"source": self.source, "as_of": week.as_of, "complete": not week.error, "error": week.error}
            | {"events_per_week": events_per_week, "open_events": week.open_events, "unreadable": week.unreadable}
            | {"origin": self.home.capture_origin}
            for week in weeks
        ]
        # A run that got nowhere leaves no import to undo.
        if self._import and (self._import.added.total() or not all(week.error for week in weeks)):
            self.append(HISTORY_ATTEMPTS, self.store.changed(HISTORY_ATTEMPTS, attempts))
        else:
            self.store.add(HISTORY_ATTEMPTS, attempts)

    def _save_events(self, events: list[list[DrawnMarket]]) -> None:
        self._share_event_ids(events)
        taken = [market for event in events for market in event]
        event_rows, market_rows = wording_rows(self.source, [[m.reading for m in event] for event in events], HISTORY)
        self.add_new(EVENTS, event_rows)
        self.add_new(MARKETS, market_rows)
        self.add_prices([replace(market.reading, read_at=market.quoted_at) for market in taken])
        latest = {market.reading.market_id: market for market in sorted(taken, key=lambda market: market.seen.read_at)}
        checked_at = self.last_check()
        self.add_settlements(
            (seen.market.listing, seen.read_at) for seen, *_ in latest.values() if not _is_outdated(seen, checked_at)
        )
        markets = conform(HISTORY_MARKETS, [self._market(market) for market in latest.values()], self.home.now())
        sql = "FROM markets_read m ANTI JOIN history_markets h ON h.market_id = m.market_id AND h.seen_at >= m.seen_at"
        self.append(HISTORY_MARKETS, self.store.query(sql, markets_read=markets))
        about = {"origin": HISTORY, "active": True}
        self.add_new(
            CASE_TIMES, [{"market_id": m.reading.market_id, "as_of": m.reading.read_at} | about for m in taken]
        )

    def _share_event_ids(self, events: list[list[DrawnMarket]]) -> None:
        """An event takes the id that ForecastBench has for one of its markets, so that the two count as one event.

        One that is stored under the exchange's id, or was rebuilt before, keeps the id that it has.
        """
        if not any(market.seen.market.alias for event in events for market in event):
            return
        sql = "SELECT DISTINCT market_id, event_id FROM market_wordings WHERE source = ? AND origin = 'forecastbench'"
        if not (theirs := {row["market_id"]: row["event_id"] for row in self.store.rows(sql, [self.source])}):
            return
        sql = """
            SELECT source || ':' || event_key AS own, event_id FROM history_markets WHERE source = $1
            UNION SELECT event_id, event_id FROM event_wordings WHERE source = $1 AND origin <> 'history'
            ORDER BY own = event_id DESC
        """
        ids = {row["own"]: row["event_id"] for row in self.store.rows(sql, [self.source])}
        taken = [market for event in events for market in event]
        for market in taken:
            if shared := theirs.get(f"{self.source}:{market.seen.market.alias}"):
                ids.setdefault(market.reading.event_id, shared)
        for market in taken:
            market.reading.event_id = ids.get(market.reading.event_id, market.reading.event_id)

    def _market(self, taken: DrawnMarket) -> Row:
        market, listing = taken.seen.market, taken.seen.market.listing
        return {
            "market_id": taken.reading.market_id,
            "event_id": taken.reading.event_id,
            "source": self.source,
            "event_key": listing.event_key,
            "price_ids": market.price_ids,
            "opened_at": listing.opened_at,
            "close_at": listing.close_at,
            "ended_at": market.ended_at,
            "seen_at": taken.seen.read_at,
        }

    def _draws(self, week: Week) -> list[Row]:
        taken = [(market.reading.listing, None) for event in week.events for market in event]
        about = {"as_of": week.as_of, "source": self.source}
        return [
            about | {"market_id": f"{self.source}:{listing.key}", "event_key": listing.event_key, "left_out": reason}
            for listing, reason in (*taken, *week.left_out)
        ]


def _is_outdated(seen: Seen, checked_at: datetime | None) -> bool:
    """Whether it was read before its close, and would count as matured at once.

    Of such markets only those that ended early are known to have settled, so all of them are asked about again.
    """
    close_at = seen.market.listing.close_at
    return bool(checked_at and close_at and seen.read_at < close_at <= checked_at)
