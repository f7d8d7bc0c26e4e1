"""Keeps services' raw replies for `forecast doctor --save`. At any other time it keeps nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOG: ContextVar[list[tuple[int, bytes]] | None] = ContextVar("reply_log", default=None)


def log_reply(status: int, content: bytes) -> None:
    if (log := _LOG.get()) is not None:
        log.append((status, content))


@contextmanager
def logging_replies() -> Iterator[list[tuple[int, bytes]]]:
    """Yields the list that receives each reply to this thread, and to the tasks that it starts."""
    log: list[tuple[int, bytes]] = []
    token = _LOG.set(log)
    try:
        yield log
    finally:
        _LOG.reset(token)
