"""Builds cases: joins each asked instant to the wording, price and snapshots known by then, once."""

from datetime import datetime

import pyarrow as pa

from forecast_assets.clock import as_utc, zoneless
from forecast_assets.home import Home
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import scan
from forecast_assets.store.store import Store
from forecast_assets.store.tables.cases import CASE_INPUTS, CASE_TIMES, CASES
from forecast_assets.store.tables.common import BATCHES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES

# Per table that cases are built from: what a row is about, and from when it counts.
_INPUTS = {
    MARKETS: ("market_id", "known_at"),
    PRICES: ("market_id", "quoted_at"),
    CASE_TIMES: ("market_id", "as_of"),
    EVENTS: ("event_id", "known_at"),
    SNAPSHOTS: ("event_id", "captured_at"),
}

CASE_ID_SQL = "market_id || '@' || replace(strftime(as_of, '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', '')"

# Siblings share an as_of, so an instant's cases are always built together.
_BUILD = f"""
    WITH asked AS (SELECT market_id, as_of, origin FROM case_times SEMI JOIN instants USING (as_of)),
    wordings AS (SELECT * FROM market_wordings SEMI JOIN asked USING (market_id)),
    quotes AS (
        SELECT * FROM prices SEMI JOIN asked USING (market_id) WHERE quoted_at BETWEEN $first - $price_age AND $now
    ),
    joined AS (
        SELECT a.market_id, a.as_of, a.origin, m.event_id, m.source, m.domain, m.close_at, m.opened_at, m.rung,
            m.known_at AS worded_at, md5(to_json([m.question, m.rules, m.background])) AS wording,
            e.title AS event_title, coalesce(e.kind, 'non_exclusive') AS event_kind,
            CASE WHEN p.quoted_at >= a.as_of - $price_age THEN {{
                price: p.price, bid: p.bid, ask: p.ask, price_flag: p.flag,
                price_age_days: CASE WHEN p.price IS NOT NULL THEN epoch(a.as_of - p.quoted_at) / 86400 END
            }} END AS quote
        FROM asked a
        ASOF JOIN wordings m ON m.market_id = a.market_id AND a.as_of >= m.known_at
        ASOF LEFT JOIN quotes p ON p.market_id = a.market_id AND a.as_of >= p.quoted_at
        ASOF LEFT JOIN event_wordings e ON e.event_id = m.event_id AND a.as_of >= e.known_at
    ),
    together AS (
        SELECT event_id, as_of, count(*) AS event_markets, md5(string_agg(
            concat_ws('|', market_id, wording, domain, event_title, event_kind, epoch_us(close_at),
                round(quote.price * 1e9)::BIGINT, round(quote.price_age_days * 86400)::BIGINT),
            '' ORDER BY market_id
        ))[:16] AS input_hash
        FROM joined GROUP BY ALL
    ),
    evidence AS (
        SELECT t.event_id, t.as_of, count(*) AS snapshots, string_agg(snapshot_id, '' ORDER BY snapshot_id) AS ids
        FROM together t JOIN snapshot_texts s
            ON s.event_id = t.event_id AND s.captured_at BETWEEN t.as_of - $snapshot_age AND t.as_of
        GROUP BY ALL
    )
    SELECT {CASE_ID_SQL} AS case_id, joined.* EXCLUDE (wording, quote), quote.*, event_markets, input_hash,
        coalesce(snapshots, 0) AS snapshots, md5(concat(input_hash, ids))[:16] AS context_hash,
        true AS active, as_of AS known_at
    FROM joined JOIN together USING (event_id, as_of) LEFT JOIN evidence USING (event_id, as_of)
    ORDER BY as_of, market_id
"""


def case_id(market_id: str, as_of: datetime) -> str:
    """The id that `CASE_ID_SQL` gives."""
    return f"{market_id}@{as_utc(as_of).isoformat().replace('+00:00', 'Z')}"


def refresh_cases(home: Home) -> int:
    """Store the cases that have arisen, and those that an import has changed. Returns the number of rows added."""
    store, settings, now = home.store, home.settings.backtest, zoneless(home.now())
    limits = f"{settings.max_price_age_days:g} {settings.max_snapshot_age_days:g}"
    # Listed before anything is read, so that a file which arrives meanwhile is still new next time.
    seen = {row["file"] for row in store.rows("SELECT file FROM case_inputs WHERE limits = ?", [limits])}
    new = {table: [name for name in store.files.of(table) if name not in seen] for table in (*_INPUTS, BATCHES)}

    added = 0
    instants = _affected_instants(store, new, now)
    if instants.num_rows:
        parameters = {
            "now": now,
            "first": instants["as_of"][0].as_py(),
            "price_age": settings.max_price_age,
            "snapshot_age": settings.max_snapshot_age,
        }
        built = store.query(_BUILD, parameters, instants=instants)
        gone = store.query(
            """
            SELECT * EXCLUDE (recorded_at, batch_id) REPLACE (false AS active)
            FROM cases SEMI JOIN instants USING (as_of) ANTI JOIN built USING (case_id)
            """,
            instants=instants,
            built=built,
        )
        added = store.add(CASES, built) + store.append(CASES, gone)
    store.append(CASE_INPUTS, [{"file": name, "limits": limits} for names in new.values() for name in names])
    return added


def _affected_instants(store: Store, new: dict[Table, list[str]], now: datetime) -> pa.Table:
    if new[BATCHES]:
        # An import that finishes or is undone changes what files that were read before now mean.
        parts = ["SELECT as_of FROM case_times", "SELECT as_of FROM cases"]
    else:
        parts = ["SELECT as_of FROM case_times ANTI JOIN cases USING (market_id, as_of)"] + [
            f"""
            SELECT as_of FROM cases JOIN (
                SELECT {subject}, min({since}) AS since FROM {scan(store.files, table, new[table])} GROUP BY ALL
            ) USING ({subject}) WHERE since <= as_of
            """
            for table, (subject, since) in _INPUTS.items()
            if new[table]
        ]
    return store.query(f"SELECT DISTINCT as_of FROM ({' UNION ALL '.join(parts)}) WHERE as_of <= ? ORDER BY 1", [now])
