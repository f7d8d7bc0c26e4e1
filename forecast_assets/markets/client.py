"""Polite, patient HTTP for one exchange: its rate limit, retries, time-outs and paging by cursor."""

import json
import random
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
import orjson
import tenacity

from forecast_assets.markets.exchange import ExchangeError
from forecast_assets.settings.capture import SourceSettings
from forecast_assets.utils.clock import as_utc, utc_now
from forecast_assets.utils.progress import notice

USER_AGENT = f"forecast-assets/{version('forecast-assets')} (prediction-market research archive)"
# On every reply of the sandbox's exchanges, so that invented and real markets never share a home.
SANDBOX_HEADER = "X-Forecast-Sandbox"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LONGEST_WAIT = 120
# A host that is down or silent costs a time-out per attempt, and the hourly retry will find it again.
_MOST_SILENCES = 5
_certificates = cache(httpx.create_ssl_context)


class RefusedError(ExchangeError):
    """An answer that asking again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Passing(Exception):
    def __init__(self, message: str, *, wait: float = 0, silent: bool = False) -> None:
        super().__init__(message)
        self.wait, self.silent = wait, silent


class Client:
    def __init__(self, settings: SourceSettings, *, synthetic: bool = False, token: str | None = None) -> None:
        self._settings, self._synthetic, self._token = settings, synthetic, token
        self._next_request_at = 0.0
        loopback = urlsplit(settings.base_url).hostname in LOOPBACK
        if synthetic and not loopback:
            raise ExchangeError("a sandbox's home takes no real data. Capture real markets in another home.")
        self._http = httpx.Client(
            base_url=settings.base_url,
            headers={"User-Agent": USER_AGENT} | ({"Authorization": f"Token {token}"} if token else {}),
            timeout=settings.timeout_seconds,
            follow_redirects=not synthetic,
            trust_env=not loopback,
            verify=_certificates(),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, parameters: Mapping[str, Any] | None = None) -> Any:
        """The decoded reply. Rate limits, server errors, broken connections and broken JSON are tried again."""
        silences = 0

        def hopeless(state: tenacity.RetryCallState) -> bool:
            nonlocal silences
            fault = _fault_of(state)
            silences += fault.silent
            out_of_attempts = state.attempt_number >= self._settings.attempts
            return out_of_attempts or silences >= _MOST_SILENCES or fault.wait > _LONGEST_WAIT

        retrying = tenacity.Retrying(retry=tenacity.retry_if_exception_type(_Passing), stop=hopeless, wait=self._wait)
        try:
            return retrying(self._get_once, path, parameters)
        except tenacity.RetryError as error:
            last = error.last_attempt
            tries = f" ({last.attempt_number} attempts)" if last.attempt_number > 1 else ""
            raise ExchangeError(f"GET {path}: {last.exception()}{tries}") from None

    def find(self, path: str, key: str, absent: tuple[int, ...] = (404, 410)) -> Any:
        """The reply at `path` with the key in place of `{}`, or None if there is no such thing."""
        try:
            return self.get(path.format(quote(key, safe="")))
        except RefusedError as refusal:
            if refusal.status in absent:
                return None
            raise

    def pages(
        self, path: str, parameters: Mapping[str, Any], *, items: str, cursor: str, sent_as: str
    ) -> Iterator[list[Any]]:
        """The `items` of each page, sending each reply's `cursor` back until there is none."""
        seen: set[str] = set()
        place: dict[str, str] = {}
        while True:
            body = self.get(path, {**parameters, **place})
            yield list_in(body, items, path)
            if not body.get(cursor) or repeats(str(body[cursor]), seen, path):
                return
            place = {sent_as: str(body[cursor])}

    def _wait(self, state: tenacity.RetryCallState) -> float:
        backoff = self._settings.backoff_seconds * min(2 ** (state.attempt_number - 1), 80)
        return max(_fault_of(state).wait, backoff * random.uniform(0.5, 1))

    def _get_once(self, path: str, parameters: Mapping[str, Any] | None) -> Any:
        self._keep_pace()
        try:
            response, content = self._download(path, parameters)
        except httpx.RequestError as error:
            silent = isinstance(error, httpx.ConnectError | httpx.TimeoutException)
            raise _Passing(f"{type(error).__name__}: {self._excerpt(str(error))}", silent=silent) from None
        status = response.status_code
        if not response.is_success:
            message = f"HTTP {status} {self._excerpt(content.decode(errors='replace'))}".rstrip()
            if status in (408, 425, 429) or status >= 500:
                raise _Passing(message, wait=_seconds_until(response.headers.get("Retry-After", "0")))
            raise RefusedError(f"GET {path}: {message}", status)
        self._refuse_mixing(SANDBOX_HEADER in response.headers)
        try:
            return _decode(content)
        except (ValueError, RecursionError):
            raise _Passing(f"the reply is not JSON: {self._excerpt(content.decode(errors='replace'))}") from None

    def _download(self, path: str, parameters: Mapping[str, Any] | None) -> tuple[httpx.Response, bytes]:
        # httpx times each read, which a reply that trickles for ever would pass.
        deadline = time.monotonic() + 4 * self._settings.timeout_seconds
        with self._http.stream("GET", path, params=parameters) as response:
            chunks = []
            for chunk in response.iter_bytes():
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply never ended")
                chunks.append(chunk)
        return response, b"".join(chunks)

    def _keep_pace(self) -> None:
        if rate := self._settings.requests_per_second:
            time.sleep(max(0, self._next_request_at - time.monotonic()))
            self._next_request_at = time.monotonic() + 1 / rate

    def _refuse_mixing(self, from_sandbox: bool) -> None:
        if from_sandbox and not self._synthetic:
            raise ExchangeError("base_url is the sandbox, whose invented markets belong only in the sandbox's home.")
        if self._synthetic and not from_sandbox:
            raise ExchangeError("base_url is not the sandbox, and a sandbox's home takes no other data.")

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


def repeats(place: Any, seen: set[Any], path: str) -> bool:
    """Note a place in a list, and say whether paging has been there before and would go round for ever."""
    if place in seen:
        notice(f"GET {path} led back to a page that was read already, so paging stopped there.")
        return True
    seen.add(place)
    return False


def _fault_of(state: tenacity.RetryCallState) -> _Passing:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, _Passing)
    return fault


def _decode(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        # One title that ends in half an emoji must not cost the page, and with it the rest of the list.
        return json.loads(json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace"))


def _seconds_until(retry_after: str) -> float:
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return (as_utc(parsedate_to_datetime(retry_after)) - utc_now()) / timedelta(seconds=1)
    except ValueError:
        return 0
