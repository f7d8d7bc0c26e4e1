"""Screens addresses with Google Safe Browsing v5. Any failure means unchecked, never safe."""

import asyncio
import os
import time
from collections.abc import Iterable
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import aiohttp
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import StringValue

from forecast_assets.settings.context import SafeBrowsingSettings
from forecast_assets.utils.progress import notice
from forecast_assets.utils.services import log_reply

Safety = Literal["safe", "unsafe", "unchecked"]

_URLS_PER_REQUEST = 50
_FAILURES_BEFORE_GIVING_UP = 10


class SafeBrowsing:
    """Does nothing unless its key is set."""

    def __init__(self, settings: SafeBrowsingSettings, session: aiohttp.ClientSession) -> None:
        self._address = f"{settings.base_url}/urls:search"
        self._key = os.environ.get(settings.api_key_env, "").strip()
        self._session = session
        self._slots = asyncio.Semaphore(8)
        self._known: dict[str, tuple[Safety, float]] = {}
        self._failures_in_a_row = 0
        self._warned = False

    async def screen(self, urls: Iterable[str]) -> dict[str, Safety]:
        verdicts: dict[str, Safety] = dict.fromkeys(urls, "unchecked")
        if not self._key:
            return verdicts
        now = time.monotonic()
        verdicts |= {url: known[0] for url in verdicts if (known := self._known.get(url)) and known[1] > now}
        wanted = [url for url, verdict in verdicts.items() if verdict == "unchecked"]
        for start in range(0, len(wanted), _URLS_PER_REQUEST):
            async with self._slots:
                if self._failures_in_a_row < _FAILURES_BEFORE_GIVING_UP:
                    verdicts |= await self._ask(wanted[start : start + _URLS_PER_REQUEST])
        return verdicts

    async def _ask(self, urls: list[str]) -> dict[str, Safety]:
        # In a header, since addresses end up in logs and exceptions.
        headers = {"X-Goog-Api-Key": self._key}
        try:
            async with (
                asyncio.timeout(15),
                self._session.get(
                    self._address, params={"urls": urls}, headers=headers, allow_redirects=False
                ) as response,
            ):
                log_reply(response.status, await response.read())
                if response.status != 200:
                    return self._failed(f"status {response.status}")
                threats, seconds = parse_answer(await response.read())
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return self._failed(type(error).__name__)
        self._failures_in_a_row = 0
        flagged = {url for url in urls if any(covers(threat, url) for threat in threats)}
        # A threat that fits none of the addresses as they were sent could be any of them.
        placed = all(any(covers(threat, url) for url in flagged) for threat in threats)
        verdicts: dict[str, Safety] = {url: "unsafe" if url in flagged else "safe" for url in urls if placed}
        verdicts |= dict.fromkeys(flagged, "unsafe")
        self._known |= {url: (verdict, time.monotonic() + seconds) for url, verdict in verdicts.items()}
        return verdicts

    def _failed(self, reason: str) -> dict[str, Safety]:
        self._failures_in_a_row += 1
        if not self._warned:
            self._warned = True
            notice(f"Safe Browsing failed ({reason}). The pages concerned are marked unchecked.")
        return {}


def covers(threat: str, url: str) -> bool:
    """Whether a listed expression, which may be a parent domain or a path's prefix, applies to the address."""
    try:
        listed, asked = urlsplit(threat if "://" in threat else f"//{threat}"), urlsplit(url)
    except ValueError:
        return threat == url
    same_site = f".{(asked.hostname or '').rstrip('.')}".endswith(f".{listed.hostname}")
    return same_site and unquote(asked.path or "/").startswith(unquote(listed.path))


def parse_answer(body: bytes) -> tuple[list[str], int]:
    """The threats' addresses and the seconds for which the answer holds. The body is always protobuf."""
    # The two inner messages begin as these standard ones do: a threat with its address, and a duration with seconds.
    try:
        fields: Any = UnknownFieldSet(Empty.FromString(body))
        threats = [StringValue.FromString(field.data).value for field in fields if field.field_number == 1]
        durations = [Duration.FromString(field.data).seconds for field in fields if field.field_number == 2]
    except (DecodeError, TypeError):
        raise ValueError("not a Safe Browsing answer") from None
    if not all(threats) or not (threats or durations):
        raise ValueError("not a Safe Browsing answer")
    return threats, max(0, min(durations, default=0))
