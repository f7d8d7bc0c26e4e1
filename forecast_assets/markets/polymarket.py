"""Polymarket: its Gamma API for markets, its CLOB for past prices, and its data API for past trades."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from forecast_assets.markets.client import Client, list_in
from forecast_assets.markets.deadlines import stated_deadline
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    ExchangeError,
    IsoTime,
    Listing,
    ListPage,
    Probability,
    Quote,
    Record,
    Settlement,
    Share,
    Words,
    from_book,
)
from forecast_assets.markets.history import (
    LEFT_OUT,
    NO_PRICES,
    PRICE_HOLE,
    RECENT_TRADE,
    STALE_PRICE,
    TIGHT_SPREAD,
    UNREADABLE_PRICES,
    PastMarket,
    PastPrice,
    between,
    from_seconds,
    in_stages,
    prices_while_trading,
    windows,
)

_ArrayInString = BeforeValidator(lambda value: orjson.loads(value or "null") if isinstance(value, str) else value)
_WITHIN_A_DAY = ("5m", "15m", "hourly", "4h")
# Midpoints come hourly, so an older one than this means that some are missing.
_OLDEST_MIDPOINT = timedelta(hours=3)
_LONGEST_PRICE_WINDOW = timedelta(days=15)


class _Tag(Record):
    label: str | None = None
    slug: str | None = None


class _Series(Record):
    recurrence: str | None = None


class _PolymarketEvent(Record):
    id: Words
    title: str | None = None
    slug: str | None = None


class _PolymarketMarket(Record):
    model_config = ConfigDict(alias_generator=to_camel)

    id: Words
    question: Words
    outcomes: Annotated[tuple[str, ...], _ArrayInString]
    outcome_prices: Annotated[tuple[Share, ...] | None, _ArrayInString] = None
    description: str | None = None
    slug: str | None = None
    category: str | None = None
    tags: tuple[_Tag, ...] | None = None
    events: tuple[_PolymarketEvent, ...] | None = None
    neg_risk: bool | None = None
    active: bool | None = None
    closed: bool | None = None
    accepting_orders: bool | None = None
    start_date: IsoTime = None
    end_date: IsoTime = None
    closed_time: IsoTime = None
    game_start_time: IsoTime = None
    best_bid: Probability = None
    best_ask: Probability = None
    last_trade_price: Probability = None
    volume_num: Amount = None
    uma_resolution_status: str | None = None
    resolution_status: str | None = None

    @property
    def yes(self) -> int:
        """The place of the outcome that counts as YES: the one so named, or else the first."""
        return int(self.outcomes[1].lower() == "yes")


class _PastEvent(_PolymarketEvent):
    series: tuple[_Series, ...] | None = None


class _PastPolymarketMarket(_PolymarketMarket):
    """Capture needs none of these fields, so a change in them does not stop it."""

    events: tuple[_PastEvent, ...] | None = None
    condition_id: str | None = None
    clob_token_ids: Annotated[tuple[str, ...] | None, _ArrayInString] = None

    @property
    def scheduled_close(self) -> datetime | None:
        # A market often inherits too early an `endDate` from its event, which is put right only if it lasts that long.
        # Going by that date would have the markets that ended early mature first.
        stated = self.start_date and stated_deadline(self.question, self.start_date, to_the_day=True)
        return stated if stated and self.end_date and stated > self.end_date - timedelta(days=1) else self.end_date


class _Trade(Record):
    asset: Words
    price: float = Field(gt=0, lt=1)
    timestamp: int


class _Midpoint(Record):
    t: int
    p: Share


class Polymarket:
    markets_per_lookup = 50
    markets_per_price_request = 20
    price_span = timedelta(0)
    # Its last trade, and a share of one request for midpoints.
    requests_per_market = 1.05
    terms = (
        "Polymarket's terms reportedly ban scraping and data-mining tools, and need a written agreement for "
        "redistribution or commercial use. That is second-hand: read https://polymarket.com/tos."
    )

    def __init__(self, client: Client, clob: Client | None = None, data: Client | None = None) -> None:
        self.client, self.clob, self.data = client, clob or client, data or client

    def pages(self) -> Iterator[list[Any]]:
        return (page.records for page in self._keyset({"closed": "false", "include_tag": "true"}))

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        # A list holds either closed or open markets, even when it is asked for ids.
        found: list[Any] = []
        for closed in ("true", "false"):
            listed = [str(market.get("id")) for market in found if isinstance(market, dict)]
            if missing := [key for key in keys if key not in listed]:
                found += [row for page in self._keyset({"closed": closed, "id": missing}) for row in page.records]
        return found

    def read(self, record: Any) -> list[Listing]:
        return _listings(_PolymarketMarket.model_validate(record))

    def past_pages(self, instants: Sequence[datetime], cursor: str | None = None) -> Iterator[ListPage]:
        # Millions of markets open and end between two instants. So each instant lists those that opened since the one
        # before and were due to end after it. Open ones come first, or one that closes meanwhile would be in neither.
        queries: dict[str, dict[str, str]] = {}
        since: dict[str, str] = {}
        for instant in sorted(set(instants)):
            time = f"{instant:%Y-%m-%dT%H:%M:%SZ}"
            for closed in ("false", "true"):
                bounds = since | {"start_date_max": time, "end_date_min": time}
                queries[f"{time}/closed={closed}"] = {"closed": closed, "include_tag": "true"} | bounds
            since = {"start_date_min": time}
        return in_stages(list(queries), cursor, lambda stage, place: self._keyset(queries[stage], place))

    def list_requests(self, weeks: int) -> int:
        return 1000 + 500 * weeks

    def read_past(self, record: Any) -> list[PastMarket]:
        market = _PastPolymarketMarket.model_validate(record)
        if any(series.recurrence in _WITHIN_A_DAY for event in market.events or () for series in event.series or ()):
            return []
        if not (listings := _listings(market)):
            return []
        if len(tokens := market.clob_token_ids or ()) not in (0, 2):
            raise ValueError("clobTokenIds should be two")
        past = PastMarket.of(listings[0], market.scheduled_close, market.closed_time if market.closed else None)
        past.alias = market.condition_id
        if market.condition_id and tokens:
            past.price_ids = market.condition_id, tokens[market.yes], tokens[1 - market.yes]
        return [past]

    def past_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        # The midpoint is given however wide the book was, and is 0.5 for an empty one. Only a trade shows life.
        trades = prices_while_trading(markets, instants, self._last_trade)
        prices = dict(trades)
        traded = [pair for pair, trade in trades.items() if not trade.reason]
        tokens = {market.listing.key: market.price_ids[1] for market in markets if market.price_ids}
        for window in windows((instant for _, instant in traded), _LONGEST_PRICE_WINDOW - _OLDEST_MIDPOINT):
            pairs = [(key, instant) for key, instant in traded if instant in window]
            midpoints = self._midpoints(list(dict.fromkeys(tokens[key] for key, _ in pairs)), window[0], window[-1])
            for key, instant in pairs:
                prices[key, instant] = _confirmed(midpoints.get(tokens[key]), trades[key, instant], instant)
        return prices

    def _last_trade(self, market: PastMarket, instant: datetime) -> PastPrice:
        if not market.price_ids:
            return PastPrice(reason=NO_PRICES)
        condition, yes, no = market.price_ids
        start, end = int((instant - RECENT_TRADE).timestamp()), int(instant.timestamp()) - 1
        query = {"market": condition, "start": start, "end": end, "limit": 1, "takerOnly": "true"}
        if not (rows := list_in(self.data.get("/trades", query), None, "/trades")):
            return PastPrice(reason=STALE_PRICE)
        trade = _Trade.model_validate(rows[0])
        # Dropping such a trade would drop exactly the markets that traded later.
        if not start <= trade.timestamp <= end or trade.asset not in (yes, no):
            raise ExchangeError("GET /trades: the reply is not for the market and the time that were asked for.")
        last = round(trade.price if trade.asset == yes else 1 - trade.price, 6)
        return PastPrice(Quote(last, last=last, flag="last_trade"), from_seconds(trade.timestamp))

    def _midpoints(self, tokens: list[str], first: datetime, last: datetime) -> dict[str, Any]:
        span = {"start_ts": int((first - _OLDEST_MIDPOINT).timestamp()), "end_ts": int(last.timestamp())}
        found: dict[str, Any] = {}
        for start in range(0, len(tokens), self.markets_per_price_request):
            asked = tokens[start : start + self.markets_per_price_request]
            body = self.clob.post("/batch-prices-history", {"markets": asked, "fidelity": 60} | span)
            if not isinstance(body, dict) or not isinstance(body.get("history"), dict):
                raise ExchangeError("POST /batch-prices-history: the reply's shape has changed. It has no `history`.")
            found |= body["history"]
        return found

    def _keyset(self, query: dict[str, Any], after: str | None = None) -> Iterator[ListPage]:
        names = {"items": "markets", "cursor": "next_cursor", "sent_as": "after_cursor"}
        return self.client.pages("/markets/keyset", query | {"limit": 100}, after=after, **names)


def _confirmed(midpoints: Any, trade: PastPrice, instant: datetime) -> PastPrice:
    """The last midpoint if the trade lies within a tight spread around it, or else the trade."""
    if midpoints is None:
        return PastPrice(reason=LEFT_OUT)
    try:
        if not (recent := between(midpoints, "t", (instant - _OLDEST_MIDPOINT).timestamp(), instant.timestamp())):
            return PastPrice(reason=PRICE_HOLE)
        midpoint = _Midpoint.model_validate(recent[0])
    except ValueError:
        return PastPrice(reason=UNREADABLE_PRICES)
    if round(abs(midpoint.p - (trade.quote.last or 0)), 6) > TIGHT_SPREAD / 2 or midpoint.p in (0, 1):
        return trade
    return PastPrice(Quote(midpoint.p, last=trade.quote.last), from_seconds(midpoint.t))


def _listings(market: _PolymarketMarket) -> list[Listing]:
    if len(market.outcomes) > 2:
        return []
    if len(market.outcomes) < 2 or len(market.outcome_prices or market.outcomes) != 2:
        raise ValueError("outcomes and outcomePrices should be two each")
    event = market.events[0] if market.events else _PolymarketEvent(id=f"market-{market.id}", slug=market.slug)
    yes, no = market.outcomes[market.yes], market.outcomes[1 - market.yes]
    # Once an answer is proposed the result is public, though orders may still be taken.
    undecided = not market.closed and market.uma_resolution_status not in ("proposed", "resolved", "settled")
    listing = Listing(
        key=market.id,
        event_key=event.id,
        event_title=event.title or market.question,
        exclusive=bool(market.neg_risk),
        question=market.question if yes.lower() == "yes" else f"{market.question} — {yes} (YES) or {no} (NO)",
        rules=(market.description or "").strip(),
        topics=tuple(filter(None, (market.category, *(tag.label or tag.slug for tag in market.tags or ())))),
        url=f"https://polymarket.com/event/{event.slug}" if event.slug else None,
        opened_at=market.start_date,
        close_at=market.end_date,
        starts_at=market.game_start_time,
        is_open=undecided and market.active is not False and market.accepting_orders is not False,
        quote=_quote(market),
        volume=market.volume_num,
        settlement=_settlement(market),
    )
    return [listing]


def _quote(market: _PolymarketMarket) -> Quote:
    book = market.best_bid, market.best_ask, market.last_trade_price
    if market.yes:
        # The book is the first outcome's, and an offer to sell NO is a bid for YES.
        bid, ask, last = (None if value is None else round(1 - value, 6) for value in book)
        book = ask, bid, last
    if book == (None, None, None) and market.outcome_prices:
        shown = market.outcome_prices[market.yes]
        # The site shows an even price for a market that nobody has traded.
        return Quote(None if shown in (0, 0.5, 1) else shown, flag="empty_book")
    return from_book(*book)


def _settlement(market: _PolymarketMarket) -> Settlement:
    if market.uma_resolution_status == "disputed":
        return Settlement("disputed")
    resolved = "resolved" in (market.uma_resolution_status, market.resolution_status)
    if not (market.closed and resolved and market.outcome_prices):
        return PENDING
    payout = market.outcome_prices[market.yes], market.outcome_prices[1 - market.yes]
    # Anything else, such as 0.9995, is still a price.
    if not (status := {(1.0, 0.0): "yes", (0.0, 1.0): "no", (0.5, 0.5): "partial"}.get(payout)):
        return PENDING
    # A game's result is public when it is played, which can be days before the market closes.
    return Settlement(status, 0.5 if status == "partial" else None, market.closed_time).known_from(
        market.game_start_time
    )
