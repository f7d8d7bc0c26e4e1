"""Draws one week's events by a hash, from all that were open then. Only what had happened by then leaves one out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from forecast_assets.cases.building import EXHAUSTIVE_SOURCES
from forecast_assets.imports.history.cache import MarketList, Seen
from forecast_assets.imports.history.requesting import Requester
from forecast_assets.markets import history
from forecast_assets.markets.domains import domain_of
from forecast_assets.markets.exchange import ExchangeError, Listing
from forecast_assets.markets.following import passes_filters
from forecast_assets.markets.history import PastPrice
from forecast_assets.markets.sources import Reading
from forecast_assets.markets.wording import wording_at
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import counted

FILTERED = "filtered"
TOO_QUIET = "too_quiet"
NO_DETAILS = "no_details"
SIBLING_LEFT_OUT = "sibling_left_out"
REASONS = history.REASONS | {
    FILTERED: "[capture.follow] rules out its event's size, domain or close",
    TOO_QUIET: "too few traders or too little volume by then",
    NO_DETAILS: "its own page is gone or cannot be read",
    SIBLING_LEFT_OUT: "another answer to the same question was left out",
}
# A deadline that is known only to the day may have passed in its own time zone.
_LEAST_DAYS_TO_CLOSE = 1


class DrawnMarket(NamedTuple):
    seen: Seen
    # As it was worded at as_of, with the quote of then.
    reading: Reading
    quoted_at: datetime


@dataclass
class Week:
    """What one run has added to a week's draw."""

    as_of: datetime
    open_events: int | None = None
    unreadable: int | None = None
    events: list[list[DrawnMarket]] = field(default_factory=list)
    left_out: list[tuple[Listing, str]] = field(default_factory=list)
    error: str | None = None


@dataclass
class _Candidate:
    """An event's markets that were trading at as_of, and by key why some of them are left out."""

    markets: list[Seen]
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def left(self) -> list[Seen]:
        return [seen for seen in self.markets if seen.market.listing.key not in self.reasons]

    def leave_out(self, reason: str) -> None:
        self.reasons |= {seen.market.listing.key: reason for seen in self.left}


class Draw:
    """Goes down the week's order until its places are filled, so more places only add events.

    An event whose request failed keeps its place until a later run can tell whether it belongs.
    """

    def __init__(self, requester: Requester, listed: MarketList, as_of: datetime) -> None:
        self.requester, self.listed, self.as_of = requester, listed, as_of
        self.source, settings = requester.source.name, requester.source.home.settings
        own = settings.sources.named(self.source).model_dump(include={"min_volume", "min_traders"}, exclude_none=True)
        follow = settings.capture.follow
        soonest = max(_LEAST_DAYS_TO_CLOSE, follow.min_days_to_close or 0)
        self.filters = settings.capture.model_copy(update=own), follow.model_copy(update={"min_days_to_close": soonest})
        self.seed = follow.seed
        self.week = Week(as_of, unreadable=listed.unreadable)
        self._errors: list[ExchangeError] = []
        # Each market whose price was asked for, with the reason why it has none.
        self._priced: dict[str, str | None] = {}

    def fill(self, places: int, decided: Mapping[str, bool]) -> Week:
        """`decided` has the events that earlier runs reached, and whether each was taken."""
        keys = self.requester.cache.events_open_at(self.listed, self.as_of)
        self.week.open_events = len(keys)
        # With the day in the hash each week has other events, and it is distinct events that settle a comparison.
        order = iter(sorted(keys, key=lambda key: digest(self.seed, self.source, str(self.as_of.date()), key)))
        fault = None
        while places:
            candidates: list[_Candidate] = []
            while len(candidates) < places and (key := next(order, None)) is not None:
                if key in decided:
                    places -= decided[key]
                else:
                    candidates += self._screened(self.requester.cache.markets_open_at(self.listed, key, self.as_of))
            if not candidates:
                break
            before = len(self.week.events) + len(self._errors)
            self._price(self._with_details(candidates))
            places -= len(self.week.events) + len(self._errors) - before
            if fault := self.requester.fault_in(self._priced, self.as_of):
                break
        whole_week = not self._errors and not any(decided.values())
        if fault := fault or self.requester.fault_in(self._priced, self.as_of, whole_week):
            return Week(self.as_of, len(keys), self.listed.unreadable, error=fault)
        if self._errors:
            self.week.error = f"{counted(len(self._errors), 'event')} could not be asked about: {self._errors[0]}"
        return self.week

    def _screened(self, markets: list[Seen]) -> list[_Candidate]:
        """The event, if it can be asked about for all that its wording says. Otherwise it is left out."""
        event = _Candidate(sorted(markets, key=lambda seen: seen.market.listing.key))
        event.reasons = {s.market.listing.key: why for s in markets if (why := s.market.why_not_asked(self.as_of))}
        if event.left and not self._passes(self._readings([seen.market.listing for seen in event.left])):
            event.leave_out(FILTERED)
        if not event.left:
            self._record(event)
        return [event] if event.left else []

    def _with_details(self, events: list[_Candidate]) -> list[_Candidate]:
        bare = [s.market.listing.key for event in events for s in event.left if s.market.listing.rules is None]
        details, detailed = self.requester.details(bare, self.as_of), []
        for event in events:
            answers = [details.get(seen.market.listing.key, [seen]) for seen in event.markets]
            if failed := [answer for answer in answers if isinstance(answer, ExchangeError)]:
                self._errors.append(failed[0])
                continue
            markets = [seen for answer in answers if isinstance(answer, list) for seen in answer]
            if markets == event.markets:
                detailed.append(event)
            elif trading := [seen for seen in markets if seen.market.was_trading(self.as_of)]:
                detailed += self._screened(trading)
            else:
                event.leave_out(history.NOT_OPEN if markets else NO_DETAILS)
                self._record(event)
        return detailed

    def _price(self, events: list[_Candidate]) -> None:
        answers = self.requester.prices([seen.market for event in events for seen in event.left], self.as_of)
        for event in events:
            own = {seen.market.listing.key: answers[seen.market.listing.key] for seen in event.left}
            if failed := [answer for answer in own.values() if isinstance(answer, ExchangeError)]:
                self._errors.append(failed[0])
            else:
                self._judge(event, {key: price for key, price in own.items() if isinstance(price, PastPrice)})

    def _judge(self, event: _Candidate, prices: dict[str, PastPrice]) -> None:
        self._priced |= {key: price.reason for key, price in prices.items()}
        event.reasons |= {key: price.reason for key, price in prices.items() if price.reason}
        # Such a choice has no option for the rest, so whether it could be scored would depend on which answer won.
        if event.reasons and self.source in EXHAUSTIVE_SOURCES and event.markets[0].market.listing.exclusive:
            event.leave_out(SIBLING_LEFT_OUT)
        listings = []
        for seen in event.left:
            price, then = prices[seen.market.listing.key], wording_at(seen.market.listing, self.as_of)
            listings.append(replace(then, quote=price.quote, volume=price.volume, traders=price.traders))
        if listings and self._passes(readings := self._readings(listings)):
            times = [prices[listing.key].quoted_at or self.as_of for listing in listings]
            self.week.events.append(list(map(DrawnMarket, event.left, readings, times)))
        elif listings:
            event.leave_out(TOO_QUIET)
        self._record(event)

    def _readings(self, listings: list[Listing]) -> list[Reading]:
        domain = domain_of(listings[0].topics, wording_at(listings[0], self.as_of).event_title)
        event_id = f"{self.source}:{listings[0].event_key}"
        return [Reading(f"{self.source}:{listing.key}", event_id, listing, self.as_of, domain) for listing in listings]

    def _passes(self, readings: list[Reading]) -> bool:
        return all(passes_filters(readings, filters) for filters in self.filters)

    def _record(self, event: _Candidate) -> None:
        listings = (seen.market.listing for seen in event.markets)
        self.week.left_out += [(one, event.reasons[one.key]) for one in listings if one.key in event.reasons]
