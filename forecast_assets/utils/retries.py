"""The retry policy for every outside service: what is tried again, and after how long."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

import tenacity

from forecast_assets.utils.clock import as_utc, utc_now

# A server that asks for a longer pause than this is treated as down.
LONGEST_PAUSE_SECONDS = 120
_LONGEST_BACKOFF_SECONDS = 30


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
