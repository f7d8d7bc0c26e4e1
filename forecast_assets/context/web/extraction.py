"""Extracts articles in other processes, since a parser uses a whole core and a bad page can hang or crash it."""

import asyncio
import os
from typing import Self

from loky.backend import get_context
from pebble import ProcessExpired, ProcessPool

from forecast_assets.context.web.articles import Article, extract, silence_process
from forecast_assets.context.web.errors import PageDropped
from forecast_assets.context.web.fetcher import Download


class Extractor:
    """A process pool that starts with the first page. A process that hangs or dies loses only its own page."""

    def __init__(self, processes: int | None = None, seconds_per_page: float = 60) -> None:
        processes = processes or min(os.cpu_count() or 1, 4)
        # loky starts a process without importing the caller's script again, so that needs no main guard.
        self._pool = ProcessPool(processes, initializer=silence_process, context=get_context("loky"))
        self._seconds_per_page = seconds_per_page

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.stop()
        self._pool.join()

    async def extract(self, page: Download) -> Article:
        arguments = [page.body, page.charset, page.media_type, str(page.url)]
        try:
            return await asyncio.wrap_future(self._pool.schedule(extract, arguments, timeout=self._seconds_per_page))
        except (TimeoutError, ProcessExpired, ImportError):
            raise PageDropped("extraction_failed", transient=True) from None
        except Exception:
            raise PageDropped("unreadable") from None
