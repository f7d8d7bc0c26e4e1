"""HTTP for one exchange: its rate limit, retries, time-outs and paging by cursor."""

import time
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from forecast_assets.markets.exchange import ExchangeError, ListPage
from forecast_assets.settings.capture import SourceSettings
from forecast_assets.utils.proxies import http_client, is_loopback
from forecast_assets.utils.services import (
    RateLimit,
    TemporaryError,
    backoffs,
    is_temporary,
    log_reply,
    retry_after,
    retrying,
)
from forecast_assets.utils.unicode import parse_json

USER_AGENT = f"forecast-assets/{version('forecast-assets')} (prediction-market research archive)"
# On every reply of the sandbox's exchanges, so that invented and real markets never share a home.
SANDBOX_HEADER = "X-Forecast-Sandbox"
# A host that is down costs a time-out per attempt, and the hourly retry will find it again.
_ATTEMPTS_WITHOUT_ANSWER = 5
_certificates = cache(httpx2.create_ssl_context)


class _NotFound(ExchangeError):
    """The exchange has nothing at that path."""


class _NoAnswer(TemporaryError):
    """The host refused the connection or timed out."""


class Client:
    """Clients that name the same `rate_file` share one rate limit, in whatever process they run.

    `origin` is the home's `capture_origin`. A reply of any other origin is refused.
    """

    def __init__(
        self,
        settings: SourceSettings,
        *,
        origin: str = "capture",
        token: str | None = None,
        rate_file: Path | None = None,
    ) -> None:
        self._settings, self._for_sandbox, self._token = settings, origin == "sandbox", token
        if self._for_sandbox and not is_loopback(settings.base_url):
            raise ExchangeError("a sandbox's home takes no real data. Capture real markets in another home.")
        self._http = http_client(
            settings.base_url,
            base_url=settings.base_url,
            headers={"User-Agent": USER_AGENT} | ({"Authorization": f"Token {token}"} if token else {}),
            timeout=settings.timeout_seconds,
            follow_redirects=not self._for_sandbox,
            verify=_certificates(),
        )
        self._limit = RateLimit(settings.requests_per_second and 1 / settings.requests_per_second, rate_file)

    def close(self) -> None:
        self._http.close()
        self._limit.close()

    def get(self, path: str, parameters: Mapping[str, Any] | None = None, *, may_be_empty: bool = True) -> Any:
        """The decoded reply. Rate limits, server errors, broken connections and broken JSON are tried again.

        So is `[]`, unless it `may_be_empty`.
        """
        return self._ask("GET", path, {"params": parameters}, may_be_empty)

    def post(self, path: str, body: Mapping[str, Any]) -> Any:
        """As `get`, for a route that only reads but takes its query as JSON."""
        return self._ask("POST", path, {"json": body}, may_be_empty=True)

    def find(self, path: str, key: str, parameters: Mapping[str, Any] | None = None) -> Any:
        """The reply at `path` with the key in place of `{}`, or None if there is no such thing."""
        try:
            return self.get(path.format(quote(key, safe="")), parameters)
        except _NotFound:
            return None

    def pages(
        self,
        path: str,
        parameters: Mapping[str, Any],
        *,
        items: str,
        cursor: str,
        sent_as: str,
        after: str | None = None,
    ) -> Iterator[ListPage]:
        """The `items` of each page with its `cursor`, which is sent back until there is none. `after` resumes."""
        seen: set[str] = set()
        while True:
            body = self.get(path, {**parameters, sent_as: after} if after else parameters)
            # Kalshi can end a list with a page that holds only a null.
            if after and isinstance(body, dict) and body.get(items, []) in (None, [None]) and not body.get(cursor):
                return
            records = list_in(body, items, path)
            after = str(body[cursor]) if body.get(cursor) else None
            yield ListPage(records, after)
            if not after:
                return
            refuse_repeat(after, seen, path)

    def _ask(self, method: str, path: str, query: dict[str, Any], may_be_empty: bool) -> Any:
        failures: list[TemporaryError] = []

        def host_is_down(error: TemporaryError) -> bool:
            failures.append(error)
            return sum(isinstance(failure, _NoAnswer) for failure in failures) >= _ATTEMPTS_WITHOUT_ANSWER

        waits = backoffs(self._settings.attempts, self._settings.backoff_seconds)
        try:
            return retrying(waits, host_is_down)(self._ask_once, method, path, query, may_be_empty)
        except TemporaryError as error:
            tries = f" ({len(failures)} attempts)" if len(failures) > 1 else ""
            raise ExchangeError(f"{method} {path}: {error}{tries}") from None

    def _ask_once(self, method: str, path: str, query: dict[str, Any], may_be_empty: bool) -> Any:
        self._limit.wait()
        try:
            response, content = self._download(method, path, query)
        except httpx2.RequestError as error:
            silent = isinstance(error, httpx2.ConnectError | httpx2.ProxyError | httpx2.TimeoutException)
            kind = _NoAnswer if silent else TemporaryError
            raise kind(f"{type(error).__name__}: {self._excerpt(str(error))}") from None
        status = response.status_code
        log_reply(status, content)
        if not response.is_success:
            message = f"HTTP {status} {self._excerpt(content.decode(errors='replace'))}".rstrip()
            if is_temporary(status):
                raise TemporaryError(message, retry_after(response.headers))
            raise (_NotFound if status in (404, 410) else ExchangeError)(f"{method} {path}: {message}")
        if SANDBOX_HEADER in response.headers and not self._for_sandbox:
            raise ExchangeError("base_url is the sandbox, whose invented markets belong only in the sandbox's home.")
        if SANDBOX_HEADER not in response.headers and self._for_sandbox:
            raise ExchangeError("base_url is not the sandbox, and a sandbox's home takes no other data.")
        try:
            body = parse_json(content)
        except (ValueError, RecursionError):
            raise TemporaryError(f"the reply is not JSON: {self._excerpt(content.decode(errors='replace'))}") from None
        if body == [] and not may_be_empty:
            raise TemporaryError("the reply is an empty list, which this exchange sends when its query fails")
        return body

    def _download(self, method: str, path: str, query: dict[str, Any]) -> tuple[httpx2.Response, bytes]:
        # httpx times each read, which a reply that trickles for ever would pass.
        deadline = time.monotonic() + 4 * self._settings.timeout_seconds
        with self._http.stream(method, path, **query) as response:
            chunks = []
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply never ended")
                chunks.append(chunk)
        return response, b"".join(chunks)

    def _excerpt(self, text: str) -> str:
        return " ".join((text.replace(self._token, "***") if self._token else text)[:1000].split())[:160]


def list_in(body: Any, name: str | None, path: str) -> list[Any]:
    """The list that a reply holds under a name, or that it is."""
    found = body if name is None else body.get(name) if isinstance(body, dict) else None
    if not isinstance(found, list):
        wanted = f"a list under `{name}`" if name else "a list"
        got = f"the keys {sorted(body)[:8]}" if isinstance(body, dict) else type(body).__name__
        raise ExchangeError(f"GET {path}: the reply's shape has changed. Expected {wanted}, and got {got}.")
    return found


def refuse_repeat(place: Any, seen: set[Any], path: str) -> None:
    """Add a paging position to `seen`. Raises if it is there already, since the list's end would never be reached."""
    if place in seen:
        raise ExchangeError(f"GET {path}: paging led back to a page that was read already, so the list is incomplete.")
    seen.add(place)
