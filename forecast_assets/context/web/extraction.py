"""Extracts articles in other processes, since a parser uses a whole core and a bad page can hang or crash it."""

import asyncio
import os
import pickle
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from forecast_assets.context.web.errors import PageDropped
from forecast_assets.context.web.fetcher import Download

_WORKER = Path(__file__).with_name("extraction_worker.py")


@dataclass(frozen=True, slots=True)
class Article:
    text: str
    title: str | None = None
    date: str | None = None


class Extractor:
    """A pool that starts processes as it needs them. One that hangs or dies costs its own page and no other."""

    def __init__(self, processes: int | None = None, seconds_per_page: float = 60) -> None:
        self._slots = asyncio.Semaphore(processes or min(os.cpu_count() or 1, 4))
        self._seconds_per_page = seconds_per_page
        self.idle: list[Process] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self.idle:
            await _stop(self.idle.pop())

    async def extract(self, page: Download) -> Article:
        async with self._slots:
            worker = self.idle.pop() if self.idle else await _start()
            try:
                async with asyncio.timeout(self._seconds_per_page):
                    found = await _exchange(worker, (page.body, page.charset, page.media_type, str(page.url)))
            except (OSError, EOFError):
                await _stop(worker)
                raise PageDropped("extraction_failed", transient=True) from None
            except BaseException:
                await _stop(worker)
                raise
            self.idle.append(worker)
        if found is None:
            raise PageDropped("unreadable")
        return Article(**found)


async def _start() -> Process:
    # -P keeps this folder off the import path, where its modules could hide others of the same name.
    return await asyncio.create_subprocess_exec(sys.executable, "-P", _WORKER, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)


async def _exchange(worker: Process, job: object) -> Any:
    assert worker.stdin and worker.stdout
    message = pickle.dumps(job)
    worker.stdin.write(len(message).to_bytes(4) + message)
    await worker.stdin.drain()
    return pickle.loads(await worker.stdout.readexactly(int.from_bytes(await worker.stdout.readexactly(4))))


async def _stop(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
    await worker.communicate()
