"""What an adapter offers of its exchange's own past, and when a past price counts as live."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from forecast_assets.markets.exchange import Listing, Quote

# Why a market cannot be asked about at an instant.
NOT_OPEN = "not_open"
NO_CLOSE = "no_scheduled_close"
PAST_CLOSE = "past_scheduled_close"
# Why it has no price then.
NO_PRICES = "no_prices"
STALE_PRICE = "stale_price"
PRICE_HOLE = "price_hole"
UNREADABLE_PRICES = "unreadable_prices"
REASONS = {
    NOT_OPEN: "not yet open, or no longer trading",
    NO_CLOSE: "no scheduled close can be read",
    PAST_CLOSE: "its scheduled close or its game's start had passed",
    NO_PRICES: "the exchange has no price from just before then",
    STALE_PRICE: "neither a tight quote nor a recent trade",
    PRICE_HOLE: "it traded, but the exchange's prices have a hole there",
    UNREADABLE_PRICES: "the exchange's prices could not be read",
}


@dataclass(slots=True, kw_only=True)
class PastMarket:
    """A market as the exchange shows it today, without what would tell how it went.

    In `listing`, `close_at` is the scheduled close, or None if that is lost. The quote is empty, and `volume` and
    `traders` are None. Only `settlement` and the wording are today's: show the wording through `wording_at`.
    """

    listing: Listing
    # When trading really stopped. It hints at the outcome, so it serves `why_not_asked` and nothing else.
    ended_at: datetime | None = None
    # What the adapter needs, besides the key, to ask for prices.
    price_ids: tuple[str, ...] = ()

    def was_trading(self, moment: datetime) -> bool:
        opened_at = self.listing.opened_at
        return bool(opened_at and opened_at < moment) and not (self.ended_at and self.ended_at <= moment)

    def why_not_asked(self, as_of: datetime) -> str | None:
        """One of `REASONS`, or None if capture would have asked about it then. Nothing later changes the answer."""
        listing = self.listing
        if not self.was_trading(as_of):
            return NOT_OPEN
        if not listing.close_at:
            return NO_CLOSE
        return PAST_CLOSE if min(listing.close_at, listing.starts_at or listing.close_at) <= as_of else None


class PastPage(NamedTuple):
    records: list[Any]
    # Where the list goes on after this page. None only when the list has really ended.
    cursor: str | None


class PastPrice(NamedTuple):
    """A live price with the activity up to then, or else the `reason` why there is none."""

    quote: Quote = Quote(None)
    # Always before the instant that was asked for.
    quoted_at: datetime | None = None
    volume: float | None = None
    traders: int | None = None
    reason: str | None = None


class History(Protocol):
    """A request that fails raises ExchangeError. It is never turned into a reason, so it can be asked again."""

    # The exchange's terms, to be shown before anything is fetched.
    terms: str
    # How many markets to give `past_prices` at once, so that its requests are full.
    markets_per_price_request: int

    def past_pages(self, instants: Sequence[datetime], cursor: str | None = None) -> Iterator[PastPage]:
        """Raw records that include every market that was trading at one of the instants, whatever became of it.

        A page's cursor resumes the list after it, given the same instants. A market may come twice, and an event's
        markets may be spread over pages, so events are whole only when the list has ended.
        """

    def read_past(self, record: Any) -> list[PastMarket]:
        """The markets in a record: none if it is of a kind that is not rebuilt. Raises ValueError if malformed."""

    def past_details(self, market: PastMarket) -> list[Any]:
        """The raw records that replace a listed market whose `rules` are None. Empty if it is gone."""

    def past_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        """An entry for each market's key and each instant. It does not depend on what else is asked for."""
