"""Asks each exchange how its markets settled. Only an explicit answer changes anything."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta

import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.markets.attempts import Attempt, attempt_each
from forecast_assets.markets.exchange import PENDING, ExchangeError
from forecast_assets.markets.sources import ExchangeSession, Reading
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Store
from forecast_assets.store.tables.markets import RESOLUTION_CHECKS, RESOLUTIONS
from forecast_assets.utils.clock import as_utc, zoneless
from forecast_assets.utils.progress import track

# Markets without cases are scored nowhere, and far outnumber the rest, so they get fewer requests.
_RECHECK_DAYS_WITHOUT_CASES = 3
_DAYS_UNTIL_ABANDONED = 30

# The markets that may need asking about. Those settled long ago matter only if the open list has them again.
# A rebuilt settlement never settles a captured case, so it must not stop capture from asking for its own.
_TRACKED = """
    WITH ours AS (
        SELECT market_id, max(close_at) AS close_at, max(known_at) AS worded_at
        FROM markets_history WHERE source = $source AND origin = $origin GROUP BY market_id
    ),
    tracked AS (
        SELECT market_id, status, resolved_at, r.known_at,
            coalesce(status NOT IN ('pending', 'disputed'), false) AS settled,
            coalesce(close_at <= $now, false) AS due,
            market_id IN (SELECT market_id FROM case_times WHERE origin <> 'history') AS has_cases,
            market_id IN (SELECT market_id FROM open_list) AS listed,
            worded_at >= $lately OR market_id IN (
                SELECT market_id FROM prices_history WHERE quoted_at >= $lately AND origin <> 'history'
            ) AS seen_lately
        FROM ours LEFT JOIN (FROM resolution_states WHERE origin <> 'history') r USING (market_id)
    )
    SELECT market_id, status, resolved_at, due AND NOT settled AS due FROM tracked
    WHERE CASE
        WHEN settled THEN listed OR known_at >= if(has_cases, $recheck_since, $brief_recheck_since)
        WHEN listed AND NOT due THEN status IS NOT DISTINCT FROM 'disputed'
        ELSE has_cases OR seen_lately OR md5_number_lower(market_id) % 7 = isodow($now) % 7
    END
    ORDER BY has_cases DESC, due DESC, market_id
"""


def resolve(home: Home, sources: Iterable[str] = (), skip_complete: bool = False) -> list[Attempt]:
    """Record new, changed and undone settlements. A source's failure is in its attempt, and is not raised."""
    names = home.settings.sources.chosen(sources)
    return attempt_each(home, "resolve", names, _resolve_source, skip_complete)


def sources_to_ask(home: Home) -> list[str]:
    """The enabled sources, and any that were captured by name without being enabled or disabled in the settings."""
    captured = {row["source"] for row in home.store.rows("SELECT DISTINCT source FROM capture_days WHERE markets > 0")}
    return [
        name
        for name, source in home.settings.sources
        if source.enabled or (name in captured and "enabled" not in source.model_fields_set)
    ]


def _resolve_source(source: ExchangeSession, attempt: Attempt) -> None:
    home, started = source.home, source.home.now()
    if not home.store.value(
        "SELECT true FROM markets_history WHERE source = ? AND origin = ? LIMIT 1", [source.name, home.capture_origin]
    ):
        return
    asked = _markets_to_ask(source, started)
    attempt.seen = len(asked)
    rows = []
    try:
        with track(f"Asking {source.name}", len(asked)) as advance:
            for reading in source.look_up(list(asked)):
                attempt.kept += 1
                rows += _resolution_rows(reading, asked[reading.market_id], home.capture_origin)
                advance()
    finally:
        home.store.add(RESOLUTIONS, rows)
    source.check_shape()
    if not any(asked[market_id]["due"] for market_id in source.unanswered):
        _record_check(source, started)
    if source.unanswered:
        reason = next(iter(source.unanswered.values()))
        raise ExchangeError(f"{len(source.unanswered):,} of {len(asked):,} markets could not be asked about: {reason}")


def _markets_to_ask(source: ExchangeSession, now: datetime) -> dict[str, Row]:
    home, listed = source.home, []
    # The open list only saves requests. If it breaks, the markets that it did not reach are asked about one by one.
    with suppress(ExchangeError):
        # A separate session, so that the list's unreadable records are reported only by capture.
        for reading in ExchangeSession(home, source.name, source.exchange).open_markets():
            if reading.listing.is_open and reading.listing.settlement == PENDING:
                listed.append(reading.market_id)
    recheck_days = home.settings.capture.recheck_days
    parameters = {
        "source": source.name,
        "origin": home.capture_origin,
        "now": zoneless(now),
        "lately": zoneless(now - timedelta(days=_DAYS_UNTIL_ABANDONED)),
        "recheck_since": zoneless(now - timedelta(days=recheck_days)),
        "brief_recheck_since": zoneless(now - timedelta(days=min(recheck_days, _RECHECK_DAYS_WITHOUT_CASES))),
    }
    rows = home.store.rows(_TRACKED, parameters, open_list=pa.table({"market_id": pa.array(listed, pa.string())}))
    return {row["market_id"]: row for row in rows}


def _resolution_rows(reading: Reading, before: Row, origin: str) -> list[Row]:
    settlement = reading.listing.settlement
    if settlement.status == "withheld" or (settlement == PENDING and before["status"] is None):
        return []
    row = asdict(settlement) | {"market_id": reading.market_id, "known_at": reading.read_at, "origin": origin}
    if settlement.resolved_at is None and settlement.status not in ("pending", "disputed"):
        # The exchange gives no time, so use when the settlement was first seen, which cannot be too early.
        seen_before = before["status"] == settlement.status and before["resolved_at"]
        row["resolved_at"] = as_utc(before["resolved_at"]) if seen_before else reading.read_at
    return [row]


def _record_check(source: ExchangeSession, checked_at: datetime) -> None:
    """Records the check, which matures cases closed by then. A day's second check is stored only if it matures any."""
    home = source.home
    check = {"origin": home.capture_origin, "source": source.name, "checked_at": zoneless(checked_at)}
    if not adds_nothing(home.store, check, "(FROM markets_history WHERE origin = $origin)"):
        home.store.append(RESOLUTION_CHECKS, [check])


def adds_nothing(store: Store, check: Row, markets: str) -> bool:
    """Whether this row of `resolution_checks` follows one of the same day, and none of `markets` has closed between."""
    sql = f"""
        SELECT last::DATE = $checked_at::DATE AND NOT EXISTS (
            FROM {markets} WHERE source = $source AND close_at > last AND close_at <= $checked_at
        )
        FROM (SELECT max(checked_at) AS last FROM resolution_checks WHERE source = $source AND origin = $origin)
    """
    return bool(store.value(sql, check))
