"""What an adapter offers of its exchange's own past, and when a past price counts as live."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol

from forecast_assets.markets.exchange import ExchangeError, Listing, ListPage, Quote

# Why a market cannot be asked about at an instant.
NOT_OPEN = "not_open"
NO_CLOSE = "no_scheduled_close"
PAST_CLOSE = "past_scheduled_close"
# Why it has no price then.
NO_PRICES = "no_prices"
STALE_PRICE = "stale_price"
PRICE_HOLE = "price_hole"
UNREADABLE_PRICES = "unreadable_prices"
LEFT_OUT = "left_out_of_reply"
REASONS = {
    NOT_OPEN: "not yet open, or no longer trading",
    NO_CLOSE: "no scheduled close can be read",
    PAST_CLOSE: "its scheduled close or its game's start had passed",
    NO_PRICES: "the exchange has no price from just before then",
    STALE_PRICE: "neither a tight quote nor a recent trade",
    PRICE_HOLE: "it traded, but the exchange's prices have a hole there",
    UNREADABLE_PRICES: "the exchange's prices could not be read",
    LEFT_OUT: "the exchange's reply left it out",
}
# How long a trade on an order book speaks for the price.
RECENT_TRADE = timedelta(hours=24)
TIGHT_SPREAD = 0.1
# A quote that still stood at an instant is dated this much before it.
JUST_BEFORE = timedelta(seconds=1)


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
    # Another id of the exchange's, by which an imported data set may know the market.
    alias: str | None = None

    @classmethod
    def of(cls, today: Listing, close_at: datetime | None, ended_at: datetime | None) -> "PastMarket":
        listing = replace(today, close_at=close_at, is_open=True, quote=Quote(None), volume=None, traders=None)
        return cls(listing=listing, ended_at=ended_at)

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
    # How far past the first instant further ones cost few or no more requests.
    price_span: timedelta
    # For its details and its price at one instant.
    requests_per_market: float

    def list_requests(self, weeks: int) -> int:
        """A rough guess of what the list costs, from the exchange's reported size."""

    def past_pages(self, instants: Sequence[datetime], cursor: str | None = None) -> Iterator[ListPage]:
        """Raw records that include every market that could be asked about at an instant, whatever became of it.

        A page's cursor resumes the list after it, given the same instants. A market may come twice, and an event's
        markets may be spread over pages, so events are whole only when the list has ended. Only its last page has
        no cursor.
        """

    def read_past(self, record: Any) -> list[PastMarket]:
        """The markets in a record: none if it is of a kind that is not rebuilt. Raises ValueError if malformed.

        One whose `rules` are None is replaced by what the adapter's `lookup` gives, before it is asked about.
        """

    def past_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        """An entry for each market's key and each instant. It does not depend on what else is asked for."""


def prices_while_trading(
    markets: Iterable[PastMarket], instants: Sequence[datetime], price_at: Callable[[PastMarket, datetime], PastPrice]
) -> dict[tuple[str, datetime], PastPrice]:
    """What `past_prices` returns. `price_at` raises ValueError for a malformed record from before its instant."""
    prices = {}
    for market in markets:
        for instant in instants:
            try:
                price = price_at(market, instant) if market.was_trading(instant) else PastPrice(reason=NOT_OPEN)
            except ValueError:
                price = PastPrice(reason=UNREADABLE_PRICES)
            prices[market.listing.key, instant] = price
    return prices


def windows(instants: Iterable[datetime], longest: timedelta) -> list[list[datetime]]:
    """The instants in order, in the fewest groups that each span at most `longest`."""
    groups: list[list[datetime]] = []
    for instant in sorted(set(instants)):
        if not groups or instant - groups[-1][0] > longest:
            groups.append([])
        groups[-1].append(instant)
    return groups


def between(records: Any, field: str, after: float, before: float) -> list[Any]:
    """The raw records whose `field` lies strictly between two times, newest first. Ties keep their order.

    The others are not read, so that a later record cannot spoil an earlier price. Raises ValueError if any is undated.
    """
    try:
        return sorted((row for row in records if after < row[field] < before), key=lambda row: -row[field])
    except (KeyError, TypeError):
        raise ValueError(f"each record should have a number as `{field}`") from None


def from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def in_stages(
    stages: Sequence[str], cursor: str | None, pages_of: Callable[[str, str | None], Iterable[ListPage]]
) -> Iterator[ListPage]:
    """Several lists as one. `pages_of(stage, place)` reads one of them, from a place that its own pages gave."""
    first, _, place = (cursor or "").partition(" ")
    if first and first not in stages:
        raise ExchangeError("the list cannot be resumed, because it was begun for other days or other settings.")
    left = stages[stages.index(first) if first else 0 :]
    for stage, following in zip_longest(left, left[1:]):
        last: list[Any] = []
        for page in pages_of(stage, place if place and stage == first else None):
            if page.cursor:
                yield ListPage(page.records, f"{stage} {page.cursor}")
            else:
                last = page.records
        yield ListPage(last, following)
