"""Politeness towards one host or service."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager


class Pace:
    """At most `at_once` requests at a time, which start at least `gap` seconds apart."""

    def __init__(self, at_once: int, gap: float) -> None:
        self.gap = gap
        self._slots = asyncio.Semaphore(at_once)
        self._starting = asyncio.Lock()
        self._started_at = -float("inf")

    @asynccontextmanager
    async def turn(self, shared: asyncio.Semaphore | None = None, patience: float | None = None) -> AsyncIterator[None]:
        """Wait for a turn, or raise TimeoutError after `patience` seconds. `shared` is a limit over all hosts."""
        async with AsyncExitStack() as held:
            async with asyncio.timeout(patience):
                await held.enter_async_context(self._slots)
                async with self._starting:
                    await asyncio.sleep(max(0, self._started_at + self.gap - time.monotonic()))
                    # Taken last, so that a queue for one host neither starves the others nor leaves it in a burst.
                    if shared:
                        await held.enter_async_context(shared)
                    self._started_at = time.monotonic()
            yield
