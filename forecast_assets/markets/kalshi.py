"""Kalshi's trade API, version 2."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import AliasChoices, Field, ValidationError

from forecast_assets.markets.client import Client, list_in
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    ExchangeError,
    IsoTime,
    Listing,
    ListPage,
    Probability,
    Record,
    Settlement,
    Words,
    from_book,
    paragraphs,
)
from forecast_assets.markets.history import (
    JUST_BEFORE,
    LEFT_OUT,
    NO_PRICES,
    RECENT_TRADE,
    STALE_PRICE,
    TIGHT_SPREAD,
    PastMarket,
    PastPrice,
    between,
    from_seconds,
    prices_while_trading,
    windows,
)
from forecast_assets.utils.date_spans import MONTHS

_COMBOS = "KXMVE"
_WITHIN_A_DAY = ("hourly", "fifteen_min")
_HOUR = timedelta(hours=1)
# An hour in which nothing changed has no candle, so the last one holds. This is how far back it is looked for.
_OLDEST_CANDLE = timedelta(days=7)
_MOST_CANDLES_OF_ONE, _MOST_CANDLES_OF_ALL, _MOST_TICKERS = 5000, 10_000, 100
_RECORDS_PER_PAGE = 1000
_LONGEST_SETTLING = timedelta(days=15)
_TICKER_DATE = re.compile(rf"-(\d\d)({'|'.join(MONTHS).upper()})(\d\d)")
# The live tier has the first name, and the historical tier the second.
_CLOSE = AliasChoices("close_dollars", "close")


class _KalshiEvent(Record):
    title: Words
    sub_title: str | None = None
    series_ticker: str | None = None
    category: str | None = None
    mutually_exclusive: bool | None = None


class _KalshiMarket(Record):
    ticker: Words
    event_ticker: str | None = None
    status: str
    market_type: str | None = None
    title: str | None = None
    yes_sub_title: str | None = None
    rules_primary: str | None = None
    rules_secondary: str | None = None
    result: str | None = None
    open_time: IsoTime = None
    close_time: IsoTime = None
    settlement_ts: IsoTime = None
    yes_bid_dollars: Probability = None
    yes_ask_dollars: Probability = None
    last_price_dollars: Probability = None
    settlement_value_dollars: Amount = None
    volume_fp: Amount = None
    # Not Kalshi's: `markets_of` puts it here.
    event: _KalshiEvent | None = None


class _Schedule(Record):
    ticker: Words
    can_close_early: bool | None = None
    open_time: IsoTime = None
    close_time: IsoTime = None
    settlement_ts: IsoTime = None
    expected_expiration_time: IsoTime = None
    latest_expiration_time: IsoTime = None

    @property
    def scheduled_close(self) -> datetime | None:
        if self.can_close_early is False:
            return self.close_time
        # An early close overwrites `close_time`. An open market still shows the true one, but to use it there would
        # let the outcome choose the date. The expirations and the ticker are fixed at creation.
        opened, latest = self.open_time, self.latest_expiration_time
        fixed = [time for time in (self.expected_expiration_time, latest) if time and opened and time > opened]
        if not (latest and opened and fixed):
            return min(fixed, default=None)
        # The latest is the deadline and some days for settling. A date shortly before it in the ticker is the deadline.
        days = [day for day in _days_in(self.ticker) if max(opened, latest - _LONGEST_SETTLING) < day <= latest]
        # An event's deadlines can share one expected expiration, by which only the early YES would have settled.
        if days and (min(fixed) == latest or min(fixed) < days[-1] - timedelta(days=1)):
            return days[-1]
        return min(fixed)


class _Cutoff(Record):
    market_settled_ts: IsoTime = None


class _BookSide(Record):
    close: Probability = Field(validation_alias=_CLOSE)


class _Trades(Record):
    close: Probability = Field(None, validation_alias=_CLOSE)


class _Candle(Record):
    end_period_ts: int
    yes_bid: _BookSide
    yes_ask: _BookSide
    price: _Trades | None = None


def _tickers_at_once(span: timedelta) -> int:
    return min(_MOST_TICKERS, _MOST_CANDLES_OF_ALL // (span // _HOUR + 2))


class Kalshi:
    markets_per_lookup = 100
    price_span = timedelta(days=14)
    markets_per_price_request = _tickers_at_once(_OLDEST_CANDLE + price_span)
    # One request for a market in the historical tier. Recent ones share a request.
    requests_per_market = 1.0
    terms = (
        "Kalshi's terms reportedly allow personal, non-commercial use only, and need written consent to build a "
        "database, to share one, and for any use with AI. That is second-hand: read them at https://kalshi.com."
    )

    def __init__(self, client: Client) -> None:
        self.client = client

    def pages(self) -> Iterator[list[Any]]:
        # Unlike /markets, this route has the events' titles and never holds combos.
        query = {"status": "open", "with_nested_markets": "true", "limit": 200}
        strays: dict[str, dict[str, Any]] = {}
        listed: set[str] = set()
        for events in self._list("/events", "events", query):
            page = []
            for market in (market for event in events for market in markets_of(event)):
                if _is_stray(market):
                    strays[str(market.get("ticker"))] = market
                else:
                    page.append(market)
            listed.update(str(market.get("ticker")) for market in page if isinstance(market, dict))
            yield page
        # Most strays are listed under their own event too.
        if unlisted := [market for ticker, market in strays.items() if ticker not in listed]:
            own = {key: self._event(key) for key in {str(market["event_ticker"]) for market in unlisted}}
            yield [market | {"event": own[str(market["event_ticker"])]} for market in unlisted]

    def _list(self, path: str, items: str, query: dict[str, Any]) -> Iterator[list[Any]]:
        return (page.records for page in self.client.pages(path, query, items=items, cursor="cursor", sent_as="cursor"))

    def _event(self, ticker: str) -> Any:
        body = self.client.find("/events/{}", ticker)
        return body.get("event") if isinstance(body, dict) else None

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        query = {"tickers": ",".join(keys), "mve_filter": "exclude", "limit": 1000}
        found = list_in(self.client.get("/markets", query), "markets", "/markets")
        listed = [market.get("ticker") for market in found if isinstance(market, dict)]
        for key in keys:
            # Markets that settled some weeks ago have moved to the historical tier.
            if key not in listed and (
                body := self.client.find("/markets/{}", key) or self.client.find("/historical/markets/{}", key)
            ):
                found.append(body.get("market", body) if isinstance(body, dict) else body)
        return found

    def read(self, record: Any) -> list[Listing]:
        market = _KalshiMarket.model_validate(record)
        if market.market_type == "scalar" or market.ticker.startswith(_COMBOS):
            return []
        event = market.event or _KalshiEvent(title=market.title or market.ticker)
        title = f"{event.title} ({event.sub_title})" if event.sub_title else event.title
        # Siblings can share a title, so only the label tells what YES means.
        label = market.yes_sub_title or (market.title if market.title != event.title else None)
        listing = Listing(
            key=market.ticker,
            event_key=market.event_ticker or market.ticker,
            event_title=event.title,
            exclusive=bool(event.mutually_exclusive),
            question=f"{title} — {label}" if label and label != event.title else title,
            rules=paragraphs(market.rules_primary, market.rules_secondary),
            topics=(event.category,) if event.category else (),
            url=f"https://kalshi.com/markets/{event.series_ticker.lower()}" if event.series_ticker else None,
            opened_at=market.open_time,
            close_at=market.close_time,
            is_open=market.status == "active",
            quote=from_book(market.yes_bid_dollars, market.yes_ask_dollars, market.last_price_dollars),
            volume=market.volume_fp,
            settlement=_settlement(market),
        )
        return [listing]

    def past_pages(self, instants: Sequence[datetime], cursor: str | None = None) -> Iterator[ListPage]:
        # The list of all markets is swamped by combos and hourly ladders. The cursor is the series to go on with.
        names = [name for name in self._series() if name >= (cursor or "")]
        for name, following in zip(names, [*names[1:], None], strict=False):
            records: list[Any] = []
            for page in self._markets_of_series(name, min(instants)):
                if len(records) >= _RECORDS_PER_PAGE:
                    yield ListPage(records, name)
                    records = []
                records += page
            yield ListPage(records, following)
        if not names:
            yield ListPage([], None)

    def list_requests(self, weeks: int) -> int:
        # One or two for each of some 10,000 series, and the further pages of the busy ones.
        return 15_000 + 50 * weeks

    def read_past(self, record: Any) -> list[PastMarket]:
        times = _Schedule.model_validate(record)
        ended_at = min(filter(None, (times.close_time, times.settlement_ts)), default=None)
        return [PastMarket.of(listing, times.scheduled_close, ended_at) for listing in self.read(record)]

    def past_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        candles: dict[datetime, dict[str, Any]] = {}
        needed = (instant for instant in instants if any(market.was_trading(instant) for market in markets))
        for window in windows(needed, (_MOST_CANDLES_OF_ONE - 2) * _HOUR - _OLDEST_CANDLE):
            trading = [market for market in markets if any(map(market.was_trading, window))]
            candles |= dict.fromkeys(window, self._candles(trading, window[0] - _OLDEST_CANDLE, window[-1]))
        return prices_while_trading(markets, instants, lambda m, time: _price(candles[time].get(m.listing.key), time))

    @cached_property
    def _cutoff(self) -> datetime:
        """Markets that settled before this are only in the historical tier."""
        with suppress(ValidationError):
            if cutoff := _Cutoff.model_validate(self.client.get("/historical/cutoff")).market_settled_ts:
                return cutoff
        raise ExchangeError("GET /historical/cutoff: the reply's shape has changed. It has no `market_settled_ts`.")

    def _series(self) -> list[str]:
        rows = [row for page in self._list("/series", "series", {}) for row in page]
        if not rows or not all(isinstance(row, dict) and isinstance(row.get("ticker"), str) for row in rows):
            raise ExchangeError("GET /series: the reply is empty, or has a series with no ticker.")
        names = {row["ticker"] for row in rows if row.get("frequency") not in _WITHIN_A_DAY}
        return sorted(name for name in names if name and not name.startswith(_COMBOS))

    def _markets_of_series(self, name: str, since: datetime) -> Iterator[list[Any]]:
        """Those that had not closed by `since`, each carrying its own event."""
        events: dict[str, Any] = {}

        def with_event(market: Any) -> Any:
            if not isinstance(market, dict) or not (ticker := market.get("event_ticker")):
                return market
            # The list of events lacks a few.
            if str(ticker) not in events:
                events[str(ticker)] = self._event(str(ticker))
            return market | {"event": events[str(ticker)]}

        query = {"series_ticker": name, "min_close_ts": int(since.timestamp()), "with_nested_markets": "true"}
        # The live tier comes first, or a market that moves meanwhile would be in neither.
        for page in self._list("/events", "events", query | {"limit": 200}):
            for event in page:
                if isinstance(event, dict) and event.get("event_ticker"):
                    events[str(event["event_ticker"])] = {k: value for k, value in event.items() if k != "markets"}
                    # An event whose markets are all historical has none nested.
                    event["markets"] = event.get("markets") or []
            yield [with_event(market) for event in page for market in markets_of(event)]
        # The cutoff moves on while the list is read.
        if events and since < self._cutoff + timedelta(days=7):
            # This route has no filter on time.
            for page in self._list("/historical/markets", "markets", {"series_ticker": name, "limit": 1000}):
                yield [with_event(market) for market in page if not _closed_by(market, since)]

    def _candles(self, markets: list[PastMarket], start: datetime, end: datetime) -> dict[str, Any]:
        span = {"start_ts": int(start.timestamp()), "end_ts": int(end.timestamp()), "period_interval": 60}
        found: dict[str, Any] = {}

        def ask_historical(ticker: str) -> None:
            path = "/historical/markets/{}/candlesticks"
            if (body := self.client.find(path, ticker, span)) is not None:
                found[ticker] = list_in(body, "candlesticks", path)

        old = [market.listing.key for market in markets if market.ended_at and market.ended_at < self._cutoff]
        for ticker in old:
            ask_historical(ticker)
        live = [market.listing.key for market in markets if market.listing.key not in found]
        at_once = _tickers_at_once(end - start)
        for first in range(0, len(live), at_once):
            query = span | {"market_tickers": ",".join(live[first : first + at_once])}
            for row in list_in(self.client.get("/markets/candlesticks", query), "markets", "/markets/candlesticks"):
                if isinstance(row, dict) and "candlesticks" in row:
                    found[str(row.get("market_ticker"))] = row["candlesticks"] or []
        for ticker in live:
            # It may have moved since it was listed.
            if ticker not in old and (ticker not in found or (start < self._cutoff and not found[ticker])):
                ask_historical(ticker)
        return found


def _days_in(ticker: str) -> Iterator[datetime]:
    """The last minute, in New York, of each date such as -26MAY01."""
    for year, month, day in _TICKER_DATE.findall(ticker):
        with suppress(ValueError):
            numbers = 2000 + int(year), MONTHS.index(month.lower()) + 1, int(day)
            yield datetime(*numbers, 23, 59, tzinfo=ZoneInfo("America/New_York")).astimezone(UTC)


def _closed_by(market: Any, moment: datetime) -> bool:
    try:
        return (_Schedule.model_validate(market).close_time or moment + _HOUR) <= moment
    except ValueError:
        return False


def _price(candles: Any, instant: datetime) -> PastPrice:
    if candles is None:
        return PastPrice(reason=LEFT_OUT)
    # A candle that ends at the instant holds only what came before it.
    now = int(instant.timestamp())
    if not (past := between(candles, "end_period_ts", now - _OLDEST_CANDLE.total_seconds(), now + 1)):
        return PastPrice(reason=NO_PRICES)
    book = _Candle.model_validate(past[0])
    recent = map(_Candle.model_validate, between(past, "end_period_ts", now - RECENT_TRADE.total_seconds(), now + 1))
    last, traded_at = next(((c.price.close, c.end_period_ts) for c in recent if c.price and c.price.close), (None, now))
    quote = from_book(book.yes_bid.close, book.yes_ask.close, last)
    if quote.bid and quote.ask and 0 <= round(quote.ask - quote.bid, 6) <= TIGHT_SPREAD:
        return PastPrice(quote, instant - JUST_BEFORE)
    # A trade that the book has since moved past is no longer a price.
    if quote.last and (quote.bid or 0) <= quote.last <= (quote.ask or 1):
        return PastPrice(quote._replace(price=quote.last, flag="last_trade"), from_seconds(traded_at) - JUST_BEFORE)
    return PastPrice(reason=STALE_PRICE)


def markets_of(event: Any) -> list[Any]:
    """An event's nested markets, each carrying the event. An event of another shape is passed on, to be set aside."""
    if not isinstance(event, dict) or not isinstance(event.get("markets"), list):
        return [event]
    about = {name: value for name, value in event.items() if name != "markets"}
    inherited = {"event": about, "event_ticker": about.get("event_ticker")}
    return [inherited | market if isinstance(market, dict) else market for market in event["markets"]]


def _is_stray(market: Any) -> bool:
    """Whether it is nested in an event that is not its own, whose title and exclusiveness do not hold for it."""
    if not isinstance(market, dict) or not isinstance(market.get("event"), dict):
        return False
    own, host = market.get("event_ticker"), market["event"].get("event_ticker")
    return bool(own and host) and own != host


def _settlement(market: _KalshiMarket) -> Settlement:
    if market.status in ("disputed", "amended"):
        return Settlement("disputed")
    # A `determined` result can still be disputed and changed.
    if market.status != "finalized" or market.result not in ("yes", "no", "scalar"):
        return PENDING
    value = market.settlement_value_dollars if market.result == "scalar" else None
    # Trading stops when the result is known, which can be hours before the settlement.
    known = min(filter(None, (market.close_time, market.settlement_ts)), default=None)
    return Settlement(market.result, value, market.settlement_ts, known)
