"""Asks an exchange for what the cache lacks, with enough requests under way to fill its rate limit."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from forecast_assets.home import Home
from forecast_assets.imports.history.cache import Cache, MarketList, Seen, open_cache
from forecast_assets.imports.history.weeks import WEEK
from forecast_assets.markets.exchange import ExchangeError
from forecast_assets.markets.history import (
    LEFT_OUT,
    NOT_OPEN,
    PRICE_HOLE,
    UNREADABLE_PRICES,
    PastMarket,
    PastPrice,
)
from forecast_assets.markets.sources import ExchangeSession, open_source
from forecast_assets.store.tables.markets import REJECTS
from forecast_assets.utils.progress import track

Task = TypeVar("Task")
Done = TypeVar("Done")

_REQUESTS_AT_ONCE = 8
# While one week is being judged, the other keeps the requests going.
_WEEKS_AT_ONCE = 2
_MOST_FAILURES_IN_A_ROW = 8
# From these numbers of markets on, a fault that they share is the exchange's and not theirs.
_MANY_BROKEN, _MANY_WITHOUT_PRICES = 10, 200
_BROKEN = (LEFT_OUT, PRICE_HOLE, UNREADABLE_PRICES)
# An exchange may not yet have written the candle of an instant that has only just passed.
_PRICES_WRITTEN_WITHIN = timedelta(hours=1)


@contextmanager
def open_requester(home: Home, name: str) -> Iterator["Requester"]:
    with (
        open_cache(home, name) as cache,
        ThreadPoolExecutor(_REQUESTS_AT_ONCE) as requests,
        ThreadPoolExecutor(_WEEKS_AT_ONCE) as weeks,
        # Closed before the threads are awaited, so that an interruption also ends the requests that they have left.
        open_source(home, name) as source,
    ):
        requester = Requester(source, cache, requests, weeks)
        try:
            yield requester
        finally:
            # After an interruption, what is still queued fails at once.
            requester.gave_up = "the import was stopped"
            weeks.shutdown(wait=False, cancel_futures=True)
            home.store.add(REJECTS, source.rejects)


class Requester:
    """Where a request failed, its markets get the error in place of an answer, and nothing is kept."""

    def __init__(
        self, source: ExchangeSession, cache: Cache, requests: ThreadPoolExecutor, weeks: ThreadPoolExecutor
    ) -> None:
        self.source, self.cache = source, cache
        self.priced_until = source.home.now() - _PRICES_WRITTEN_WITHIN
        self.gave_up: str | None = None
        self._requests, self._weeks = requests, weeks
        self._failures = 0
        self._lock = threading.Lock()
        # By market and instant, where the instant of its details is None.
        self._under_way: dict[tuple[str, datetime | None], Future[Any]] = {}

    def each_week(self, work: Callable[[Task], Done], weeks: Iterable[Task]) -> Iterator[Done]:
        return self._weeks.map(work, weeks)

    def finish_list(self, listed: MarketList) -> None:
        """Read it to its end, from where it stopped. Raises if it breaks, or if too much of it cannot be read."""
        source = self.source
        if listed.ended:
            return
        source.readable += listed.readable
        with track(f"Listing {source.name}'s past markets", None) as advance:
            for page in source.history.past_pages(listed.instants, listed.cursor):
                read_at, before = source.home.now(), source.rejected
                markets = source.read_past(page.records)
                listed.readable += len(markets)
                listed.unreadable += source.rejected - before
                listed.cursor, listed.ended = page.cursor, page.cursor is None
                if listed.ended:
                    self._check_shape(listed)
                self.cache.save_list(listed, (Seen(market, read_at) for market in markets))
                advance(len(markets))
        if not listed.ended:
            raise ExchangeError("the list stopped before its end.")

    def details(self, keys: Sequence[str], as_of: datetime) -> dict[str, list[Seen] | ExchangeError]:
        """By key, what replaces each market that was listed without its rules. It was read after `as_of`."""
        found: dict[str, Any] = {}
        with self._lock:
            for key in keys:
                if (own := self._under_way.get((key, None)) or self.cache.details(key, as_of)) is None:
                    own = self._start(partial(self._read_details, key), [(key, None)])
                found[key] = own
        return {key: own.result() if isinstance(own, Future) else own for key, own in found.items()}

    def prices(self, markets: Sequence[PastMarket], instant: datetime) -> dict[str, PastPrice | ExchangeError]:
        """By key. The later Mondays that the same requests cover are asked for too, and kept."""
        history, keys = self.source.history, [market.listing.key for market in markets]
        ahead = min(history.price_span, self.priced_until - instant) // WEEK
        instants = [instant + number * WEEK for number in range(max(0, ahead) + 1)]
        with self._lock:
            found: dict[str, PastPrice | ExchangeError] = dict(self.cache.prices(keys, instant))
            awaited = {key: self._under_way.get((key, instant)) for key in keys if key not in found}
            new = [market for market in markets if awaited.get(market.listing.key, True) is None]
            for start in range(0, len(new), history.markets_per_price_request):
                some = new[start : start + history.markets_per_price_request]
                covered = [(market.listing.key, at) for market in some for at in instants]
                request = self._start(partial(self._read_prices, some, instants), covered)
                awaited |= {market.listing.key: request for market in some}
        for key, answer in ((key, request.result()) for key, request in awaited.items() if request):
            found[key] = answer if isinstance(answer, ExchangeError) else answer[key, instant]
        return found

    def fault_in(self, reasons: Mapping[str, str | None], instant: datetime, whole_week: bool = False) -> str | None:
        """What is wrong, if the exchange has failed by sending empty or partial replies. Those are then not kept.

        `reasons` has each market whose price at that instant was asked for, with the reason why it has none.
        `whole_week` says that there are no others to try.
        """
        counts = Counter(reasons.values())
        broken = sum(counts[reason] for reason in _BROKEN)
        if broken >= max(_MANY_BROKEN, counts[None] / 3):
            fault = f"the prices of {broken:,} of {len(reasons):,} markets were missing from the reply, or unreadable."
        elif not counts[None] and len(reasons) >= (_MANY_BROKEN if whole_week else _MANY_WITHOUT_PRICES):
            # An empty reply for trades or bets looks just like a market in which nobody traded.
            fault = f"the exchange sent no live price for any of {len(reasons):,} markets."
        else:
            return None
        self.cache.forget_prices((key for key, reason in reasons.items() if reason), instant)
        return fault

    def _check_shape(self, listed: MarketList) -> None:
        try:
            self.source.check_shape()
        except ExchangeError:
            self.cache.forget_list(listed)
            raise

    def _read_details(self, key: str) -> list[Seen]:
        read_at = self.source.home.now()
        markets = [Seen(own, read_at) for own in self.source.read_past(self.source.exchange.lookup([key]))]
        self.cache.save_details(key, markets)
        return markets

    def _read_prices(
        self, markets: Sequence[PastMarket], instants: Sequence[datetime]
    ) -> dict[tuple[str, datetime], PastPrice]:
        prices = self.source.history.past_prices(markets, instants)
        self.cache.save_prices({place: price for place, price in prices.items() if price.reason != NOT_OPEN})
        return prices

    def _start(self, request: Callable[[], Any], covered: Sequence[tuple[str, datetime | None]]) -> Future[Any]:
        def attempt() -> Any:
            try:
                return self._unless_given_up(request)
            finally:
                with self._lock:
                    for place in covered:
                        self._under_way.pop(place, None)

        future = self._requests.submit(attempt)
        self._under_way |= dict.fromkeys(covered, future)
        return future

    def _unless_given_up(self, request: Callable[[], Any]) -> Any:
        if self.gave_up:
            return ExchangeError(self.gave_up)
        try:
            answer = request()
        except ExchangeError as error:
            self._failures += 1
            if self._failures >= _MOST_FAILURES_IN_A_ROW:
                self.gave_up = str(error)
            return error
        self._failures = 0
        return answer
