"""Reads as much of one file of news as an allowance of bytes pays for, and none of what was taken from it before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import accumulate

import pyarrow as pa

from forecast_assets.imports import limits
from forecast_assets.imports.documents.parts import IMPOSSIBLE_CAPTURE, DocumentOptions, DocumentPart, is_impossible
from forecast_assets.imports.documents.tables import NEWS_COLUMNS
from forecast_assets.imports.documents.warc import part_of_range
from forecast_assets.imports.news.parquet_pages import Page, PartialParquet, Span, gaps
from forecast_assets.imports.news.sources import CC_NEWS, NewsFile
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import listed

_DATES = ("date", "date_publish", "date_modify")
# A range of a WARC file ends within a record, which is lost. So it should hold several.
_SHORTEST_RANGE, _LONGEST_RANGE = limits.MB // 4, 32 * limits.MB


class OutOfAllowance(Exception):
    """`needed` bytes would pay for the next step, with what a later visit has to fetch again to get there."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


@dataclass
class Visit:
    """One reading of a file. Its `length`, and the spans `taken` before, are in rows for Parquet and bytes for WARC."""

    file: NewsFile
    allowance: int
    taken: Sequence[Span]
    options: DocumentOptions
    today: date
    size: int
    length: int | None = None
    spent: int = 0
    # The part of `spent` that bought articles, and so is not fetched again.
    on_articles: int = 0

    def require(self, size: int) -> None:
        if self.spent + size > self.allowance:
            raise OutOfAllowance(self.spent - self.on_articles + size)

    def fetch(self, start: int, stop: int) -> bytes:
        self.require(stop - start)
        content, self.size = self.file.read(start, stop)
        self.spent += len(content)
        if self.file.size not in (None, self.size) or len(content) != min(stop, self.size) - start:
            raise ValueError("its size is not the one that was listed")
        return content

    def crawled(self, stated: date | None) -> datetime:
        """The end of the day of the crawl. Where the file and the article disagree on it, the later one is safe."""
        return datetime.combine(max(self.file.day, stated or date.min), time.max)


def read_articles(visit: Visit, processes: int | None) -> Iterator[tuple[Span, DocumentPart]]:
    """Each span that was read, with its articles. Raises OutOfAllowance if more is left, and ValueError for damage."""
    try:
        yield from _warc_articles(visit, processes) if visit.file.source == CC_NEWS else _table_articles(visit)
    except (OSError, OverflowError, pa.ArrowException) as error:
        raise ValueError(getattr(error, "strerror", None) or str(error)) from None


def _table_articles(visit: Visit) -> Iterator[tuple[Span, DocumentPart]]:
    table = PartialParquet(visit.size, visit.fetch)
    if visit.size <= visit.allowance and not visit.options.sites and all(a == b for a, b in visit.taken):
        table.load([(0, visit.size)])
    if missing := [name for name in NEWS_COLUMNS if name not in table.columns]:
        raise ValueError(f"it has no column {listed(missing)}")
    sizes = [table.metadata.row_group(group).num_rows for group in range(table.metadata.num_row_groups)]
    firsts, visit.length = [0, *accumulate(sizes)], sum(sizes)
    for group in sorted(range(len(sizes)), key=lambda group: digest(visit.file.name, group)):
        if gaps((firsts[group], firsts[group + 1]), visit.taken):
            yield from _group_articles(visit, table, group, firsts[group])


def _group_articles(visit: Visit, table: PartialParquet, group: int, first: int) -> Iterator[tuple[Span, DocumentPart]]:
    """The short columns are read whole, and the texts by pages, in the order of a hash."""

    def cost(spans: Sequence[Span]) -> int:
        return sum(stop - start for start, stop in table.missing(spans))

    def span_of(page: Page) -> Span:
        return first + page.rows[0], first + page.rows[1]

    short = [name for name in ("title", "url", *_DATES) if name in table.columns]
    pages = [page for page in table.pages(group, "content") if gaps(span_of(page), visit.taken)]
    pages.sort(key=lambda page: digest(visit.file.name, group, page.rows))
    # Titles and addresses are of no use without a page of texts.
    visit.require(cost([*(table.span_of(group, name) for name in short), *pages[0].parts]))
    about = table.read_columns(group, short)
    about = pa.table({name: about[name].cast(pa.date32() if name in _DATES else pa.string()) for name in short})
    for page in pages:
        part = DocumentPart(visit.options)
        articles = about[page.rows[0] : page.rows[1]].to_pylist()
        if wanted := [place for place, article in enumerate(articles) if part.takes_site(article["url"])]:
            visit.require(cost(page.parts))
            visit.on_articles += cost(page.parts[-1:])
            texts = table.read_page(group, "content", page).cast(pa.string()).to_pylist()
            for place in wanted:
                _add_article(visit, part, articles[place], texts[place])
        yield span_of(page), part


def _add_article(visit: Visit, part: DocumentPart, article: dict[str, date | None], text: str | None) -> None:
    captured_at = visit.crawled(article["date"])
    published, modified = (day and datetime.combine(day, time.min) for day in map(article.get, _DATES[1:]))
    if captured_at.date() > visit.today:
        part.skipped["dated in the future"] += 1
    elif is_impossible(captured_at, modified):
        part.skipped[IMPOSSIBLE_CAPTURE] += 1
    else:
        times = {"captured_at": captured_at, "published_at": published}
        about = {"title": article["title"], "url": article["url"], "origin": visit.file.source}
        part.add(about | times | {"text": (text or "").strip()})


def _warc_articles(visit: Visit, processes: int | None) -> Iterator[tuple[Span, DocumentPart]]:
    """From the start of the file. The crawler goes from site to site, so any stretch of it is a mixture."""
    taken, least = list(visit.taken), _SHORTEST_RANGE
    # A file that was begun on the last day runs into the next, and is not read again when that day is asked for.
    any_day = visit.options.model_copy(update={"since": None, "until": None})
    while left := gaps((0, visit.length or 2**62), taken):
        start, end = left[0]
        visit.on_articles = visit.spent
        visit.require(min(least, (visit.size if visit.size > start else end) - start, end - start))
        content = visit.fetch(start, min(end, start + _LONGEST_RANGE, start + visit.allowance - visit.spent))
        visit.length = visit.size
        is_cut = start + len(content) < min(end, visit.size)
        part = part_of_range(content, is_cut, any_day, processes)
        if not part.position and len(content) < _LONGEST_RANGE:
            least = min(2 * len(content), _LONGEST_RANGE)
            continue
        if not part.position:
            raise ValueError("it is not a gzipped WARC file")
        for row in part.rows:
            row |= {"captured_at": visit.crawled(row["captured_at"].date()), "origin": CC_NEWS}
        taken.append((start, start + part.position))
        least = _SHORTEST_RANGE
        yield taken[-1], part
