"""What requests to every outside service share: the retry policy, rate limits, and the doctor's log of replies."""

import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import tenacity
from pyrate_limiter import Limiter, Rate, SingleBucketFactory, SQLiteBucket, StateBucket

from forecast_assets.utils.clock import as_utc, utc_now

# A server that asks for a longer pause than this is treated as down.
LONGEST_PAUSE_SECONDS = 120
_LONGEST_BACKOFF_SECONDS = 30
_LOG: ContextVar[list[tuple[int, bytes]] | None] = ContextVar("reply_log", default=None)


class TemporaryError(Exception):
    """A failure that another attempt may not repeat. `after` is the pause, in seconds, that the server asked for."""

    def __init__(self, message: str, after: float = 0) -> None:
        super().__init__(message)
        self.after = after


def is_temporary(status: int) -> bool:
    """Whether an HTTP status is worth another attempt."""
    return status in (408, 425, 429) or (status >= 500 and status != 501)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply's headers ask the client to wait, or 0."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    try:
        return (as_utc(parsedate_to_datetime(headers.get("retry-after", ""))) - utc_now()).total_seconds()
    except ValueError:
        return 0


def backoff(attempt: int, first_seconds: float) -> float:
    """The wait after this failed attempt, counted from 1. It doubles up to a limit, and is shortened at random."""
    longest = min(80 * first_seconds, max(first_seconds, _LONGEST_BACKOFF_SECONDS))
    return min(first_seconds * 2 ** min(attempt - 1, 7), longest) * random.uniform(0.5, 1)


def backoffs(attempts: int, first_seconds: float) -> list[float]:
    """The waits between this many attempts."""
    return [backoff(attempt, first_seconds) for attempt in range(1, attempts)]


def retrying(waits: Sequence[float], give_up: Callable[[TemporaryError], bool] = lambda _: False) -> tenacity.Retrying:
    """`retrying(waits)(function, *arguments)` calls again after each wait while it raises `TemporaryError`.

    The last error is raised when the waits run out, or as soon as `give_up` says so.
    """
    return tenacity.Retrying(**_policy(waits, give_up))


def retrying_async(waits: Sequence[float]) -> tenacity.AsyncRetrying:
    """As `retrying`, for a coroutine function."""
    return tenacity.AsyncRetrying(**_policy(waits, lambda _: False))


def _policy(waits: Sequence[float], give_up: Callable[[TemporaryError], bool]) -> dict[str, Any]:
    def worth_retrying(error: BaseException) -> bool:
        return isinstance(error, TemporaryError) and not give_up(error) and error.after <= LONGEST_PAUSE_SECONDS

    return {
        "retry": tenacity.retry_if_exception(worth_retrying),
        "stop": tenacity.stop_after_attempt(len(waits) + 1),
        "wait": lambda state: max(state.outcome.exception().after, (*waits, 0)[state.attempt_number - 1]),
        "reraise": True,
    }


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


def log_reply(status: int, content: bytes) -> None:
    if (log := _LOG.get()) is not None:
        log.append((status, content))


@contextmanager
def logging_replies() -> Iterator[list[tuple[int, bytes]]]:
    """Yields the list that receives each reply to this thread, and to the tasks that it starts.

    It is for `forecast doctor --save`. At any other time no reply is kept.
    """
    log: list[tuple[int, bytes]] = []
    token = _LOG.set(log)
    try:
        yield log
    finally:
        _LOG.reset(token)
