"""The web as pipelines see it: a query in, screened and extracted pages out."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import aiohttp
from loky.backend import get_context
from pebble import ProcessExpired, ProcessPool

from forecast_assets.context.web.articles import Article, extract, silence_process
from forecast_assets.context.web.fetcher import Download, Fetcher, Lookup, PageDropped, system_lookup
from forecast_assets.context.web.safe_browsing import SafeBrowsing, Safety
from forecast_assets.context.web.search import Ddgs, Kind, PoliteSearch, Searxng, WebResult
from forecast_assets.settings.context import ContextSettings

# Shorter texts are mostly notices about cookies or JavaScript, and longer ones are seldom articles.
_SHORTEST, _LONGEST = 200, 100_000
_PAGES_REMEMBERED = 2000


class Extractor:
    """Extracts articles in other processes, since a parser uses a whole core and a bad page can hang or crash it.

    The pool starts with the first page. A process that hangs or dies loses only its own page.
    """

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Page:
    """A search result and what became of it. `dropped` says why it cannot be used, and is None if it can."""

    url: str
    title: str = ""
    blurb: str = ""
    text: str = ""
    final_url: str | None = None
    claimed_date: str | None = None
    fetched_at: datetime | None = None
    safety: Safety = "unchecked"
    dropped: str | None = None
    transient: bool = False


@dataclass
class WebReader:
    settings: ContextSettings
    now: Callable[[], datetime]
    engine: PoliteSearch
    safe_browsing: SafeBrowsing
    fetcher: Fetcher
    extractor: Extractor

    def __post_init__(self) -> None:
        # Downloads outrun extraction, and would otherwise pile up in memory.
        self._in_memory = asyncio.Semaphore(4 * self.settings.fetch.concurrency)
        self._recent: OrderedDict[str, asyncio.Task[Page]] = OrderedDict()

    async def find(self, query: str, kind: Kind = "web") -> list[Page]:
        """Every result of a search, in the engine's order. Raises `SearchFailed`, but never for one bad page."""
        hits = await self.engine.search(query, kind, self.settings.results_per_query)
        verdicts = await self.safe_browsing.screen(hit.url for hit in hits)
        return await asyncio.gather(*(self._page_for(hit, verdicts[hit.url]) for hit in hits))

    async def close(self) -> None:
        for task in self._recent.values():
            task.cancel()
        await asyncio.gather(*self._recent.values(), return_exceptions=True)

    async def _page_for(self, hit: WebResult, safety: Safety) -> Page:
        page = Page(url=hit.url) if safety == "unsafe" else await self._read_once(hit.url)
        if page.final_url and safety != "unsafe":
            landed = (await self.safe_browsing.screen([page.final_url]))[page.final_url]
            safety = safety if landed == "safe" else landed
        if safety == "unsafe":
            page = Page(url=hit.url, final_url=page.final_url, dropped="unsafe")
        title, date = page.title or hit.title, page.claimed_date or hit.date
        return replace(page, title=title, blurb=hit.blurb, claimed_date=date, safety=safety)

    async def _read_once(self, url: str) -> Page:
        if url not in self._recent:
            self._recent[url] = asyncio.create_task(self._read(url))
        self._recent.move_to_end(url)
        task = self._recent[url]
        while len(self._recent) > _PAGES_REMEMBERED and next(iter(self._recent.values())).done():
            self._recent.popitem(last=False)
        return await asyncio.shield(task)

    async def _read(self, url: str) -> Page:
        try:
            async with self._in_memory:
                download = await self.fetcher.fetch(url)
                fetched_at = self.now()
                article = await self.extractor.extract(download)
        except PageDropped as dropped:
            return Page(url=url, dropped=dropped.reason, transient=dropped.transient)
        # A page can make a parser raise anything, and that must not lose the other pages.
        except Exception as error:
            return Page(url=url, dropped=f"error_{type(error).__name__}", transient=True)
        length = len(article.text)
        return Page(
            url=url,
            title=" ".join((article.title or "").split())[:300],
            text=article.text if length <= _LONGEST else "",
            final_url=None if str(download.url) == url else str(download.url),
            claimed_date=article.date,
            fetched_at=fetched_at,
            dropped="too_short" if length < _SHORTEST else "too_long" if length > _LONGEST else None,
        )


@asynccontextmanager
async def open_web(
    settings: ContextSettings, now: Callable[[], datetime], lookup: Lookup = system_lookup
) -> AsyncIterator[WebReader]:
    async with (
        # The user chose where SearXNG and Safe Browsing are, so those two may be private.
        aiohttp.ClientSession() as searches,
        aiohttp.ClientSession(proxy=settings.fetch.proxy) as screens,
        Fetcher(settings.fetch, lookup) as fetcher,
        Extractor(settings.fetch.extraction_processes) as extractor,
    ):
        search = settings.search
        engine = Searxng(search, searches) if search.base_url else Ddgs(search, settings.fetch.proxy)
        screen = SafeBrowsing(settings.safe_browsing, screens)
        web = WebReader(settings, now, PoliteSearch(engine, search), screen, fetcher, extractor)
        try:
            yield web
        finally:
            await web.close()
