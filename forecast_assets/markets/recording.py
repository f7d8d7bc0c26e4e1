"""Turns readings into rows of events, markets and prices, adding only what has changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.markets.filters import Event
from forecast_assets.markets.ladders import rungs_of
from forecast_assets.markets.sources import Reading, origin_of
from forecast_assets.store.rows import conform
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES
from forecast_assets.utils.clock import as_utc, start_of, zoneless


@dataclass(frozen=True, slots=True)
class Known:
    """What the archive already says of a market, where a fresh reading may say less."""

    close_at: datetime | None
    # Set only for a market whose list entry has no rules, and whose own page was read before.
    rules: str | None
    domain: str


def known_markets(home: Home, readings: Iterable[Reading]) -> dict[str, Known]:
    listed = {reading.market_id: reading.listing.rules is None for reading in readings}
    rows = home.store.rows(
        """
        SELECT market_id, arg_max_null(close_at, known_at) AS close_at, arg_max(domain, known_at) AS domain,
            arg_max(rules, known_at) FILTER (bare) AS rules
        FROM markets_history JOIN listed USING (market_id) WHERE origin = ? GROUP BY market_id
        """,
        [origin_of(home)],
        listed=pa.table({"market_id": pa.array(listed, pa.string()), "bare": pa.array(listed.values(), pa.bool_())}),
    )
    return {
        row["market_id"]: Known(row["close_at"] and as_utc(row["close_at"]), row["rules"], row["domain"])
        for row in rows
    }


def save_wordings(home: Home, source: str, events: Iterable[Event], known: dict[str, Known]) -> None:
    event_rows, market_rows = [], []
    common = {"source": source, "origin": origin_of(home)}
    for event in events:
        first = min(event, key=lambda reading: reading.read_at)
        exclusive = all(reading.listing.exclusive for reading in event)
        rungs = None if exclusive else rungs_of([reading.listing for reading in event])
        kind = "mutually_exclusive" if exclusive else "ladder" if rungs else "non_exclusive"
        about = common | {"event_id": first.event_id, "domain": first.domain}
        event_rows.append(about | {"title": first.listing.event_title, "kind": kind, "known_at": first.read_at})
        for place, reading in enumerate(event):
            rung = rungs[place] if rungs else None
            market_rows.append(_wording(reading, known.get(reading.market_id)) | about | {"rung": rung})
    home.store.add(EVENTS, event_rows, per=("event_id",))
    home.store.add(MARKETS, market_rows, per=("market_id",))


def save_quotes(home: Home, readings: Sequence[Reading], unless_same_since: datetime | None = None) -> int:
    """Add each quote, unless it equals the market's last one of the same day (and of the same side of an instant)."""
    if not readings:
        return 0
    origin = origin_of(home)
    quotes = conform(PRICES, [_quote(reading, origin) for reading in readings], home.now())
    since = zoneless(start_of(min(reading.read_at for reading in readings).date()))
    fresh = home.store.query(
        """
        WITH stored AS (
            FROM prices_history WHERE quoted_at >= $since AND NOT withdrawn
            QUALIFY row_number() OVER (PARTITION BY market_id ORDER BY quoted_at DESC) = 1
        )
        SELECT q.* FROM quotes q ANTI JOIN stored s
            ON s.market_id = q.market_id AND s.quoted_at::DATE = q.quoted_at::DATE
            AND [s.price, s.bid, s.ask, s.last, s.volume, s.traders]
                IS NOT DISTINCT FROM [q.price, q.bid, q.ask, q.last, q.volume, q.traders]
        ORDER BY q.market_id
        """,
        {"since": max(since, unless_same_since or since)},
        quotes=quotes,
    )
    return home.store.append(PRICES, fresh)


def _wording(reading: Reading, known: Known | None) -> dict[str, Any]:
    listing = reading.listing
    close_at, rules = listing.close_at, listing.rules
    if known:
        # Exchanges pull the close forward when the outcome is known. So it may be put off, and never brought forward.
        close_at = max(filter(None, (close_at, known.close_at)), default=None)
        rules = known.rules if rules is None else rules
    return {
        "market_id": reading.market_id,
        "question": listing.question,
        "rules": rules,
        "background": listing.background,
        "url": listing.url,
        "opened_at": listing.opened_at,
        "close_at": close_at,
        "known_at": reading.read_at,
    }


def _quote(reading: Reading, origin: str) -> dict[str, Any]:
    listing = reading.listing
    return listing.quote._asdict() | {
        "market_id": reading.market_id,
        "quoted_at": reading.read_at,
        "known_at": reading.read_at,
        "volume": listing.volume,
        "traders": listing.traders,
        "origin": origin,
    }
