"""Runs asynchronous work from ordinary code, and the reverse."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run the work on a thread of its own and return its result.

    That suits a notebook, whose loop is running already. It also keeps Ctrl-C out of the work's own frames: the work
    is cancelled at an `await`, and gets to store what it has before the interruption is raised here.
    """
    running: Future[asyncio.Task[T]] = Future()
    result: Future[T] = Future()
    ended = threading.Event()

    async def main() -> T:
        running.set_result(asyncio.ensure_future(work))
        return await running.result()

    def run() -> None:
        try:
            result.set_result(asyncio.run(main()))
        except BaseException as error:
            result.set_exception(error)
        finally:
            ended.set()

    threading.Thread(target=run, daemon=True).start()
    try:
        # With a time-out, since Windows delivers Ctrl-C only between waits.
        while not ended.wait(0.2):
            pass
    except BaseException:
        with suppress(RuntimeError):  # The loop has closed by itself.
            running.result().get_loop().call_soon_threadsafe(running.result().cancel)
        ended.wait()
        raise
    return result.result()


async def in_thread(work: Callable[[], T]) -> T:
    """A thread each, since a pool would cap the calls in flight, and a daemon, so that Ctrl-C does not wait for it."""
    result: Future[tuple[Any, BaseException | None]] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result((work(), None))
            except BaseException as error:
                result.set_result((None, error))

    threading.Thread(target=run, daemon=True).start()
    value, error = await asyncio.wrap_future(result)
    if error:
        raise error
    return cast(T, value)
