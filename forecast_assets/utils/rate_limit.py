"""Spaces out the requests to one service."""

import math
from pathlib import Path

from pyrate_limiter import Limiter, Rate, SingleBucketFactory, SQLiteBucket, StateBucket


class RateLimit:
    """Requests start at least `gap_seconds` apart. 0 means no limit.

    Every process that names the same `shared_file` keeps to one limit. Close such a limit after use.
    """

    def __init__(self, gap_seconds: float, shared_file: Path | None = None) -> None:
        self._limiter: Limiter | None = None
        rates = [Rate(1, max(1, math.ceil(1000 * gap_seconds)))]
        if gap_seconds and shared_file:
            shared_file.parent.mkdir(parents=True, exist_ok=True)
            bucket = SQLiteBucket.init_from_file(rates, db_path=str(shared_file), use_file_lock=True)
            self._limiter = Limiter(bucket, buffer_ms=0)
        elif gap_seconds:
            self._limiter = Limiter(SingleBucketFactory(StateBucket(rates), schedule_leak=False), buffer_ms=0)

    def wait(self) -> None:
        """Return when the next request may start."""
        if self._limiter:
            self._limiter.try_acquire()

    async def wait_async(self) -> None:
        if self._limiter:
            await self._limiter.try_acquire_async()

    def close(self) -> None:
        if self._limiter:
            self._limiter.close()
