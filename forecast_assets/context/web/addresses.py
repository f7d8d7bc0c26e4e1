"""Keeps the fetcher on the public web. Search results and redirects are written by strangers."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from forecast_assets.context.web.errors import PageDropped

Lookup = Callable[[str], Awaitable[list[str]]]

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some Python releases count these as global. The last is Azure's address for a machine's own host.
_ALSO_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(address: str) -> bool:
    """Whether the text is an address on the public internet. An IPv4 address inside an IPv6 one counts as itself."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    if isinstance(parsed, IPv4Address):
        return parsed.is_global and not parsed.is_multicast and not any(parsed in net for net in _ALSO_INTERNAL)
    if inner := _wrapped_ipv4(parsed):
        return is_public(str(inner))
    return parsed in _GLOBAL_UNICAST and parsed.is_global and not parsed.teredo


def _wrapped_ipv4(address: IPv6Address) -> IPv4Address | None:
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour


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
