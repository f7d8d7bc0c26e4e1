"""Asks for what has happened since to rebuilt markets: how they settled, and their prices a week and two weeks on."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from filelock import FileLock, Timeout

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.history.requesting import Requester, open_requester
from forecast_assets.imports.history.storing import SETTLED, Writer
from forecast_assets.imports.history.weeks import WEEK
from forecast_assets.markets.exchange import ExchangeError, Listing, Quote, Settlement
from forecast_assets.markets.history import STALE_PRICE, PastMarket, PastPrice
from forecast_assets.markets.resolutions import adds_nothing
from forecast_assets.markets.sources import Reading
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.common import HISTORY
from forecast_assets.store.tables.history import HISTORY_MARKETS, LATER_PRICE_CHECKS
from forecast_assets.store.tables.markets import RESOLUTION_CHECKS
from forecast_assets.utils.clock import as_utc, zoneless
from forecast_assets.utils.grouping import grouped
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import track

_TOO_MANY_TO_BE_GONE = 5
_LATER = """
    WITH later AS (
        SELECT DISTINCT market_id, as_of + to_weeks(weeks) AS instant FROM history_draws, (VALUES (1), (2)) w(weeks)
        WHERE source = $source AND left_out IS NULL AND instant <= $priced_until
    )
"""
# A market is asked about when its close or a later price falls due, and then daily. After a month, weekly.
_TO_LOOK_UP = f"""
    {_LATER}
    SELECT m.* EXCLUDE (known_at, recorded_at, batch_id) FROM history_markets m ANTI JOIN {SETTLED} USING (market_id)
    LEFT JOIN (SELECT market_id, max(instant) AS instant FROM later GROUP BY ALL) USING (market_id)
    WHERE source = $source AND (seen_at < instant OR close_at <= $now AND (
        seen_at < close_at OR seen_at::DATE <= $now::DATE - if(close_at > $now - INTERVAL 30 DAY, 1, 7)
    ))
    ORDER BY close_at, market_id
"""
# Only where it is known that the market had not ended by then, since the price of one that has is its outcome.
_TO_PRICE = f"""
    {_LATER}
    SELECT market_id, instant, event_id, event_key, price_ids, opened_at, close_at, status, resolved_at,
        least(ended_at, earliest_at, resolved_at) AS ended
    FROM later ANTI JOIN later_price_checks USING (market_id, instant)
    JOIN history_markets USING (market_id) LEFT JOIN {SETTLED} USING (market_id)
    WHERE (seen_at >= instant OR status IS NOT NULL) AND coalesce(ended > instant, true) ORDER BY instant, market_id
"""


@dataclass
class FollowedUp:
    """`asked` counts the markets whose settlement was asked for, and `found` those that the exchange still had."""

    asked: int = 0
    found: int = 0
    failures: list[str] = field(default_factory=list)


def source_lock(home: Home, source: str) -> FileLock:
    """Two runs at once would ask for everything twice."""
    _ = home.store
    return FileLock(home.data / f".history-{source}.lock")


def rebuilt_sources(home: Home) -> set[str]:
    """Not those whose rebuilt cases only came in a pack, since nobody here chose to contact them."""
    return set(home.store.query("SELECT DISTINCT source FROM history_draws")[0].to_pylist())


def follow_up_source(home: Home, source: str) -> FollowedUp:
    """For `forecast resolve`. A failure is in the result. An import that is under way does this itself as it ends."""
    try:
        with source_lock(home, source).acquire(blocking=False), open_requester(home, source) as requester:
            return follow_up(requester, Writer(home, source))
    except Timeout:
        return FollowedUp()
    except ForecastError as error:
        return FollowedUp(failures=[str(error)])


def follow_up(requester: Requester, writer: Writer) -> FollowedUp:
    done, now = FollowedUp(), writer.home.now()
    about = {"source": writer.source, "priced_until": zoneless(requester.priced_until)}
    markets = {row["market_id"]: row for row in writer.store.rows(_TO_LOOK_UP, about | {"now": zoneless(now)})}
    unanswered = _settle(requester, writer, markets, done)
    _price(requester, writer, writer.store.rows(_TO_PRICE, about), done)
    if not any(as_utc(markets[market_id]["close_at"]) <= now for market_id in unanswered):
        _record_check(writer, now)
    return done


def _settle(requester: Requester, writer: Writer, markets: dict[str, Row], done: FollowedUp) -> list[str]:
    """Returns the markets for which there is no answer. One that the exchange no longer has stays pending."""
    source, started = requester.source, writer.home.now()
    readings: list[Reading] = []
    answered: list[str] = []
    try:
        with track(f"Asking {source.name} how rebuilt markets settled", len(markets)) as advance:
            for reading in source.look_up(list(markets)):
                readings.append(reading)
                answered.append(reading.market_id)
                advance()
        if markets:
            source.check_shape()
        _refuse_empty_replies([row for key, row in markets.items() if key not in source.unanswered], readings)
        answered = [market_id for market_id in markets if market_id not in source.unanswered]
    except ExchangeError as error:
        done.failures.append(str(error))
    finally:
        writer.add_settlements((reading.listing, reading.read_at) for reading in readings)
        writer.append(HISTORY_MARKETS, [markets[market_id] | {"seen_at": started} for market_id in answered])
    done.asked, done.found = len(markets), len(readings)
    if source.unanswered:
        reason = next(iter(source.unanswered.values()))
        done.failures.append(f"{counted(len(source.unanswered), 'settlement')} could not be asked for: {reason}")
    return sorted(markets.keys() - answered)


def _refuse_empty_replies(asked: list[Row], found: list[Reading]) -> None:
    """Taking them all for deleted would mature their weeks with only the markets that had ended early."""
    newly_due = {row["market_id"] for row in asked if row["seen_at"] < row["close_at"]}
    if len(newly_due) >= _TOO_MANY_TO_BE_GONE and newly_due.isdisjoint(reading.market_id for reading in found):
        raise ExchangeError(f"the exchange's replies held none of {len(newly_due):,} markets that it had listed.")


def _price(requester: Requester, writer: Writer, due: list[Row], done: FollowedUp) -> None:
    def ask(rows: list[Row]) -> list[tuple[Row, PastMarket, object]]:
        markets = list(map(_market, rows))
        prices = requester.prices(markets, as_utc(rows[0]["instant"]))
        reasons = {key: price.reason for key, price in prices.items() if isinstance(price, PastPrice)}
        if fault := requester.fault_in(reasons, as_utc(rows[0]["instant"])):
            prices |= {key: ExchangeError(fault) for key, reason in reasons.items() if reason}
        return [(row, market, prices[market.listing.key]) for row, market in zip(rows, markets, strict=True)]

    readings, checks, errors = [], [], []
    with track(f"Asking {writer.source} for later prices", len(due)) as advance:
        for answers in requester.each_week(ask, grouped(due, "instant").values()):
            for row, market, price in answers:
                if not isinstance(price, PastPrice):
                    errors.append(price)
                    continue
                # A quote from before that week may be of as_of itself, and must not become the case's price.
                fresh = price.quoted_at and price.quoted_at > as_utc(row["instant"]) - WEEK
                missing = price.reason or (None if fresh else STALE_PRICE)
                checks.append({"market_id": row["market_id"], "instant": row["instant"], "missing": missing})
                if price.quoted_at and not missing:
                    then = replace(market.listing, quote=price.quote, volume=price.volume, traders=price.traders)
                    readings.append(Reading(row["market_id"], row["event_id"], then, price.quoted_at))
            advance(len(answers))
    writer.add_prices(readings)
    writer.append(LATER_PRICE_CHECKS, checks)
    if errors:
        done.failures.append(f"{counted(len(errors), 'later price')} could not be asked for: {errors[0]}")


def _market(row: Row) -> PastMarket:
    """As much of it as a request for prices needs."""
    listing = Listing(
        key=row["market_id"].partition(":")[2],
        event_key=row["event_key"],
        event_title="",
        question="",
        rules="",
        opened_at=as_utc(row["opened_at"]),
        close_at=as_utc(row["close_at"]),
        is_open=row["ended"] is None,
        quote=Quote(None),
        settlement=Settlement(row["status"] or "pending", None, row["resolved_at"] and as_utc(row["resolved_at"])),
    )
    return PastMarket(
        listing=listing, ended_at=row["ended"] and as_utc(row["ended"]), price_ids=tuple(row["price_ids"])
    )


def _record_check(writer: Writer, now: datetime) -> None:
    """It matures the cases that were to close by now. A day's second check is stored only if it matures any."""
    check = {"origin": HISTORY, "source": writer.source, "checked_at": zoneless(now)}
    if writer.source in rebuilt_sources(writer.home) and not adds_nothing(writer.store, check, "history_markets"):
        writer.append(RESOLUTION_CHECKS, [check])
