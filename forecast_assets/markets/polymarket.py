"""Polymarket's Gamma API."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from forecast_assets.markets.client import Client
from forecast_assets.markets.exchange import (
    PENDING,
    Amount,
    IsoTime,
    Listing,
    Probability,
    Quote,
    Record,
    Settlement,
    Share,
    Words,
    from_book,
)

_ArrayInString = BeforeValidator(lambda value: orjson.loads(value or "null") if isinstance(value, str) else value)


class _Tag(Record):
    label: str | None = None
    slug: str | None = None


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


class Polymarket:
    markets_per_lookup = 50

    def __init__(self, client: Client) -> None:
        self.client = client

    def pages(self) -> Iterator[list[Any]]:
        return self._keyset({"closed": "false", "include_tag": "true"})

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        # A list holds either closed or open markets, even when it is asked for ids.
        found: list[Any] = []
        for closed in ("true", "false"):
            listed = [str(market.get("id")) for market in found if isinstance(market, dict)]
            if missing := [key for key in keys if key not in listed]:
                found += [market for page in self._keyset({"closed": closed, "id": missing}) for market in page]
        return found

    def read(self, record: Any) -> list[Listing]:
        market = _PolymarketMarket.model_validate(record)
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

    def _keyset(self, query: dict[str, Any]) -> Iterator[list[Any]]:
        return self.client.pages(
            "/markets/keyset", query | {"limit": 100}, items="markets", cursor="next_cursor", sent_as="after_cursor"
        )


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
