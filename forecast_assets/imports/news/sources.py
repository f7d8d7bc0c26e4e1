"""Which files of news there are: forecast-news on the hub or in a copy, and Common Crawl's CC-NEWS.

Both are public, so no token is sent to either.
"""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

from forecast_assets.errors import ForecastError
from forecast_assets.imports.documents.tables import NEWS_COLUMNS, news_day_of
from forecast_assets.imports.downloads import NotOnServer, downloading, fetch_range, get
from forecast_assets.imports.news.partial_parquet import PartialParquet
from forecast_assets.imports.public_data import UNREADABLE
from forecast_assets.settings.imports import ImportSettings
from forecast_assets.utils.phrases import listed
from forecast_assets.utils.unicode import parse_json

FORECAST_NEWS, CC_NEWS = "forecast-news", "cc-news"
_WARC_PATH = re.compile(r"crawl-data/CC-NEWS/\d{4}/\d\d/CC-NEWS-(\d{8})\d{6}-\d+\.warc\.gz")


@dataclass(frozen=True)
class NewsFile:
    """`read` takes two offsets, and returns those bytes and the file's size. CC-NEWS does not list sizes."""

    source: str
    day: date
    name: str
    size: int | None
    read: Callable[[int, int], tuple[bytes, int]]


def files_in_copy(folder: Path) -> list[NewsFile]:
    """The folder may be the whole copy, or one year, month or day of it."""
    if not folder.is_dir():
        raise ForecastError(f"{folder} is not a folder." if folder.exists() else f"There is no {folder}.")
    files = {}
    for path in sorted(folder.resolve().rglob("articles*.parquet")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder.resolve()).parts)
        if (day := news_day_of(path.as_posix())) and path.is_file() and not hidden:
            name = "/".join(path.parts[-4:])
            files[name] = NewsFile(FORECAST_NEWS, day, name, path.stat().st_size, partial(_read_copy, path))
    if not files:
        raise ForecastError(
            f"{folder} is no copy of forecast-news: it holds no file such as 2026/03/01/articles_b0000.parquet. "
            "`forecast import documents` takes other tables, and WARC files."
        )
    return list(files.values())


def _read_copy(path: Path, start: int, stop: int) -> tuple[bytes, int]:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(stop - start), path.stat().st_size


def files_on_hub(client: httpx2.Client, settings: ImportSettings) -> Iterator[NewsFile]:
    """The whole listing, page by page. A part of it would make the missing days look like those of CC-NEWS."""
    hub, seen, found = settings.news_hub_url.rstrip("/"), set(), False
    url: str | None = f"{hub}/api/datasets/{settings.news_dataset}/tree/main?recursive=true&limit=1000"
    while url:
        seen.add(url)
        response = get(client, url)
        try:
            entries: list[Any] = [(e["path"], int(e["size"])) for e in parse_json(response.content) if _is_file(e)]
            days = [news_day_of(path) for path, _ in entries]
        except UNREADABLE:
            raise httpx2.HTTPError("its reply is not the hub's list of files") from None
        for day, (path, size) in zip(days, entries, strict=True):
            if day:
                read = partial(fetch_range, client, f"{hub}/datasets/{settings.news_dataset}/resolve/main/{path}")
                found = True
                yield NewsFile(FORECAST_NEWS, day, "/".join(path.split("/")[-4:]), size, read)
        # Only the query is taken, since a mirror passes on the public hub's address.
        following = response.links.get("next", {}).get("url")
        url = following and str(httpx2.URL(url).copy_with(query=httpx2.URL(following).query))
        if url in seen:
            raise httpx2.HTTPError("its list of files does not end")
    if not found:
        raise httpx2.HTTPError(f"{settings.news_dataset} has no file such as 2026/03/01/articles_b0000.parquet")


def _is_file(entry: Any) -> bool:
    return bool(entry["type"] == "file")


def files_of_cc_news(client: httpx2.Client, settings: ImportSettings, month: date) -> list[NewsFile]:
    """A file's day is the one on which it was begun."""
    base = settings.cc_news_url.rstrip("/")
    try:
        listing = get(client, f"{base}/crawl-data/CC-NEWS/{month:%Y/%m}/warc.paths.gz").content
        paths = [found for line in gzip.decompress(listing).decode().split() if (found := _WARC_PATH.fullmatch(line))]
        return [
            NewsFile(
                CC_NEWS, date.fromisoformat(path[1]), path[0], None, partial(fetch_range, client, f"{base}/{path[0]}")
            )
            for path in paths
        ]
    except NotOnServer:
        return []
    except (OSError, EOFError, ValueError, zlib.error):
        raise httpx2.HTTPError(f"its list of the files of {month:%Y-%m} is damaged") from None


def check_hub(settings: ImportSettings) -> str:
    """For `forecast doctor`: reads the start of the listing, and one file's footer."""
    with downloading(FORECAST_NEWS, settings.news_hub_url) as client:
        file = next(files_on_hub(client, settings))
        try:
            columns = PartialParquet(file.size or 0, lambda start, stop: file.read(start, stop)[0]).columns
        except (OSError, ValueError) as error:
            raise ForecastError(f"{file.name} of {FORECAST_NEWS} cannot be read: {error}") from None
    if missing := [name for name in NEWS_COLUMNS if name not in columns]:
        raise ForecastError(f"{file.name} of {FORECAST_NEWS} has no column {listed(missing)}.")
    return f"listed its files, and read the columns of {file.name}"


def check_cc_news(settings: ImportSettings, today: date) -> str:
    """For `forecast doctor`: reads a recent month's list, and the start of its last file."""
    month = today - timedelta(days=2)
    with downloading("CC-NEWS", settings.cc_news_url) as client:
        if not (files := files_of_cc_news(client, settings, month)):
            raise ForecastError(f"CC-NEWS lists no file for {month:%Y-%m} at {settings.cc_news_url}.")
        if files[-1].read(0, 2)[0] != b"\x1f\x8b":
            raise ForecastError(f"{files[-1].name} is not a gzipped WARC file.")
    return f"listed its files up to {files[-1].day}, and read the start of the last"
