"""Downloads a public data set's file. It gets its name only once it is whole and has passed a check."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from forecast_assets.errors import ForecastError
from forecast_assets.store.files import write_whole
from forecast_assets.utils.retries import TemporaryError, backoffs, is_temporary, retry_after, retrying


class DownloadFailed(ForecastError):
    """A download failed, and the same command may succeed later."""


class BadDownload(ForecastError):
    """What was downloaded is damaged, or is not the file that was expected."""


class NotOnServer(Exception):
    """The server has no such file."""


@contextmanager
def downloading(what: str, url: str) -> Iterator[httpx.Client]:
    """A client for `fetch`. Any failure of the network or the server inside the block becomes `DownloadFailed`."""
    try:
        with httpx.Client(timeout=httpx.Timeout(60, connect=10), follow_redirects=True) as client:
            yield client
    except (TemporaryError, NotOnServer, httpx.HTTPError, httpx.InvalidURL) as error:
        raise DownloadFailed(f"Cannot download {what} from {url} ({error}).") from None


def fetch(client: httpx.Client, url: str, file: Path, check: Callable[[Path], object]) -> None:
    """Bring `file` up to date. If `check` raises on the new content, an earlier download stays as it is."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.part")
    try:
        retrying(backoffs(3, 0.5))(_fetch_once, client, url, file, draft, check)
    finally:
        draft.unlink(missing_ok=True)


def _fetch_once(client: httpx.Client, url: str, file: Path, draft: Path, check: Callable[[Path], object]) -> None:
    tag = file.with_suffix(".etag")
    headers = {"If-None-Match": tag.read_text()} if file.exists() and tag.exists() else {}
    try:
        with client.stream("GET", url, headers=headers) as response:
            status = response.status_code
            if status == 304:
                return
            if is_temporary(status):
                raise TemporaryError(f"HTTP {status}", retry_after(response.headers))
            if status != 200:
                raise (NotOnServer if status == 404 else httpx.HTTPError)(f"HTTP {status}")
            with draft.open("wb") as out:
                out.writelines(response.iter_bytes())
    except httpx.TransportError as error:
        raise TemporaryError(str(error) or type(error).__name__) from None
    check(draft)
    draft.replace(file)
    write_whole(tag, response.headers.get("ETag", '""').encode())
