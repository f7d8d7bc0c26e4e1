"""Downloads a public data set's file. It gets its name only once it is whole and has passed a check."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import httpx2

from forecast_assets.errors import ForecastError
from forecast_assets.store.files import write_whole
from forecast_assets.utils.progress import notice
from forecast_assets.utils.proxies import UnusableProxy, http_client
from forecast_assets.utils.services import (
    LONGEST_PAUSE_SECONDS,
    TemporaryError,
    backoffs,
    is_temporary,
    retry_after,
    retrying,
)

T = TypeVar("T")

# A throttled server is asked again for a minute or so, even if it does not say for how long to wait.
_ATTEMPTS, _ATTEMPTS_UNLESS_THROTTLED = 9, 3
_FIRST_WAIT_SECONDS = 0.5
_NOTICEABLE_SECONDS = 5


class DownloadFailed(ForecastError):
    """A download failed, and the same command may succeed later."""


class PartlyDownloaded(DownloadFailed):
    """Some files of a data set are still missing. The others can be imported."""


class BadDownload(ForecastError):
    """What was downloaded is damaged, or is not the file that was expected."""


class NotOnServer(Exception):
    """The server has no such file."""


class Throttled(TemporaryError):
    """The server is up, and wants fewer requests."""


@contextmanager
def downloading(what: str, url: str) -> Iterator[httpx2.Client]:
    """A client for `fetch`. Any failure of the network or the server inside the block becomes `DownloadFailed`."""
    pause = _Pause(what)
    hooks = {"request": [pause.wait], "response": [pause.note]}
    try:
        with http_client(url, timeout=httpx2.Timeout(60, connect=10), follow_redirects=True, event_hooks=hooks) as http:
            yield http
    except (TemporaryError, NotOnServer, UnusableProxy, httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise DownloadFailed(f"Cannot download {what} from {url} ({str(error).rstrip('.')}).") from None


class _Pause:
    """Holds back every thread of a client for as long as the server has asked any of them to wait."""

    def __init__(self, what: str) -> None:
        self._what, self._until = what, 0.0

    def note(self, response: httpx2.Response) -> None:
        seconds, now = retry_after(response.headers), time.monotonic()
        if is_temporary(response.status_code):
            if _NOTICEABLE_SECONDS <= seconds <= LONGEST_PAUSE_SECONDS and self._until <= now:
                notice(f"Downloading {self._what}: waiting {seconds:.0f} s, as the server asks.")
            self._until = max(self._until, now + seconds)

    def wait(self, _: httpx2.Request) -> None:
        while (seconds := self._until - time.monotonic()) > 0:
            if seconds > LONGEST_PAUSE_SECONDS:
                raise Throttled(f"it asks for a pause of {seconds:,.0f} s", seconds)
            time.sleep(seconds)


def raise_for_status(response: httpx2.Response) -> None:
    """Raises the error that says whether, and when, to ask again."""
    status, pause = response.status_code, retry_after(response.headers)
    if is_temporary(status):
        told = f", and it asks for a pause of {pause:,.0f} s" if pause >= 1 else ""
        raise (Throttled if status == 429 or pause > 0 else TemporaryError)(f"HTTP {status}{told}", pause)
    if status not in (200, 206):
        raise (NotOnServer if status == 404 else httpx2.HTTPError)(f"HTTP {status}")


def fetch(client: httpx2.Client, url: str, file: Path, check: Callable[[Path], object]) -> None:
    """Bring `file` up to date. If `check` raises on the new content, an earlier download stays as it is.

    A download that breaks off goes on from there, in this call or a later one.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    _patiently(lambda: _fetch_once(client, url, file, check))


def get(client: httpx2.Client, url: str) -> httpx2.Response:
    """A reply that is small enough to hold in memory."""

    def once() -> httpx2.Response:
        raise_for_status(response := client.get(url))
        return response

    return _patiently(once)


def fetch_range(client: httpx2.Client, url: str, start: int, stop: int) -> tuple[bytes, int]:
    """The bytes from `start` up to `stop` or the file's end, and the file's size. No more than those are downloaded."""
    headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}

    def once() -> tuple[bytes, int]:
        with client.stream("GET", url, headers=headers) as response:
            raise_for_status(response)
            size = response.headers.get("Content-Length", "")
            # A server may answer with the whole file, which will do if that is what was asked for.
            whole = f"bytes 0-{int(size) - 1}/{size}" if size.isdecimal() and response.status_code == 200 else ""
            sent = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", whole or response.headers.get("Content-Range", ""))
            if not sent or (int(sent[1]), int(sent[2]) + 1) != (start, min(stop, int(sent[3]))):
                raise httpx2.HTTPError("the server does not send parts of a file")
            return b"".join(response.iter_raw()), int(sent[3])

    return _patiently(once)


def _patiently(request: Callable[[], T]) -> T:
    failures: list[TemporaryError] = []

    def is_down(error: TemporaryError) -> bool:
        failures.append(error)
        return sum(not isinstance(failure, Throttled) for failure in failures) >= _ATTEMPTS_UNLESS_THROTTLED

    def attempt() -> T:
        try:
            return request()
        except httpx2.TransportError as error:
            raise TemporaryError(str(error) or type(error).__name__) from None

    return retrying(backoffs(_ATTEMPTS, _FIRST_WAIT_SECONDS), is_down)(attempt)


def _fetch_once(client: httpx2.Client, url: str, file: Path, check: Callable[[Path], object]) -> None:
    tag, draft, draft_tag = file.with_suffix(".etag"), *(file.with_name(f".{file.name}.{e}") for e in ("part", "etag"))
    headers = {"If-None-Match": tag.read_text()} if file.exists() and tag.exists() else {}
    if draft.exists() and draft_tag.exists():
        # If the file has changed since, the server sends all of it.
        headers |= {"Range": f"bytes={draft.stat().st_size}-", "If-Range": draft_tag.read_text()}
        headers |= {"Accept-Encoding": "identity"}
    with client.stream("GET", url, headers=headers) as response:
        if response.status_code == 304:
            return
        if response.status_code == 416:
            draft_tag.unlink(missing_ok=True)
            raise TemporaryError("HTTP 416")
        raise_for_status(response)
        version = response.headers.get("ETag", "")
        draft_tag.unlink(missing_ok=True)
        with draft.open("ab" if response.status_code == 206 else "wb") as out:
            # A range counts bytes as they were sent, and only a strong tag promises the same ones again.
            if version.startswith('"') and "Content-Encoding" not in response.headers:
                write_whole(draft_tag, version.encode())
            out.writelines(response.iter_bytes())
    try:
        check(draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
        draft_tag.unlink(missing_ok=True)
    write_whole(tag, (version or '""').encode())
