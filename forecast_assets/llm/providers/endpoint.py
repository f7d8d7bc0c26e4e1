"""The connection to an OpenAI-compatible server, and the only code that handles its key."""

import asyncio
import os
import re
from collections.abc import Awaitable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2
import openai
import orjson
import socksio

from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.presets import runs_on_this_machine
from forecast_assets.llm.providers.base import TimedOut, Unreachable
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.proxies import UnusableProxy, check_proxies
from forecast_assets.utils.redaction import redacted
from forecast_assets.utils.services import TemporaryError, log_reply

REPLY_BYTES = 2_000_000

_CONNECT_SECONDS = 10
_MESSAGE_CHARACTERS = 240
_NO_CONNECTION = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_NO_CONNECTION_BY_SOCKS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, socksio.SOCKSError)


@dataclass(frozen=True, slots=True)
class ServerAnswer:
    status: int
    headers: Mapping[str, str]
    content: bytes

    def __post_init__(self) -> None:
        log_reply(self.status, self.content)


class _ThirdPartyClient(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Without the organisation, project and custom headers from the environment, which are meant for OpenAI."""
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "forecast-assets"}


class Endpoint:
    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.address = re.sub(r"//[^/]*@", "//", settings.base_url or "")
        self._settings = settings
        self._key = _read_secret(name, settings.api_key_env) if settings.api_key_env else ""
        self.key_hash = digest(self._key, length=8)
        # A proxy cannot reach this machine's loopback.
        proxied = not (runs_on_this_machine(settings) and str(settings.base_url).startswith("http:"))
        try:
            self._socks = proxied and check_proxies()
        except UnusableProxy as error:
            raise ModelUnavailable(str(error)) from None
        self._client = _connect(settings, self._key, proxied, self._socks)
        headers: dict[str, str | openai.Omit] = {} if self._key else {"Authorization": openai.omit}
        secret = {header: _read_secret(name, variable) for header, variable in settings.extra_headers_env.items()}
        headers |= {header.title(): value for header, value in (settings.extra_headers | secret).items()}
        self._options: openai.RequestOptions = {"headers": headers}
        if secret:
            # A redirect to another host drops the key, but would take these along.
            self._options["follow_redirects"] = False

    async def close(self) -> None:
        await self._client.close()

    async def post(self, path: str, body: Mapping[str, Any], most_bytes: int = REPLY_BYTES) -> ServerAnswer:
        # The client's typed methods spend more time checking and converting than the rest of a call takes.
        content, url = orjson.dumps(body), f"{self._settings.base_url}{path}"
        sending = self._client.post(url, cast_to=httpx2.Response, content=content, options=self._options, stream=True)
        return await self._answer(sending, most_bytes)

    async def get(self, path: str, most_bytes: int = REPLY_BYTES) -> ServerAnswer:
        url = f"{self._settings.base_url}{path}"
        sending = self._client.get(url, cast_to=httpx2.Response, options=self._options, stream=True)
        return await self._answer(sending, most_bytes)

    async def upload_batch(self, lines: bytes) -> ServerAnswer:
        headers = {**self._options.get("headers", {}), "Content-Type": "multipart/form-data"}
        url, fields, files = f"{self._settings.base_url}/files", {"purpose": "batch"}, {"file": ("batch.jsonl", lines)}
        sending = self._client.post(
            url, cast_to=httpx2.Response, body=fields, files=files, options={"headers": headers}, stream=True
        )
        return await self._answer(sending, REPLY_BYTES)

    async def _answer(self, sending: Awaitable[Any], most_bytes: int) -> ServerAnswer:
        """Raises `TemporaryError` if there is none, and `CallFailure` as soon as it is longer than `most_bytes`."""
        try:
            async with asyncio.timeout(self._settings.timeout_seconds), aclosing(await sending) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    check_size(len(content), most_bytes)
                return ServerAnswer(response.status_code, response.headers, bytes(content))
        except openai.APIStatusError as error:
            return ServerAnswer(error.status_code, error.response.headers, error.response.content[:REPLY_BYTES])
        except TimeoutError:
            raise TimedOut(f"no reply within {self._settings.timeout_seconds:g} s") from None
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, socksio.SOCKSError, OSError) as error:
            # aiohttp's transport calls a broken connection a time-out in connecting, so its own cause is needed.
            chain: list[BaseException] = [error]
            while not isinstance(cause := chain[-1], aiohttp.ClientError) and cause.__cause__:
                chain.append(cause.__cause__)
            by_socks = self._socks and any(isinstance(link, _NO_CONNECTION_BY_SOCKS) for link in chain)
            if by_socks or isinstance(cause, _NO_CONNECTION):
                detail = self.quotable(str(cause) or type(cause).__name__)
                raise Unreachable(f"nothing answers at {self.address} ({detail})") from None
            raise TemporaryError(f"the connection broke ({type(cause).__name__})") from None

    def quotable(self, message: str) -> str:
        """A server's words on one line, without the key or anything that looks like one."""
        if len(self._key) >= 4:
            message = message.replace(self._key, "[key]")
        message = re.sub(r"\bsk-[\w*.-]{8,}|(?<=Bearer )\S+", "[key]", redacted(message))
        return "".join(filter(str.isprintable, " ".join(message.split())))[:_MESSAGE_CHARACTERS]


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise CallFailure("cut_off", f"the reply is over the limit of {most_bytes / 1e6:g} MB, and was not read")


def _read_secret(name: str, variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ModelUnavailable(f"The model `{name}` needs a key: set the environment variable {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise ModelUnavailable(f"The key in {variable} has a character that no key has. Copy it again.")
    return key


def _connect(settings: ModelSettings, key: str, proxied: bool, socks: bool) -> openai.AsyncOpenAI:
    # The default transport goes over all its connections twice for each call, but only it speaks SOCKS.
    http_client = (openai.DefaultAsyncHttpxClient if socks else openai.DefaultAioHttpClient)(
        limits=httpx2.Limits(max_connections=settings.concurrency), trust_env=proxied
    )
    return (openai.AsyncOpenAI if settings.provider == "openai" else _ThirdPartyClient)(
        # Given no key, the client would send OPENAI_API_KEY to whatever address this is.
        api_key=key or "none",
        base_url=settings.base_url,
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=http_client,
    )
