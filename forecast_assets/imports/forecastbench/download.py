"""Mirrors ForecastBench's files into a local folder, in the layout of a clone."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import httpx

from forecast_assets.errors import ForecastError
from forecast_assets.imports.downloads import BadDownload, DownloadFailed, NotOnServer, downloading, fetch
from forecast_assets.imports.forecastbench.archive import read_json_files
from forecast_assets.imports.forecastbench.format import SUPERFORECASTERS_FILE, is_lfs_pointer
from forecast_assets.store.files import write_whole
from forecast_assets.utils.progress import notice, track
from forecast_assets.utils.retries import TemporaryError

# There is no index of rounds. They come every 14 days, in these spans; the last is still running.
_SPANS = (
    (date(2024, 7, 21), date(2024, 7, 21)),
    (date(2025, 3, 2), date(2025, 6, 22)),
    (date(2025, 8, 3), date(2025, 8, 31)),
    (date(2025, 10, 26), date.max),
)
# Where the main branch has a Git LFS pointer for the superforecasters' file, this commit has the file itself.
_COMMIT_WITH_FORECASTS = "c06d4d7f"


class _LfsPointer(NotOnServer):
    pass


def download(url: str, folder: Path, today: date) -> None:
    """Bring `folder/datasets` up to date. Only resolution sets change upstream, so only they are asked for again."""
    finished = folder / "complete"
    names = ["question_sets/2024-07-21-human.json", SUPERFORECASTERS_FILE]
    for due in _rounds(today):
        names += [f"question_sets/{due}-llm.json", f"resolution_sets/{due}_resolution_set.json"]
    try:
        _fetch_all(url.rstrip("/"), names, folder / "datasets")
    except DownloadFailed as error:
        if not finished.exists():
            raise
        notice(f"{error} Using the files that were downloaded before.")
    write_whole(finished, b"")


def download_forecast_sets(url: str, folder: Path) -> Path | None:
    """The archive of processed forecast sets. None if it cannot be had, since the rounds are of use without it."""
    file = folder / "processed_forecast_sets.tar.gz"
    if not file.exists():
        notice("Downloading ForecastBench's forecast sets, which take about 130 MB.")
    try:
        with downloading("ForecastBench's forecast sets", url) as client:
            fetch(client, url, file, _require_forecast_sets)
    except DownloadFailed as error:
        notice(f"{error} {'Using the earlier download.' if file.exists() else 'Going on without the entrants.'}")
    except ForecastError as error:
        raise BadDownload(f"Nothing was imported from {url}: {error}") from None
    return file if file.exists() else None


def _rounds(today: date) -> Iterator[date]:
    for first, last in _SPANS:
        yield from (first + timedelta(days=days) for days in range(0, (min(last, today) - first).days + 1, 14))


def _fetch_all(url: str, names: list[str], datasets: Path) -> None:
    with (
        downloading("ForecastBench", url) as client,
        ThreadPoolExecutor(6) as pool,
        track("Downloading ForecastBench", len(names)) as advance,
    ):
        for _ in pool.map(lambda name: _fetch_if_there(client, f"{url}/{name}", datasets / name), names):
            advance()
        if not any(datasets.glob("question_sets/*.json")):
            raise NotOnServer("no question set is there")


def _fetch_if_there(client: httpx.Client, url: str, file: Path) -> None:
    if file.exists() and file.parent.name != "resolution_sets":
        return
    with suppress(NotOnServer):
        try:
            fetch(client, url, file, _require_json)
        except _LfsPointer:
            fetch(client, url.replace("refs/heads/main", _COMMIT_WITH_FORECASTS), file, _require_json)


def _require_json(file: Path) -> None:
    """A proxy's error page must not be kept as a round for ever."""
    if is_lfs_pointer(file):
        raise _LfsPointer
    try:
        json.loads(file.read_bytes())
    except ValueError:
        raise TemporaryError("the reply is not JSON") from None


def _require_forecast_sets(file: Path) -> None:
    if not sum(b'"forecasts"' in content for _, content in read_json_files(file)):
        raise ForecastError("it holds none of ForecastBench's processed forecast sets.")
