"""Mirrors ForecastBench's files into a local folder, in the layout of a clone."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import httpx2

from forecast_assets.errors import ForecastError
from forecast_assets.imports.downloads import (
    BadDownload,
    DownloadFailed,
    NotOnServer,
    PartlyDownloaded,
    downloading,
    fetch,
)
from forecast_assets.imports.forecastbench.forecast_set import read_json_files
from forecast_assets.imports.forecastbench.format import SUPERFORECASTERS_FILE, is_lfs_pointer
from forecast_assets.store.files import write_whole
from forecast_assets.utils.phrases import counted
from forecast_assets.utils.progress import notice, track
from forecast_assets.utils.services import TemporaryError

# There is no index of rounds. They come every 14 days, in these spans; the last is still running.
_SPANS = (
    (date(2024, 7, 21), date(2024, 7, 21)),
    (date(2025, 3, 2), date(2025, 6, 22)),
    (date(2025, 8, 3), date(2025, 8, 31)),
    (date(2025, 10, 26), date.max),
)
# Where the main branch has a Git LFS pointer for the superforecasters' file, this commit has the file itself.
_COMMIT_WITH_FORECASTS = "c06d4d7f"
_THREADS = 6


class _LfsPointer(NotOnServer):
    pass


class _NotNewer(Exception):
    pass


def download(url: str, folder: Path, today: date, mirror: str | None = None) -> PartlyDownloaded | None:
    """Bring `folder/datasets` up to date. Only resolution sets change upstream, so only they are asked for again.

    If a first download stays incomplete, this returns the error to raise once what has arrived is imported.
    """
    finished, datasets = folder / "complete", folder / "datasets"
    names = ["question_sets/2024-07-21-human.json", SUPERFORECASTERS_FILE]
    for due in _rounds(today):
        names += [f"question_sets/{due}-llm.json", f"resolution_sets/{due}_resolution_set.json"]
    names = [name for name in names if name.startswith("resolution_sets/") or not (datasets / name).exists()]
    exists, error = _fetch_all(url.rstrip("/"), names, datasets, may_lag=False)
    left = [name for name in names if name not in exists]
    if left and mirror:
        notice(f"{error} Asking the mirror for {counted(len(left), 'file')}.")
        exists, mirror_error = _fetch_all(mirror.rstrip("/"), left, datasets, may_lag=True)
        # A mirror that has none of the files says nothing about which of them exist.
        if any(exists.values()):
            left = [name for name in left if name not in exists]
        error = DownloadFailed(f"{error} {mirror_error or 'The mirror does not have those files.'}")
    if not any(datasets.glob("question_sets/*.json")):
        raise error or DownloadFailed(f"Cannot download ForecastBench from {url} (no question set is there).")
    if left and not finished.exists():
        return PartlyDownloaded(
            f"{error} What has arrived is imported. Run it again for the other {counted(len(left), 'file')}."
        )
    if left:
        notice(f"{error} Using the files that were downloaded before.")
    write_whole(finished, b"")
    return None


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


def _fetch_all(url: str, names: list[str], datasets: Path, may_lag: bool) -> tuple[dict[str, bool], Exception | None]:
    """Whether the server has each file that it answered for, and why it gave no answer for the rest.

    One file's failure stops no other, until so many have failed that the server must be down.
    """
    exists, failures = dict[str, bool](), list[Exception]()

    def fetch_one(name: str) -> None:
        if len(failures) < _THREADS:
            try:
                _fetch_file(client, f"{url}/{name}", datasets / name, may_lag)
                exists[name] = True
            except NotOnServer:
                exists[name] = False
            except (TemporaryError, httpx2.HTTPError) as error:
                failures.append(error)

    try:
        with (
            downloading("ForecastBench", url) as client,
            ThreadPoolExecutor(_THREADS) as pool,
            track("Downloading ForecastBench", len(names)) as advance,
        ):
            for _ in pool.map(fetch_one, names):
                advance()
            if failures:
                raise failures[0]
    except DownloadFailed as error:
        return exists, error
    return exists, None


def _fetch_file(client: httpx2.Client, url: str, file: Path, may_lag: bool) -> None:
    def check(draft: Path) -> None:
        if is_lfs_pointer(draft):
            raise _LfsPointer
        try:
            json.loads(draft.read_bytes())
        # A proxy's error page must not be kept as a round for ever.
        except ValueError:
            raise TemporaryError("the reply is not JSON") from None
        # An older copy would take back outcomes that are known already.
        if may_lag and file.exists() and _settled_rows(draft) <= _settled_rows(file):
            raise _NotNewer

    with suppress(_NotNewer):
        try:
            fetch(client, url, file, check)
        except _LfsPointer:
            fetch(client, url.replace("refs/heads/main", _COMMIT_WITH_FORECASTS), file, check)


def _settled_rows(file: Path) -> int:
    return len(re.findall(rb'"resolved":\s*true', file.read_bytes()))


def _require_forecast_sets(file: Path) -> None:
    if not sum(b'"forecasts"' in content for _, content in read_json_files(file)):
        raise ForecastError("it holds none of ForecastBench's processed forecast sets.")
