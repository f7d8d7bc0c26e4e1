"""Downloads pages politely, and only from the public web."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Self

import aiohttp
from protego import Protego
from yarl import URL

from forecast_assets.context.web.addresses import AddressGuard, Lookup, system_lookup
from forecast_assets.context.web.bodies import read_at_most
from forecast_assets.context.web.errors import PageDropped
from forecast_assets.settings.context import FetchSettings
from forecast_assets.utils.rate_limit import RateLimit
from forecast_assets.utils.retries import is_temporary

_REDIRECTS = (301, 302, 303, 307, 308)
_TEXT_TYPES = ("text/html", "application/xhtml+xml", "text/plain", "")
# RFC 9309 asks crawlers to read this much of robots.txt, and to follow this many redirects to it.
_ROBOTS_BYTES = 512_000
_ROBOTS_REDIRECTS = 5
_LONGEST_CRAWL_DELAY = 30
_LONGEST_QUEUE_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Download:
    url: URL
    status: int
    body: bytes = b""
    whole: bool = True
    media_type: str = ""
    charset: str | None = None
    location: str | None = None


class _Host:
    """One host's limits: requests at once, and seconds between their starts."""

    def __init__(self, settings: FetchSettings) -> None:
        self.slots = asyncio.Semaphore(settings.per_host)
        self.queue = asyncio.Lock()
        self.gap = settings.host_delay_seconds
        self.limit = RateLimit(self.gap)

    def count_from_now(self) -> None:
        self.limit = RateLimit(self.gap)
        self.limit.wait()


class Fetcher:
    """`async with Fetcher(settings) as fetcher: await fetcher.fetch(url)`."""

    def __init__(self, settings: FetchSettings, lookup: Lookup = system_lookup) -> None:
        self._settings = settings
        self._guard = AddressGuard(settings.allow_hosts, lookup)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._hosts: dict[str, _Host] = defaultdict(lambda: _Host(settings))
        self._robots: dict[URL, asyncio.Task[Protego | PageDropped]] = {}
        self._session = aiohttp.ClientSession(
            # Behind a proxy the only name resolved here is the proxy's own, which the user chose.
            connector=aiohttp.TCPConnector(
                resolver=None if settings.proxy else self._guard, limit=0, keepalive_timeout=3
            ),
            headers={"User-Agent": settings.user_agent, "Accept-Encoding": "gzip, deflate"},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            trust_env=False,
            # News sites send security policies longer than the default allows.
            max_field_size=65_536,
            max_line_size=65_536,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._robots.values():
            task.cancel()
        await asyncio.gather(*self._robots.values(), return_exceptions=True)
        await self._session.close()

    async def fetch(self, address: str) -> Download:
        """A whole text page that was served with status 200. Anything else raises `PageDropped`."""
        page = await self._follow(self._guard.check(address), is_page=True)
        if page.status != 200:
            raise PageDropped(f"http_{page.status}", transient=is_temporary(page.status))
        if not page.whole:
            raise PageDropped("too_large")
        return page

    async def _follow(self, url: URL, is_page: bool) -> Download:
        for _ in range(1 + (self._settings.max_redirects if is_page else _ROBOTS_REDIRECTS)):
            if is_page:
                await self._require_permission(url)
            download = await self._get_in_turn(url, is_page)
            if download.status not in _REDIRECTS or not download.location:
                return download
            try:
                url = self._guard.check(url.join(URL(download.location)))
            except ValueError:
                raise PageDropped("bad_address") from None
        raise PageDropped("too_many_redirects")

    async def _get_in_turn(self, url: URL, is_page: bool) -> Download:
        host = self._host_of(url)
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_QUEUE_SECONDS):
                    await held.enter_async_context(host.slots)
                    async with host.queue:
                        await host.limit.wait_async()
                        # Taken last, so that one host's queue does not starve the others. It can take a while.
                        await held.enter_async_context(self._slots)
                        host.count_from_now()
            except TimeoutError:
                raise PageDropped("host_busy", transient=True) from None
            return await self._get_in_time(url, is_page)

    async def _get_in_time(self, url: URL, is_page: bool) -> Download:
        try:
            # One deadline for the whole exchange, or a server could hold it open a byte at a time.
            async with asyncio.timeout(self._settings.timeout_seconds):
                return await self._get(url, is_page)
        except TimeoutError:
            raise PageDropped("timed_out", transient=True) from None
        except aiohttp.ClientSSLError:
            raise PageDropped("bad_certificate") from None
        except ValueError:
            raise PageDropped("bad_address") from None
        except (aiohttp.ClientError, OSError):
            raise PageDropped("unreachable", transient=True) from None

    async def _get(self, url: URL, is_page: bool) -> Download:
        if self._settings.proxy:
            await self._guard.resolve(url.raw_host or "", url.port or 0)
        async with self._session.get(url, allow_redirects=False, proxy=self._settings.proxy) as response:
            if response.status != 200:
                return Download(url, response.status, location=response.headers.get("Location"))
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            if is_page and media_type not in _TEXT_TYPES:
                raise PageDropped("not_text")
            limit = self._settings.max_bytes if is_page else _ROBOTS_BYTES
            encoding = response.headers.get("Content-Encoding", "")
            body, whole = await read_at_most(response.content.iter_any(), encoding, limit)
            return Download(url, 200, body, whole, media_type, response.charset)

    def _host_of(self, url: URL) -> _Host:
        return self._hosts[(url.raw_host or "").rstrip(".")]

    async def _require_permission(self, url: URL) -> None:
        origin = url.origin()
        if origin not in self._robots:
            self._robots[origin] = asyncio.create_task(self._read_robots(origin))
        rules = await asyncio.shield(self._robots[origin])
        if isinstance(rules, PageDropped):
            raise PageDropped(rules.reason, rules.transient)
        if not rules.can_fetch(str(url), self._product):
            raise PageDropped("robots")

    async def _read_robots(self, origin: URL) -> Protego | PageDropped:
        """A site's rules, or why none of its pages may be read. One with no such file allows everything."""
        try:
            file = await self._follow(origin / "robots.txt", is_page=False)
        except PageDropped as dropped:
            return dropped
        if file.status == 429 or file.status >= 500:
            return PageDropped("robots_unavailable", transient=True)
        rules = Protego.parse(file.body.decode("utf-8-sig", errors="replace"))
        delay = rules.crawl_delay(self._product) or 0
        if delay > _LONGEST_CRAWL_DELAY:
            return PageDropped("robots")
        if delay > (host := self._host_of(origin)).gap:
            host.gap = delay
            host.count_from_now()
        return rules

    @property
    def _product(self) -> str:
        # Rules are matched against this name alone, or one for a robot called "search" would match "research".
        return self._settings.user_agent.split()[0].partition("/")[0]
