"""Spreads an allowance of bytes evenly over days of news.

It counts what earlier runs read of those days. So a second run reads nothing, and a larger allowance only adds.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import httpx2
from rich.filesize import decimal

from forecast_assets.imports.documents.parts import DocumentOptions
from forecast_assets.imports.downloads import NotOnServer
from forecast_assets.imports.news.partial_parquet import Span, gaps
from forecast_assets.imports.news.sources import CC_NEWS, FORECAST_NEWS, NewsFile
from forecast_assets.store.store import Store
from forecast_assets.utils.phrases import counted, listed
from forecast_assets.utils.services import TemporaryError

GB = 10**9
_FILES_MEASURED = 3


@dataclass
class EarlierReads:
    """What earlier runs did with a file. Only those with the same filters count against the allowance."""

    size: int | None
    taken: list[Span] = field(default_factory=list)
    length: int | None = None
    spent: int = 0
    needed: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.length is not None and not gaps((0, self.length), self.taken)


class Allowance:
    """`share` is what one day may take, and `credits` what each day that is larger has left of it.

    `earlier` and `sizes` are by the name of a file.
    """

    def __init__(self, store: Store, options: DocumentOptions, days: dict[date, list[NewsFile]], total: int) -> None:
        self.days, self.total = days, total
        self.earlier = _earlier_reads(store, options, days)
        usual = self._usual_size()
        self.sizes = {name: usual if reads.size is None else reads.size for name, reads in self.earlier.items()}
        self.share = _even_share([self._whole(day) for day in days], total)
        self.credits = self._credits()

    def takes_whole(self, day: date) -> bool:
        return self._whole(day) <= self.share

    def was_reached(self, day: date) -> bool:
        """Whether an earlier run took any of the day's articles, or found that it has none."""
        reads = (self.earlier[file.name] for file in self.days[day])
        return any(own.is_whole or any(start < stop for start, stop in own.taken) for own in reads)

    def in_words(self) -> list[str]:
        """The size of the days' news, and how much of it would be read."""
        parts = []
        for source, about in ((FORECAST_NEWS, ""), (CC_NEWS, "about ")):
            if days := [day for day, files in self.days.items() if files and files[0].source == source]:
                parts.append(f"{about}{decimal(sum(map(self._whole, days)))} in {source} ({counted(len(days), 'day')})")
        allowed = "all of it" if all(map(self.takes_whole, self.days)) else f"{decimal(self.share)} a day"
        spent, due = sum(map(self._spent, self.days)), min(self.total, sum(map(self._due, self.days)))
        before = f", and {decimal(spent)} was read before" if spent else ""
        now = f"up to {decimal(due)} to read now" if due else "nothing to read now"
        return [
            f"The news of {min(self.days)} to {max(self.days)} is {listed(parts) or 'not there'}.",
            f"--max-gb {self.total / GB:g} allows {allowed}{before}: {now}.",
        ]

    def _whole(self, day: date) -> int:
        return sum(self.sizes[file.name] for file in self.days[day])

    def _spent(self, day: date) -> int:
        return sum(self.earlier[file.name].spent for file in self.days[day])

    def _unread(self, day: date) -> int:
        return sum(self.sizes[file.name] for file in self.days[day] if not self.earlier[file.name].is_whole)

    def _credits(self) -> dict[date, int]:
        """A day that has had more than its share was lent the rest by those before it, which cannot spend it again."""
        credits, lent = {}, 0
        for day in reversed([day for day in self.days if not self.takes_whole(day)]):
            unspent = self.share - self._spent(day) - lent
            credits[day], lent = max(0, unspent) if self._unread(day) else 0, max(0, -unspent)
        return credits

    def _due(self, day: date) -> int:
        return self._unread(day) if self.takes_whole(day) else self.credits[day]

    def _usual_size(self) -> int:
        """CC-NEWS lists no sizes, but nearly all of its files are closed at the same one."""
        files = [file for files in self.days.values() for file in files if file.source == CC_NEWS]
        known = [size for file in files if (size := self.earlier[file.name].size)]
        for file in [] if known else files[:_FILES_MEASURED]:
            with suppress(TemporaryError, NotOnServer, httpx2.HTTPError):
                known.append(file.read(0, 1)[1])
        return max(known, default=GB)


def _earlier_reads(store: Store, options: DocumentOptions, days: dict[date, list[NewsFile]]) -> dict[str, EarlierReads]:
    earlier = {file.name: EarlierReads(file.size) for files in days.values() for file in files}
    sites, languages = list(options.sites), list(options.languages)
    sql = "FROM news_reads WHERE day BETWEEN ? AND ? ORDER BY recorded_at, step"
    for read in store.rows(sql, [min(days), max(days)]):
        own = earlier.get(read["file"])
        if not own or own.size not in (None, read["size"]):
            continue
        own.size, own.length = read["size"], read["length"]
        if _includes(read["sites"], sites) and _includes(read["languages"], languages):
            own.taken.append((read["start"], read["stop"]))
        if (read["sites"], read["languages"]) == (sites, languages):
            own.spent += read["bytes"]
            own.needed = read["needed"]
    return earlier


def _includes(earlier: Sequence[str], now: Sequence[str]) -> bool:
    """Whether one filter lets through all that the other does. An empty one lets through everything."""
    return not earlier or (bool(now) and set(now) <= set(earlier))


def _even_share(sizes: Sequence[int], allowance: int) -> int:
    """The most that a day may take, if each smaller day is taken whole."""
    for place, size in enumerate(sorted(sizes)):
        if size > (share := allowance // (len(sizes) - place)):
            return share
        allowance -= size
    return max(sizes) + allowance // len(sizes)
