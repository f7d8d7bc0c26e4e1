"""Imports the news of a span of days, with an allowance of bytes that is spread evenly over them.

The allowance counts what earlier runs read of those days. So a second run reads nothing, and a larger one only adds.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path

import httpx2

from forecast_assets.context.corpus.coverage import coverage
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports import limits
from forecast_assets.imports.change import import_lock
from forecast_assets.imports.documents.load import ImportedDocuments, store_part
from forecast_assets.imports.documents.parts import DocumentOptions, DocumentPart
from forecast_assets.imports.downloads import NotOnServer, downloading
from forecast_assets.imports.news import sources
from forecast_assets.imports.news.articles import OutOfAllowance, Visit, read_articles
from forecast_assets.imports.news.parquet_pages import Span, gaps
from forecast_assets.imports.news.sources import CC_NEWS, FORECAST_NEWS, NewsFile
from forecast_assets.markets.client import USER_AGENT
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Transaction
from forecast_assets.store.tables.context import NEWS_READS
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import abridged, counted, listed
from forecast_assets.utils.progress import notice, track
from forecast_assets.utils.proxies import is_loopback
from forecast_assets.utils.services import TemporaryError

GB = 10**9
_DAY = timedelta(days=1)
_BEFORE_THE_FIRST_CASE = timedelta(days=14)
_FAILURES_IN_A_ROW = 3
_FILES_MEASURED = 3
_CHARACTERS_PER_WRITE, _SECONDS_PER_WRITE = 64 * limits.MB, 20


@dataclass
class ImportedNews(ImportedDocuments):
    """`plan` states the sizes. `failed_days` gives the reason for each day that is missing or damaged.

    Of `cases_searched`, `cases_with_news` find an article that is about their question. A dry run has only `plan`.
    """

    plan: list[str] = field(default_factory=list)
    dry_run: bool = False
    bytes_read: int = 0
    days: int = 0
    failed_days: dict[str, str] = field(default_factory=dict)
    cases: int = 0
    cases_searched: int = 0
    cases_with_news: int = 0

    def lines(self) -> list[str]:
        if self.dry_run:
            return [*self.plan, *self.notes, *filter(None, [self.failure()]), "Nothing was stored."]
        first = f"Imported {counted(self.documents, 'article')} of {counted(self.days, 'day')}"
        lines = [f"{first}, from {_size(self.bytes_read)}." if self.bytes_read else "No news was added."]
        if self.cases_searched:
            sample = f", in a sample of {self.cases_searched:,}" if self.cases_searched < self.cases else ""
            share = f"{self.cases_with_news / self.cases_searched:.0%} of the {counted(self.cases, 'case')}"
            lines.append(f"{share} now find a document about their question{sample}.")
        return lines + super().lines()[1:]

    def failure(self) -> str:
        """Empty if no day failed."""
        by_reason = defaultdict(list)
        for day, reason in sorted(self.failed_days.items()):
            by_reason[reason].append(date.fromisoformat(day))
        named = [f"{_spans_of(days)} ({reason})" for reason, days in by_reason.items()]
        return f"Missing or damaged: {counted(len(self.failed_days), 'day')}. {'; '.join(named)}." if named else ""


def import_news(
    home: Home, options: DocumentOptions, folder: Path | None = None, max_gb: float | None = None
) -> ImportedNews:
    """From `folder`, a copy of forecast-news, or else from the hub. What was read is kept, however the import ends."""
    settings = home.settings.imports
    if folder or not all(map(is_loopback, filter(None, (settings.news_hub_url, settings.cc_news_url)))):
        home.require_real_data()
    options = options.model_copy(update={"languages": options.languages or settings.news_languages}).checked()
    if not 0 < (max_gb := settings.news_max_gb if max_gb is None else max_gb) < float("inf"):
        raise ForecastError("--max-gb takes a number above 0.")
    done = ImportedNews(dry_run=options.dry_run)
    with import_lock(home), ExitStack() as connections:
        days = _files_by_day(home, options, folder, connections, done)
        _Import(home, options, days, int(max_gb * GB), done).run()
    if not options.dry_run:
        done.cases, done.cases_searched, done.cases_with_news = coverage(home)
    return done


def _files_by_day(
    home: Home, options: DocumentOptions, folder: Path | None, connections: ExitStack, done: ImportedNews
) -> dict[date, list[NewsFile]]:
    """Each day of the span, in order. One with no file is noted in `done` as failed."""

    def client_for(what: str, url: str) -> httpx2.Client:
        client = connections.enter_context(downloading(what, url))
        client.headers["User-Agent"] = USER_AGENT
        return client

    settings = home.settings.imports
    first, last = _wanted_span(home, options, bool(folder))
    if folder:
        files = sources.files_in_copy(folder)
    else:
        files = list(sources.files_on_hub(client_for(FORECAST_NEWS, settings.news_hub_url), settings))
    begins, ends = min(file.day for file in files), max(file.day for file in files)
    held = f"{'The copy' if folder else FORECAST_NEWS} has {begins} to {ends}"
    # Whoever gives a copy expects no download, unless they name a day that it lacks.
    goes_on = bool(settings.cc_news_url and (not folder or options.until))
    reached = last if goes_on or options.until else min(last, ends)
    later = " With --until, later days come from CC-NEWS." if reached < last and settings.cc_news_url else ""
    if max(first, begins) > reached:
        raise ForecastError(f"There is no news for {first} to {last}. {held}.{later}")
    if date.min < first < begins or reached < last:
        done.notes.append(f"{held}, so other days are left out.{later}")
    span = [date.fromordinal(day) for day in range(max(first, begins).toordinal(), reached.toordinal() + 1)]
    if goes_on and (months := sorted({day.replace(day=1) for day in span if day > ends})):
        client = client_for("CC-NEWS", settings.cc_news_url)
        for month in months:
            try:
                files += [file for file in sources.files_of_cc_news(client, settings, month) if file.day > ends]
            except (TemporaryError, httpx2.HTTPError) as error:
                unlisted = (day for day in span if day > ends and day.replace(day=1) == month)
                done.failed_days |= dict.fromkeys(map(str, unlisted), f"CC-NEWS cannot be listed: {error}")
    days: dict[date, list[NewsFile]] = {day: [] for day in span}
    for file in sorted(files, key=lambda file: digest(file.name)):
        days.get(file.day, []).append(file)
    done.failed_days = {str(day): "no file" for day in span if not days[day]} | done.failed_days
    return days


def _wanted_span(home: Home, options: DocumentOptions, has_copy: bool) -> tuple[date, date]:
    """The news of a case's own day comes too late for it, and today's is not complete."""
    (cases,) = home.store.rows("SELECT min(as_of)::DATE AS first, max(as_of)::DATE AS last FROM built_cases")
    if not (options.since or cases["first"] or has_copy):
        raise ForecastError(
            "There are no cases to find news for. Run `forecast import history` first, or give --since DATE."
        )
    yesterday = home.now().date() - _DAY
    first = options.since or (cases["first"] - _BEFORE_THE_FIRST_CASE if cases["first"] else date.min)
    last = min(
        options.until or (cases["last"] - _DAY if cases["last"] and cases["last"] > first else date.max), yesterday
    )
    if first > last:
        raise ForecastError(f"The news would begin on {first} and end on {last}. Give another --since or --until.")
    return first, last


@dataclass
class _Before:
    """What earlier runs did with a file. Only those with the same filters count against the allowance."""

    size: int | None
    taken: list[Span] = field(default_factory=list)
    length: int | None = None
    spent: int = 0
    needed: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.length is not None and not gaps((0, self.length), self.taken)


class _Import:
    def __init__(
        self, home: Home, options: DocumentOptions, days: dict[date, list[NewsFile]], allowance: int, done: ImportedNews
    ) -> None:
        self.home, self.options, self.days, self.allowance, self.done = home, options, days, allowance, done
        self.before = {file.name: _Before(file.size) for files in days.values() for file in files}
        self.reached = set[date]()
        self.recall()
        self.transaction = Transaction(home.store, "news", f"{min(days)} to {max(days)}")
        self.unstored, self.reads, self.stored_at = DocumentPart(options), list[Row](), time.monotonic()
        self.failures_in_a_row = 0
        # By source, what the last file needed. Opening each file to find out would use up a small share.
        self.needed = dict.fromkeys((FORECAST_NEWS, CC_NEWS), 0)

    def recall(self) -> None:
        sites, languages = list(self.options.sites), list(self.options.languages)
        sql = "FROM news_reads WHERE day BETWEEN ? AND ? ORDER BY recorded_at, step"
        for read in self.home.store.rows(sql, [min(self.days), max(self.days)]):
            before = self.before.get(read["file"])
            if not before or before.size not in (None, read["size"]):
                continue
            before.size, before.length = read["size"], read["length"]
            if _includes(read["sites"], sites) and _includes(read["languages"], languages):
                before.taken.append((read["start"], read["stop"]))
                self.reached |= {read["day"]} if read["start"] < read["stop"] else set()
            if (read["sites"], read["languages"]) == (sites, languages):
                before.spent += read["bytes"]
                before.needed = read["needed"]

    def run(self) -> None:
        usual = self.usual_size()
        sizes = {name: usual if before.size is None else before.size for name, before in self.before.items()}
        whole = {day: sum(sizes[file.name] for file in files) for day, files in self.days.items()}
        share = _even_share(list(whole.values()), self.allowance)
        spent = {day: sum(self.before[file.name].spent for file in files) for day, files in self.days.items()}
        left = {
            day: sum(sizes[file.name] for file in files if not self.before[file.name].is_whole)
            for day, files in self.days.items()
        }
        due = sum(left[day] if whole[day] <= share else min(left[day], max(0, share - spent[day])) for day in whole)
        self.done.plan = self.plan(whole, share, sum(spent.values()), min(due, self.allowance))
        if self.options.dry_run:
            return
        notice("\n".join(self.done.plan))
        carried = 0
        try:
            with track("Days of news", len(self.days)) as advance:
                for day in self.days:
                    if whole[day] <= share:
                        self.read_day(day, share, sizes)
                    else:
                        # What one day cannot use, since a page is read whole or not at all, goes to the next.
                        own = share - spent[day] if left[day] else min(0, share - spent[day])
                        carried = self.read_day(day, carried + own, sizes)
                    if time.monotonic() - self.stored_at > _SECONDS_PER_WRITE:
                        self.store()
                    advance(note=_size(self.done.bytes_read))
        finally:
            self.store()
        self.note_days_not_reached()

    def usual_size(self) -> int:
        """CC-NEWS lists no sizes, but nearly all of its files are closed at the same one."""
        files = [file for files in self.days.values() for file in files if file.source == CC_NEWS]
        known = [size for file in files if (size := self.before[file.name].size)]
        for file in [] if known else files[:_FILES_MEASURED]:
            with suppress(TemporaryError, NotOnServer, httpx2.HTTPError):
                known.append(file.read(0, 1)[1])
        return max(known, default=GB)

    def plan(self, whole: dict[date, int], share: int, spent: int, due: int) -> list[str]:
        parts = []
        for source, about in ((FORECAST_NEWS, ""), (CC_NEWS, "about ")):
            if days := [day for day, files in self.days.items() if files and files[0].source == source]:
                size = _size(sum(whole[day] for day in days))
                parts.append(f"{about}{size} in {source} ({counted(len(days), 'day')})")
        allowed = f"{_size(share)} a day" if share < max(whole.values()) else "all of it"
        before = f", and {_size(spent)} was read before" if spent else ""
        now = f"up to {_size(due)} to read now" if due else "nothing to read now"
        return [
            f"The news of {min(self.days)} to {max(self.days)} is {listed(parts) or 'not there'}.",
            f"--max-gb {self.allowance / GB:g} allows {allowed}{before}: {now}.",
        ]

    def read_day(self, day: date, credit: int, sizes: dict[str, int]) -> int:
        """Returns the credit that is left. A day that fails keeps its share, for the run that finds it mended."""
        documents = self.done.documents + len(self.unstored.rows)
        for file in self.days[day]:
            before, credit = self.before[file.name], min(credit, self.allowance - self.done.bytes_read)
            if before.is_whole:
                continue
            self.needed[file.source] = before.needed or self.needed[file.source]
            if credit < min(self.needed[file.source], sizes[file.name]):
                break
            if self.failures_in_a_row >= _FAILURES_IN_A_ROW:
                self.done.failed_days[str(day)] = "not tried, since the server kept failing"
                break
            today = self.home.now().date()
            visit = Visit(file, credit, before.taken, self.options, today, sizes[file.name], before.length)
            finished = self.read_file(visit)
            credit -= visit.spent
            if not finished and str(day) not in self.done.failed_days:
                break
        self.done.days += self.done.documents + len(self.unstored.rows) > documents
        return 0 if str(day) in self.done.failed_days else max(0, credit)

    def read_file(self, visit: Visit) -> bool:
        """Whether nothing is left of it."""
        file, recorded = visit.file, 0

        def record(span: Span, needed: int | None = None) -> None:
            nonlocal recorded
            read = {"file": file.name, "source": file.source, "day": file.day, "size": visit.size}
            read |= {"length": visit.length, "start": span[0], "stop": span[1], "bytes": visit.spent - recorded}
            self.reads.append(read | {"needed": needed, "documents": 0})
            recorded = visit.spent

        try:
            for span, part in read_articles(visit, self.home.settings.context.fetch.extraction_processes):
                self.unstored.take(part)
                record(span)
                self.reads[-1]["documents"] = len(part.rows)
                self.reached.add(file.day)
                if sum(len(row["text"]) for row in self.unstored.rows) > _CHARACTERS_PER_WRITE:
                    self.store()
            if not recorded:
                record((0, 0))
                self.reached.add(file.day)
            self.failures_in_a_row = 0
            return True
        except OutOfAllowance as stop:
            if visit.spent:
                record((0, 0), stop.needed)
                self.needed[file.source] = stop.needed
                self.failures_in_a_row = 0
        except NotOnServer:
            self.done.failed_days[str(file.day)] = "a listed file is not on the server"
        except ValueError as error:
            self.done.failed_days[str(file.day)] = f"damaged: {abridged(str(error), 120).rstrip('.')}"
        except (TemporaryError, httpx2.HTTPError) as error:
            self.done.failed_days[str(file.day)] = f"cannot be downloaded: {abridged(str(error), 120).rstrip('.')}"
            self.failures_in_a_row += 1
        finally:
            self.done.bytes_read += visit.spent
        return False

    def store(self) -> None:
        """The articles first, so that a kill between the two writes only has them read again."""
        part, reads, self.stored_at = self.unstored, self.reads, time.monotonic()
        self.unstored, self.reads = DocumentPart(self.options), []
        store_part(self.home, part, self.transaction, self.done)
        first = self.transaction.added[NEWS_READS.name]
        about = {"run": self.transaction.id, "sites": self.options.sites, "languages": self.options.languages}
        if self.transaction.append(NEWS_READS, [r | about | {"step": step} for step, r in enumerate(reads, first)]):
            self.transaction.commit()

    def note_days_not_reached(self) -> None:
        if passed := [day for day in self.days if day not in self.reached and str(day) not in self.done.failed_days]:
            longest = max(map(len, _runs_of(passed)))
            self.done.notes.append(
                f"The allowance did not reach {counted(len(passed), 'day')}, up to {longest:,} in a row. "
                "A larger --max-gb adds them."
            )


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


def _runs_of(days: Iterable[date]) -> list[list[date]]:
    numbered = groupby(enumerate(days), key=lambda pair: pair[1].toordinal() - pair[0])
    return [[day for _, day in run] for _, run in numbered]


def _spans_of(days: Iterable[date]) -> str:
    return listed((f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in _runs_of(days)), 20)


def _size(size: int) -> str:
    power = min(4, max(1, (len(str(size)) - 1) // 3))
    return f"{size / 1000**power:.1f} {'kMGT'[power - 1]}B"
