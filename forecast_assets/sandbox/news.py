"""Imitations of the two archives of crawled news: forecast-news on a hub, and CC-NEWS for the days that it lacks."""

import gzip
import hashlib
import io
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from forecast_assets.markets.client import SANDBOX_HEADER
from forecast_assets.sandbox.pages import WebPage, crawled_about, crawled_every_day
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.web import article_html
from forecast_assets.sandbox.world import World

SITES = ("courier.invalid", "gazette.invalid", "herald.invalid")
DATASET = "sandbox/forecast-news"
# The hub's copy ends this long ago.
HUB_LAG = timedelta(days=14)
_DAY = timedelta(days=1)
_ENTRIES_PER_PAGE = 100
_NOT_FOUND = HttpResponse.json({"error": "Entry not found"}, 404)
_TEXT, _DATE = pa.string(), pa.date32()
_COLUMNS = pa.schema(
    {"id": _TEXT, "title": _TEXT, "source": _TEXT, "date": _DATE, "date_publish": _DATE, "date_modify": _DATE}
    | {"url": _TEXT, "content": _TEXT, "authors": pa.list_(_TEXT), "description": _TEXT}
)


class NewsArchives(LoopbackServer):
    """Serves what was crawled on each day that has ended by `now()`."""

    def __init__(self, world: World, now: Callable[[], datetime]) -> None:
        super().__init__()
        self.world, self.now = world, now
        self._first_day = (world.start - world.lead).date()
        self._crawled: dict[date, list[WebPage]] = defaultdict(list)
        self._events_crawled, self._lock = 0, threading.Lock()
        self._day_files, self._warc = cache(self._write_day_files), cache(self._write_warc)

    @property
    def import_settings(self) -> dict[str, Any]:
        """The `[imports]` table of a home that takes its news from here."""
        return {"news_hub_url": f"{self.url}/hub", "news_dataset": DATASET, "cc_news_url": f"{self.url}/commoncrawl"}

    def respond(self, request: HttpRequest) -> HttpResponse:
        routes: dict[str, Callable[..., HttpResponse]] = {
            f"/hub/api/datasets/{DATASET}/tree/main": self._tree,
            f"/hub/datasets/{DATASET}/resolve/main/(.+)": self._redirect,
            r"/storage/(\d{4}/\d\d/\d\d)/(.+)": self._stored,
            r"/commoncrawl/crawl-data/CC-NEWS/(\d{4}/\d\d)/warc.paths.gz": self._month,
            r"/commoncrawl/(crawl-data/CC-NEWS/.+\.warc\.gz)": self._crawl,
        }
        found = ((route, match) for pattern, route in routes.items() if (match := re.fullmatch(pattern, request.path)))
        response = next((route(request, *match.groups()) for route, match in found), _NOT_FOUND)
        return replace(response, headers={**response.headers, SANDBOX_HEADER: "synthetic"})

    def _tree(self, request: HttpRequest) -> HttpResponse:
        entries, first = list(self._entries()), int(request.param("cursor", "0"))
        if request.param("recursive").lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"]]
        following = f'<{self.url}{request.path}?recursive=true&cursor={first + _ENTRIES_PER_PAGE}>; rel="next"'
        more = {"Link": following} if first + _ENTRIES_PER_PAGE < len(entries) else {}
        return HttpResponse.json(entries[first : first + _ENTRIES_PER_PAGE], headers=more)

    def _entries(self) -> Iterator[dict[str, Any]]:
        days = self._days(HUB_LAG)
        for folder in sorted({f"{day:{form}}" for day in days for form in ("%Y", "%Y/%m", "%Y/%m/%d")}):
            yield {"type": "directory", "oid": "0" * 40, "size": 0, "path": folder}
        for day in days:
            for name, (content, sha256) in self._day_files(day).items():
                entry = {"type": "file", "oid": sha256[:40], "size": len(content), "path": f"{day:%Y/%m/%d}/{name}"}
                yield entry | {"lfs": {"oid": sha256, "size": len(content)}} if name.endswith(".parquet") else entry

    def _redirect(self, _: HttpRequest, path: str) -> HttpResponse:
        return HttpResponse(302, headers={"Location": f"{self.url}/storage/{path}"})

    def _stored(self, request: HttpRequest, folder: str, name: str) -> HttpResponse:
        day = date.fromisoformat(folder.replace("/", "-"))
        files = self._day_files(day) if day in self._days(HUB_LAG) else {}
        return _ranged(request, files[name][0]) if name in files else _NOT_FOUND

    def _month(self, request: HttpRequest, month: str) -> HttpResponse:
        lines = "".join(f"{_warc_path(day)}\n" for day in self._days() if f"{day:%Y/%m}" == month)
        return _ranged(request, gzip.compress(lines.encode(), mtime=0)) if lines else _NOT_FOUND

    def _crawl(self, request: HttpRequest, path: str) -> HttpResponse:
        return next((_ranged(request, self._warc(day)) for day in self._days() if _warc_path(day) == path), _NOT_FOUND)

    def _days(self, lag: timedelta = timedelta()) -> list[date]:
        return [self._first_day + day * _DAY for day in range((self.now().date() - lag - self._first_day).days)]

    def _pages(self, day: date) -> list[WebPage]:
        with self._lock:
            opened = self.world.numbers(self.now())
            for number in opened[self._events_crawled :]:
                for crawled_on, page in crawled_about(self.world.numbered(number)):
                    self._crawled[crawled_on].append(page)
                self._events_crawled += 1
        return [*self._crawled[day], *crawled_every_day(day)]

    def _write_day_files(self, day: date) -> dict[str, tuple[bytes, str]]:
        """By name: the content and its hash."""
        rows = [
            {"id": _id(page).hex, "title": page.title, "source": _site(page), "url": _url(page), "authors": []}
            | {"date": day, "date_publish": page.published.date(), "content": "\n".join(page.paragraphs)}
            for page in self._pages(day)
        ]
        pq.write_table(pa.Table.from_pylist(rows, _COLUMNS), articles := io.BytesIO(), compression="zstd")
        headlines = orjson.dumps([{name: row[name] for name in ("id", "title", "source")} for row in rows])
        files = {"articles_b0000.parquet": articles.getvalue(), "headlines_b0000.json": headlines}
        return {name: (content, hashlib.sha256(content).hexdigest()) for name, content in files.items()}

    def _write_warc(self, day: date) -> bytes:
        return b"".join(gzip.compress(_warc_record(page, day), mtime=0) for page in self._pages(day))


def _id(page: WebPage) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, page.path)


def _site(page: WebPage) -> str:
    return SITES[_id(page).int % len(SITES)]


def _url(page: WebPage) -> str:
    return f"https://{_site(page)}{page.path}"


def _warc_path(day: date) -> str:
    return f"crawl-data/CC-NEWS/{day:%Y/%m}/CC-NEWS-{day:%Y%m%d}230000-{day.toordinal() % 100_000:05}.warc.gz"


def _warc_record(page: WebPage, day: date) -> bytes:
    html = article_html(page.title, page.paragraphs, page.published)
    reply = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{html}".encode()
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <{_id(page).urn}>\r\nWARC-Date: {day}T23:59:59Z\r\n"
        f"WARC-Target-URI: {_url(page)}\r\nContent-Type: application/http; msgtype=response\r\n"
        f"Content-Length: {len(reply)}\r\n\r\n"
    )
    return head.encode() + reply + b"\r\n\r\n"


def _ranged(request: HttpRequest, content: bytes) -> HttpResponse:
    kind, size = "application/octet-stream", len(content)
    if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))):
        return HttpResponse(200, content, kind)
    first, last = int(asked[1]), min(int(asked[2] or size), size - 1)
    if first > last:
        return HttpResponse(416, headers={"Content-Range": f"bytes */{size}"})
    return HttpResponse(206, content[first : last + 1], kind, {"Content-Range": f"bytes {first}-{last}/{size}"})
