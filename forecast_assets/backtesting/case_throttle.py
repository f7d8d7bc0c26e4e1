"""Decides when the next case may start."""

import asyncio
from collections.abc import Callable

# Estimates are rough, so a case starts beside others only if all could cost this many times as much.
_MARGIN = 2


class CaseThrottle:
    """Keeps about `calls` calls in flight. Given `usd_left`, it also starts no more cases than the budget can finish.

    One case is always let through, so a budget that runs out leaves about one case half paid for, and not dozens.
    """

    def __init__(self, calls: float, usd_left: Callable[[], float] | None = None) -> None:
        self._calls, self._usd_left = calls, usd_left
        self._cases = 0
        self._width = self._expected_usd = 0.0
        self._underestimate = 1.0
        self._left = asyncio.Event()

    async def enter(self, width: float, expected_usd: float = 0) -> None:
        while self._cases and not self._has_room(expected_usd):
            self._left.clear()
            await self._left.wait()
        self._cases += 1
        self._width += width
        self._expected_usd += expected_usd

    def leave(self, width: float, expected_usd: float = 0, cost_usd: float = 0) -> None:
        self._cases -= 1
        self._width -= width
        self._expected_usd -= expected_usd
        if expected_usd:
            self._underestimate = max(self._underestimate, cost_usd / expected_usd)
        self._left.set()

    def _has_room(self, expected_usd: float) -> bool:
        if self._width >= self._calls:
            return False
        needed = (self._expected_usd + expected_usd) * self._underestimate * _MARGIN
        return self._usd_left is None or needed <= self._usd_left()
