"""Lets another process search and read as of one case, over HTTP."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import orjson
from aiohttp import web
from yarl import URL

from forecast_assets.errors import ForecastError
from forecast_assets.llm.messages import ToolCall
from forecast_assets.llm.tools import as_text, error_text
from forecast_assets.questions.case import Case, SearchError

MOST_LOOKUPS = 200
_ARGUMENTS = {"search": ("query", "limit"), "read": ("document_id",)}
# A query of the most characters allowed, each of four bytes and percent-encoded.
_MOST_REQUEST_BYTES = 32_000


@dataclass
class ServedCase:
    """`urls` are the fields to add to the bot's input, and `lookups` the searches and reads that it has made."""

    case: Case
    urls: dict[str, str]
    lookups: list[ToolCall] = field(default_factory=list)
    # A fault on this side, which must not pass for the bot's.
    error: Exception | None = None


class SearchServer:
    """Each case gets a secret path, which ends with the case. No request names a time, so none can move `as_of`."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._served: dict[str, ServedCase] = {}
        self._runner: web.AppRunner | None = None
        self._starting = asyncio.Lock()

    @asynccontextmanager
    async def serving(self, case: Case) -> AsyncIterator[ServedCase]:
        async with self._starting:
            self._runner = self._runner or await self._start()
        token = secrets.token_urlsafe(16)
        base = URL.build(scheme="http", host=self._host, port=self._runner.addresses[0][1]) / token
        served = self._served[token] = ServedCase(case, {f"{tool}_url": str(base / tool) for tool in _ARGUMENTS})
        try:
            yield served
        finally:
            del self._served[token]
            if served.error:
                raise ForecastError(f"The search failed while a bot was using it: {served.error}")

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _start(self) -> web.AppRunner:
        app = web.Application(client_max_size=_MOST_REQUEST_BYTES)
        app.router.add_route("*", "/{token}/{tool:search|read}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, max_line_size=_MOST_REQUEST_BYTES)
        await runner.setup()
        try:
            await web.TCPSite(runner, self._host, 0).start()
        except OSError as error:
            await runner.cleanup()
            raise ForecastError(f"A bot's `search_host` must be an address of this machine: {error}") from None
        return runner

    async def _handle(self, request: web.Request) -> web.Response:
        tool, body = request.match_info["tool"], await request.read()
        if not (served := self._served.get(request.match_info["token"])):
            return _refusal(404, SearchError("This case has ended."))
        if len(served.lookups) >= MOST_LOOKUPS:
            return _refusal(403, SearchError(f"One case may make {MOST_LOOKUPS} searches and reads."))
        try:
            arguments = _arguments(tool, dict(request.query), body)
            served.lookups.append(ToolCall(str(len(served.lookups)), tool, as_text(arguments)))
            found = await asyncio.to_thread(getattr(served.case, tool), **arguments)
        except SearchError as error:
            return _refusal(400, error)
        except Exception as error:
            served.error = error
            return _refusal(500, error)
        return web.json_response(text=as_text(found))


def _arguments(tool: str, query: dict[str, Any], body: bytes) -> dict[str, Any]:
    """From the query string, a JSON body or both."""
    try:
        given = query | (orjson.loads(body) if body else {})
    except (orjson.JSONDecodeError, TypeError):
        raise SearchError("The body must be a JSON object.") from None
    names = _ARGUMENTS[tool]
    if not isinstance(given.get(names[0]), str) or given.keys() - set(names):
        raise SearchError(f"`{tool}` takes the text `{'` and optionally `'.join(names)}`, and nothing else.")
    if isinstance(limit := given.get("limit"), str) and limit.isdecimal() and len(limit) < 10:
        given["limit"] = int(limit)
    return given


def _refusal(status: int, error: Exception) -> web.Response:
    return web.json_response(text=error_text(error), status=status)
