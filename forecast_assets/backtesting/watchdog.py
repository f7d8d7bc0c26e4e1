"""Watches the cases in progress: when the next may start, how long users' code may take, and which holds a run up."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.messages import Reply, Request
from forecast_assets.llm.model import Backend, Model
from forecast_assets.utils.progress import notice

_QUIET_SECONDS = 60.0
# Estimates are rough, so a case starts beside others only if all could cost this many times as much.
_MARGIN = 2


class StallNotices:
    """Says which case a run is waiting for, whenever none has ended for a while.

    It has a thread of its own, since an `async` strategy that blocks would stop the event loop.
    """

    def __init__(self, forecaster: str) -> None:
        self._forecaster = forecaster
        self._started: dict[str, float] = {}
        self._progress_at = time.monotonic()
        self._closed = threading.Event()

    def __enter__(self) -> "StallNotices":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    @contextmanager
    def during(self, case_id: str) -> Iterator[None]:
        self._started[case_id] = time.monotonic()
        try:
            yield
        finally:
            del self._started[case_id]
            self._progress_at = time.monotonic()

    def _watch(self) -> None:
        while not self._closed.wait(_QUIET_SECONDS):
            waiting, now = self._started.copy(), time.monotonic()
            if waiting and now - self._progress_at >= _QUIET_SECONDS:
                oldest = next(iter(waiting))
                others = f", and for {len(waiting) - 1:,} more" if len(waiting) > 1 else ""
                notice(f"{self._forecaster}: waiting for case {oldest!r} ({now - waiting[oldest]:.0f} s){others}")


@asynccontextmanager
async def time_limited(model: Model, seconds: float | None) -> AsyncIterator[Model]:
    """Fails the case once it has spent `seconds` outside calls to the yielded model, which have their own time-out."""
    if seconds is None:
        yield model
        return
    try:
        async with asyncio.timeout(seconds) as timeout:
            yield replace(model, backend=_PausesTimeout(model.backend, timeout))
    except TimeoutError:
        if not timeout.expired():
            raise
    # Also reached if the strategy caught its cancellation and answered anyway.
    if timeout.expired():
        raise _timed_out()


class _PausesTimeout:
    """Stops the case's clock while any of its calls is in flight."""

    def __init__(self, backend: Backend, timeout: asyncio.Timeout) -> None:
        self._backend, self._timeout = backend, timeout
        self._in_flight = 0
        self._seconds_left = 0.0

    async def complete(self, request: Request) -> Reply:
        # A thread cannot be stopped, but it can be kept from spending.
        if self._timeout.expired():
            raise _timed_out()
        now = asyncio.get_running_loop().time
        if (deadline := self._timeout.when()) is not None:
            self._seconds_left = deadline - now()
            self._reschedule(None)
        self._in_flight += 1
        try:
            return await self._backend.complete(request)
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._reschedule(now() + self._seconds_left)

    def _reschedule(self, deadline: float | None) -> None:
        with suppress(RuntimeError):  # The case has ended, and left this call behind.
            self._timeout.reschedule(deadline)


def _timed_out() -> CallFailure:
    return CallFailure("timeout", "the strategy ran for too long. To allow more, raise backtest.case_timeout_seconds")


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
