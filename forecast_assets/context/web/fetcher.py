"""Downloads pages politely, within a limit on size, and only from the public web.

Search results and redirects are written by strangers, so every address is checked.
"""

import asyncio
import socket
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from ipaddress import IPv4Address, ip_address, ip_network
from typing import Self

import aiohttp
import pyarrow as pa
from aiohttp.abc import AbstractResolver, ResolveResult
from protego import Protego
from yarl import URL

from forecast_assets.settings.context import FetchSettings
from forecast_assets.utils.services import RateLimit, is_temporary

Lookup = Callable[[str], Awaitable[list[str]]]

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some Python releases count these as global. The last is Azure's address for a machine's own host.
_ALSO_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
_REDIRECTS = (301, 302, 303, 307, 308)
_TEXT_TYPES = ("text/html", "application/xhtml+xml", "text/plain", "")
# RFC 9309 asks crawlers to read this much of robots.txt, and to follow this many redirects to it.
_ROBOTS_BYTES = 512_000
_ROBOTS_REDIRECTS = 5
_LONGEST_CRAWL_DELAY = 30
_LONGEST_QUEUE_SECONDS = 180
# Makes zlib accept both its own header and gzip's.
_EITHER_HEADER = zlib.MAX_WBITS | 32
# By their names in Content-Encoding, the compressions that Arrow reads.
ARROW_CODECS = {"br": "brotli", "zstd": "zstd"}


class PageDropped(Exception):
    """A page was not read. `reason` is stored with its address, and a `transient` one is worth another try today."""

    def __init__(self, reason: str, transient: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.transient = transient


def is_public(address: str) -> bool:
    """Whether the text is an address on the public internet. An IPv4 address inside an IPv6 one counts as itself."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    if isinstance(parsed, IPv4Address):
        return parsed.is_global and not parsed.is_multicast and not any(parsed in net for net in _ALSO_INTERNAL)
    if inner := IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else parsed.ipv4_mapped or parsed.sixtofour:
        return is_public(str(inner))
    return parsed in _GLOBAL_UNICAST and parsed.is_global and not parsed.teredo


async def system_lookup(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard(AbstractResolver):
    """The connection pool's only resolver, so a connection goes only to an address that it has checked."""

    def __init__(self, allow_hosts: Iterable[str] = (), lookup: Lookup = system_lookup) -> None:
        self._allowed = {host.lower().replace("[", "").replace("]", "") for host in allow_hosts}
        self._lookup = lookup

    def check(self, address: str | URL) -> URL:
        """The parsed address, if its form is acceptable. A host given as a number never reaches `resolve`."""
        try:
            url = URL(address).with_fragment(None)
            host, port = url.raw_host, url.port
        except ValueError:
            raise PageDropped("bad_address") from None
        if url.scheme not in ("http", "https") or not host or not port or url.raw_user or url.raw_password:
            raise PageDropped("bad_address")
        if ":" in host or host.replace(".", "").isdigit():
            self._require_public(host, port, [host])
        return url

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        addresses = await self._lookup(host)
        if not addresses:
            raise OSError(f"{host} has no address")
        self._require_public(host, port, addresses)
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        pass

    def _require_public(self, host: str, port: int, addresses: list[str]) -> None:
        name = host.lower().rstrip(".")
        if not (self._allowed & {name, f"{name}:{port}"} or all(map(is_public, addresses))):
            raise PageDropped("private_address")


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
        # robots.txt is matched against this name alone, or rules for a robot called "search" would match "research".
        self._product = settings.user_agent.split()[0].partition("/")[0]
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
            received = bytearray()
            async for chunk in response.content.iter_any():
                received += chunk
                if len(received) > limit:
                    break
            body = decompress(bytes(received), response.headers.get("Content-Encoding", "").strip().lower(), limit + 1)
            whole = max(len(body), len(received)) <= limit
            return Download(url, 200, body[:limit], whole, media_type, response.charset)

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


def decompress(data: bytes, encoding: str, limit: int) -> bytes:
    """Up to `limit` bytes of what the data holds."""
    if encoding in ARROW_CODECS:
        try:
            return pa.CompressedInputStream(pa.BufferReader(data), ARROW_CODECS[encoding]).read(limit)
        except OSError:
            raise PageDropped("bad_encoding") from None
    if encoding not in ("gzip", "x-gzip", "deflate"):
        if encoding == "compress" or "," in encoding:
            raise PageDropped("bad_encoding")
        # Servers also put "none" or a charset here, and mean no compression.
        return data
    # Some servers send deflate with no header at all.
    for window in (_EITHER_HEADER, -zlib.MAX_WBITS):
        try:
            return zlib.decompressobj(window).decompress(data, limit)
        except zlib.error:
            continue
    raise PageDropped("bad_encoding")
