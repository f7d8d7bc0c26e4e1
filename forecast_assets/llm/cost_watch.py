"""Keeps to the caps where no price bounds what a call costs, by learning from the costs that are reported."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

from forecast_assets.llm.budget import Cap
from forecast_assets.llm.ledger import LeaseTaken, Ledger
from forecast_assets.llm.presets import has_price, price_of, price_terms, reports_its_cost, searches_the_web
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice

# Calls run side by side only if all could cost this many times as much as the dearest so far. The dearest of a few
# says little, so the second figure, divided by their number, is added.
_MARGIN, _EARLY_MARGIN = 2, 50
_LEASE_POLL_SECONDS = 0.2


class CostWatch:
    """For one model's calls, either with a web search or without. The ledger remembers the last run's dearest call.

    A price bounds a call unless it searches, or its server bills more than it was asked for.
    """

    def __init__(
        self, ledger: Ledger, caps: Sequence[Cap], fingerprint: str, settings: ModelSettings, searching: bool = False
    ) -> None:
        self.priced = has_price(settings)
        self._ledger, self._caps = ledger, caps
        self._key = digest(fingerprint, price_terms(settings), searching)
        searches = int(searching or searches_the_web(settings))
        self._free = self.priced and not price_of(settings, 1, 1, searches)
        self._bounded = self._free or (self.priced and not searches)
        self._reports = reports_its_cost(settings)
        self._remembered = ledger.dearest_call(self._key)
        self._dearest = 0.0
        self._costs_seen = self._in_flight = 0
        self._tried = self._said_free = False
        self._cost_is_unknown = price_of(settings, 1, 1) is None
        self._entering, self._left = asyncio.Lock(), asyncio.Event()

    @property
    def least_usd(self) -> float:
        """The least to reserve for the next call."""
        return self._dearest if self._costs_seen else self._remembered or 0

    @property
    def _unknown(self) -> bool:
        """Whether it is under a cap with no price, and no call has ever shown whether it costs money."""
        return bool(self._caps) and not self.priced and self._remembered is None

    @property
    def may_cost(self) -> bool:
        """Whether a call for which nothing can be reserved must still stop at a cap that has been passed."""
        return self._unknown or (self._reports and not self.priced)

    @property
    def one_at_a_time(self) -> bool:
        if not self._caps or self._costs_seen:
            return False
        if self._bounded and not self._remembered:
            # Once, to see that the server keeps to the token cap.
            return self._remembered is None and not (self._free or self._tried)
        return True

    def note(self, usd: float, worst_usd: float, reported: bool = True) -> None:
        """Take in what a call cost, beside the worst case that its price gave."""
        self._costs_seen += 1
        if reported and self._caps and self._cost_is_unknown and not (usd or self._dearest or self._said_free):
            self._said_free = True
            notice("A model or bot with no price reports costs of $0, so its calls go one at a time. State its price.")
        if usd > worst_usd or not self._bounded:
            self._dearest = max(self._dearest, usd)
        if self._dearest != self._remembered:
            self._ledger.set_dearest_call(self._key, self._dearest)
            self._remembered = self._dearest

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Hold it for one attempt. One call is always let through, so a cap is passed by no more than that one."""
        async with self._entering:
            while self._in_flight and not self._has_room():
                self._left.clear()
                await self._left.wait()
            self._in_flight += 1
        try:
            with ExitStack() as held:
                while self._unknown and not self._take_first_call_lease(held):
                    await asyncio.sleep(_LEASE_POLL_SECONDS)
                yield
        finally:
            self._in_flight -= 1
            self._left.set()

    def note_failed_attempt(self) -> None:
        """After a failed attempt: a model with a price is not kept to one call at a time by a server in trouble."""
        self._tried = True

    def _has_room(self) -> bool:
        if self.one_at_a_time:
            return False
        if not self._dearest:
            # One that reports costs has some. A free call, such as a proxy's cache hit, says nothing of the next.
            return not self._said_free
        needed = (self._in_flight + 1) * self._dearest * (_MARGIN + _EARLY_MARGIN / self._costs_seen)
        return needed <= self._ledger.batches.usd_left(self._caps)

    def _take_first_call_lease(self, held: ExitStack) -> bool:
        """Other processes wait too, for the first call to show what one costs."""
        try:
            held.enter_context(self._ledger.lease(f"first call:{self._key}", wait=False))
        except LeaseTaken:
            return False
        finally:
            self._remembered = self._ledger.dearest_call(self._key)
        return True
