"""Reads as much of one file of news as an allowance of bytes pays for, and none of what was taken from it before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import accumulate, pairwise

import pyarrow as pa

from forecast_assets.imports import limits
from forecast_assets.imports.documents.parts import IMPOSSIBLE_CAPTURE, DocumentOptions, DocumentPart, is_impossible
from forecast_assets.imports.documents.tables import NEWS_COLUMNS
from forecast_assets.imports.documents.warc import part_of_range
from forecast_assets.imports.news.partial_parquet import PartialParquet, Span, gaps
from forecast_assets.imports.news.sources import CC_NEWS, NewsFile
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.phrases import listed

_DATES = ("date", "date_publish", "date_modify")
# DuckDB skips rows in steps of this many.
STRETCH = 2048
# A range of a WARC file ends within a record, which is lost. So it should hold several.
_SHORTEST_RANGE, _LONGEST_RANGE = limits.MB // 4, 32 * limits.MB


class OutOfAllowance(Exception):
    """`needed` bytes would pay for the next step, with what a later visit has to fetch again to get there."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


@dataclass
class FileVisit:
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


def read_articles(visit: FileVisit, processes: int | None) -> Iterator[tuple[Span, DocumentPart]]:
    """Each span that was read, with its articles. Raises OutOfAllowance if more is left, and ValueError for damage."""
    try:
        yield from _warc_articles(visit, processes) if visit.file.source == CC_NEWS else _table_articles(visit)
    except (OSError, OverflowError, pa.ArrowException) as error:
        raise ValueError(getattr(error, "strerror", None) or str(error)) from None


def _table_articles(visit: FileVisit) -> Iterator[tuple[Span, DocumentPart]]:
    with PartialParquet(visit.size, visit.fetch) as table:
        if visit.size <= visit.allowance and not visit.options.sites and all(a == b for a, b in visit.taken):
            table.load([(0, visit.size)])
        if missing := [name for name in NEWS_COLUMNS if name not in table.columns]:
            raise ValueError(f"it has no column {listed(missing)}")
        sizes = [table.metadata.row_group(group).num_rows for group in range(table.metadata.num_row_groups)]
        visit.length, groups = sum(sizes), list(enumerate(pairwise([0, *accumulate(sizes)])))
        for group, rows in sorted(groups, key=lambda pair: digest(visit.file.name, pair[0])):
            if gaps(rows, visit.taken):
                yield from _group_articles(visit, table, group, rows)


def _group_articles(
    visit: FileVisit, table: PartialParquet, group: int, rows: Span
) -> Iterator[tuple[Span, DocumentPart]]:
    """The short columns are read whole, and the texts by stretches, in the order of a hash."""
    first, short = rows[0], [name for name in ("title", "url", *_DATES) if name in table.columns]
    stretches = [left for span in pairwise([*range(*rows, STRETCH), rows[1]]) for left in gaps(span, visit.taken)]
    # The first texts are in the column's dictionary, which is fetched in any case.
    stretches.sort(key=lambda span: (span[0] > first, digest(visit.file.name, span)))
    # Titles and addresses are of no use without some texts.
    visit.require(table.cost_of_columns(group, short) + table.cost_of_rows(group, "content", STRETCH))
    about = table.read_columns(group, short)
    about = pa.table({name: about[name].cast(pa.date32() if name in _DATES else pa.string()) for name in short})
    is_fetched = not table.cost_of_columns(group, ["content"])
    every_text = table.read_columns(group, ["content"])[0].cast(pa.string()) if is_fetched else None
    for start, stop in stretches:
        part, articles = DocumentPart(visit.options), about[start - first : stop - first].to_pylist()
        if wanted := [row for row, article in enumerate(articles, start) if part.takes_site(article["url"])]:
            span = wanted[0], wanted[-1] + 1
            if every_text is None:
                texts = _paid_texts(visit, table, group, span)
            else:
                texts = every_text[span[0] - first : span[1] - first].to_pylist()
            for row in wanted:
                _add_article(visit, part, articles[row - start], texts[row - span[0]])
        yield (start, stop), part


def _paid_texts(visit: FileVisit, table: PartialParquet, group: int, rows: Span) -> list[str | None]:
    """The estimate spares looking for a page that cannot be paid for. It is `fetch` that keeps to the allowance."""
    visit.require(table.cost_of_rows(group, "content", STRETCH))
    before = visit.spent + table.cost_of_rows(group, "content", 0)
    texts = table.read_rows("content", rows)
    visit.on_articles += max(0, visit.spent - before)
    return texts


def _add_article(visit: FileVisit, part: DocumentPart, article: dict[str, date | None], text: str | None) -> None:
    captured_at = visit.crawled(article["date"])
    published, modified = (datetime.combine(day, time.min) if day else None for day in map(article.get, _DATES[1:]))
    if captured_at.date() > visit.today:
        part.skipped["dated in the future"] += 1
    elif is_impossible(captured_at, modified):
        part.skipped[IMPOSSIBLE_CAPTURE] += 1
    else:
        times = {"captured_at": captured_at, "published_at": published}
        about = {"title": article["title"], "url": article["url"], "origin": visit.file.source}
        part.add(about | times | {"text": (text or "").strip()})


def _warc_articles(visit: FileVisit, processes: int | None) -> Iterator[tuple[Span, DocumentPart]]:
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
