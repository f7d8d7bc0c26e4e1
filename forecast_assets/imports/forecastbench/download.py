"""Mirrors ForecastBench's files into a local folder, in the layout of a clone."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import httpx
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from forecast_assets.errors import ForecastError
from forecast_assets.imports.forecastbench.format import SUPERFORECASTERS_FILE
from forecast_assets.store.files import write_whole
from forecast_assets.utils.progress import notice, track

# There is no index of rounds. They come every 14 days, in these spans; the last is still running.
_SPANS = (
    (date(2024, 7, 21), date(2024, 7, 21)),
    (date(2025, 3, 2), date(2025, 6, 22)),
    (date(2025, 8, 3), date(2025, 8, 31)),
    (date(2025, 10, 26), date.max),
)
# Where the main branch has a Git LFS pointer for the superforecasters' file, this commit has the file itself.
_COMMIT_WITH_FORECASTS = "c06d4d7f"


class Unreachable(ForecastError):
    """The download failed, and no earlier one can stand in for it."""


def download(url: str, folder: Path, today: date) -> None:
    """Bring `folder/datasets` up to date. Only resolution sets change upstream, so only they are asked for again."""
    finished = folder / "complete"
    names = ["question_sets/2024-07-21-human.json", SUPERFORECASTERS_FILE]
    for due in _rounds(today):
        names += [f"question_sets/{due}-llm.json", f"resolution_sets/{due}_resolution_set.json"]
    try:
        _fetch_all(url.rstrip("/"), names, folder / "datasets")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else str(error)
        problem = f"Cannot download ForecastBench from {url} ({cause or type(error).__name__})."
        if not finished.exists():
            raise Unreachable(problem) from None
        notice(f"{problem} Using the files that were downloaded before.")
    write_whole(finished, b"")


def _rounds(today: date) -> Iterator[date]:
    for first, last in _SPANS:
        yield from (first + timedelta(days=days) for days in range(0, (min(last, today) - first).days + 1, 14))


def _fetch_all(url: str, names: list[str], datasets: Path) -> None:
    with (
        httpx.Client(timeout=httpx.Timeout(60, connect=10), follow_redirects=True) as client,
        ThreadPoolExecutor(6) as pool,
        track("Downloading ForecastBench", len(names)) as advance,
    ):
        for _ in pool.map(lambda name: _fetch(client, f"{url}/{name}", datasets / name), names):
            advance()
    if not any(datasets.glob("question_sets/*.json")):
        raise ValueError("no question set is there")


def _passing(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code == 429 or error.response.is_server_error
    return isinstance(error, httpx.TransportError | json.JSONDecodeError)


@retry(retry=retry_if_exception(_passing), stop=stop_after_attempt(3), wait=wait_exponential(0.5), reraise=True)
def _fetch(client: httpx.Client, url: str, file: Path) -> None:
    if file.exists() and file.parent.name != "resolution_sets":
        return
    tag = file.with_suffix(".etag")
    response = client.get(url, headers={"If-None-Match": tag.read_text()} if file.exists() and tag.exists() else {})
    if _is_pointer(response):
        response = client.get(url.replace("refs/heads/main", _COMMIT_WITH_FORECASTS))
    if response.status_code in (304, 404) or _is_pointer(response):
        return
    response.raise_for_status()
    # A proxy's error page must not be kept as a round for ever.
    json.loads(response.content)
    write_whole(file, response.content)
    write_whole(tag, response.headers.get("ETag", '""').encode())


def _is_pointer(response: httpx.Response) -> bool:
    return response.content.startswith(b"version https://git-lfs")
