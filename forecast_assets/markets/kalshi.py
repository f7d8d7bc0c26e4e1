"""Kalshi's trade API, version 2."""

from collections.abc import Iterator, Sequence
from typing import Any

from forecast_assets.markets.client import Client, list_in
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    IsoTime,
    Listing,
    Probability,
    Record,
    Settlement,
    Words,
    from_book,
    paragraphs,
)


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


class Kalshi:
    markets_per_lookup = 100

    def __init__(self, client: Client) -> None:
        self.client = client

    def pages(self) -> Iterator[list[Any]]:
        # Unlike /markets, this route has the events' titles and never holds combos.
        query = {"status": "open", "with_nested_markets": "true", "limit": 200}
        strays: dict[str, dict[str, Any]] = {}
        listed: set[str] = set()
        for events in self.client.pages("/events", query, items="events", cursor="cursor", sent_as="cursor"):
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
        if market.market_type == "scalar" or market.ticker.startswith("KXMVE"):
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
