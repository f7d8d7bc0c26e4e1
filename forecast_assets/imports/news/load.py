"""Reads the news of a span of days, as far as the allowance goes, and stores it."""

import time
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import httpx2
from rich.filesize import decimal

from forecast_assets.context.corpus.coverage import coverage
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports import limits
from forecast_assets.imports.change import import_lock
from forecast_assets.imports.documents.load import store_part
from forecast_assets.imports.documents.parts import DocumentOptions, DocumentPart
from forecast_assets.imports.downloads import NotOnServer
from forecast_assets.imports.news.allowance import GB, Allowance
from forecast_assets.imports.news.articles import FileVisit, OutOfAllowance, read_articles
from forecast_assets.imports.news.days import files_by_day
from forecast_assets.imports.news.partial_parquet import Span
from forecast_assets.imports.news.sources import CC_NEWS, FORECAST_NEWS
from forecast_assets.imports.news.summary import ImportedNews, runs_of
from forecast_assets.store.schema import Row
from forecast_assets.store.store import Transaction
from forecast_assets.store.tables.context import NEWS_READS
from forecast_assets.utils.phrases import abridged, counted
from forecast_assets.utils.progress import notice, track
from forecast_assets.utils.proxies import is_loopback
from forecast_assets.utils.services import TemporaryError

_FAILURES_IN_A_ROW = 3
_CHARACTERS_PER_WRITE, _SECONDS_PER_WRITE = 64 * limits.MB, 20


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
        days = files_by_day(home, options, folder, connections, done)
        allowance = Allowance(home.store, options, days, int(max_gb * GB))
        done.plan = allowance.in_words()
        if options.dry_run:
            return done
        notice("\n".join(done.plan))
        _Import(home, options, allowance, done).run()
    done.cases, done.cases_searched, done.cases_with_news = coverage(home)
    return done


class _Import:
    def __init__(self, home: Home, options: DocumentOptions, allowance: Allowance, done: ImportedNews) -> None:
        self.home, self.options, self.allowance, self.done = home, options, allowance, done
        self.days = allowance.days
        self.reached = set(filter(allowance.was_reached, self.days))
        self.transaction = Transaction(home.store, "news", f"{min(self.days)} to {max(self.days)}")
        self.unstored, self.reads, self.stored_at = DocumentPart(options), list[Row](), time.monotonic()
        self.failures_in_a_row = 0
        # By source, what the last file needed. Opening each file to find out would use up a small share.
        self.needed = dict.fromkeys((FORECAST_NEWS, CC_NEWS), 0)

    def run(self) -> None:
        carried = 0
        try:
            with track("Days of news", len(self.days)) as advance:
                for day in self.days:
                    if self.allowance.takes_whole(day):
                        self.read_day(day, self.allowance.share)
                    else:
                        # What one day cannot use, since a page is read whole or not at all, goes to the next.
                        carried = self.read_day(day, carried + self.allowance.credits[day])
                    if time.monotonic() - self.stored_at > _SECONDS_PER_WRITE:
                        self.store()
                    advance(note=decimal(self.done.bytes_read))
        finally:
            self.store()
        self.note_days_not_reached()

    def read_day(self, day: date, credit: int) -> int:
        """Returns the credit that is left. A day that fails keeps its share, for the run that finds it mended."""
        documents = self.done.documents + len(self.unstored.rows)
        for file in self.days[day]:
            before, size = self.allowance.earlier[file.name], self.allowance.sizes[file.name]
            credit = min(credit, self.allowance.total - self.done.bytes_read)
            if before.is_whole:
                continue
            self.needed[file.source] = before.needed or self.needed[file.source]
            if credit < min(self.needed[file.source], size):
                break
            if self.failures_in_a_row >= _FAILURES_IN_A_ROW:
                self.done.failed_days[str(day)] = "not tried, since the server kept failing"
                break
            today = self.home.now().date()
            visit = FileVisit(file, credit, before.taken, self.options, today, size, before.length)
            finished = self.read_file(visit)
            credit -= visit.spent
            if not finished and str(day) not in self.done.failed_days:
                break
        self.done.days += self.done.documents + len(self.unstored.rows) > documents
        return 0 if str(day) in self.done.failed_days else max(0, credit)

    def read_file(self, visit: FileVisit) -> bool:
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
        passed = [day for day in self.days if day not in self.reached and str(day) not in self.done.failed_days]
        if not passed:
            return
        # With room for days that need more than the last one did.
        enough = 1.25 * max(self.needed.values()) * len(self.days)
        remedy = f"About --max-gb {enough / GB:.2g}" if enough > self.allowance.total else "A larger --max-gb"
        remedy += " would reach every day."
        if not (self.reached or self.done.failed_days):
            raise ForecastError(f"--max-gb {self.allowance.total / GB:g} is too little to read any article. {remedy}")
        longest = max(map(len, runs_of(passed)))
        self.done.notes.append(
            f"The allowance did not reach {counted(len(passed), 'day')}, up to {longest:,} in a row. {remedy}"
        )
