"""Documents from a table. A large or gzipped file is cut into pieces, each read as a small file would be."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecast_assets.errors import ForecastError
from forecast_assets.imports import dates, limits
from forecast_assets.imports.columns import Layout, Matcher
from forecast_assets.imports.documents.parts import DocumentOptions, DocumentPart, is_impossible
from forecast_assets.imports.readers import read_grid
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.schema import BOOL, TIME

PIECE_BYTES = 32 * limits.MB
# `date` and `timestamp` prove nothing, so they are not read as a capture time.
_LAYOUT = Layout(
    "documents",
    required={
        "text": "content body maintext article article_text plain_text",
        "captured_at": "captured captured_on capture_date capture_time fetched_at fetch_time retrieved_at crawled_at "
        "crawl_date crawl_time scraped_at downloaded_at date_download warc_date",
    },
    optional={
        "url": "link uri requested_url",
        "title": "headline",
        "published_at": "published published_on published_date publish_date publication_date date_publish pub_date "
        "date timestamp",
        "language": "lang",
    },
)
# Those of forecast-news that an import needs. There `date` is the day of the crawl.
NEWS_COLUMNS = ("title", "url", "date", "content")
_NEWS_SHAPE = {"content", "date", "date_publish", "date_modify"}
_NEWS_PATH = re.compile(r"(?:.*/)?(\d{4}/\d\d/\d\d)/articles[\w-]*\.parquet", re.ASCII)
_PUBLICATION = re.compile(r"publi|pub.?(date|time)|posted|written", re.IGNORECASE)
_UNPROVEN = (
    "Pages are edited after they are published, so a publication date can admit text that was written after a "
    "forecast's date. Name a column that says when each text was fetched with --map captured_at=COLUMN, or give "
    "--accept-published-dates, and every result that rests on these documents is marked."
)


class _Matcher(Matcher):
    def match(self, headers: Sequence[str]) -> dict[str, int]:
        """In a table of forecast-news, and in no other, `date` is a time of capture. It has no second one."""
        names = {re.sub(r"\W+", "_", header.strip().lower()) for header in headers}
        if names >= _NEWS_SHAPE and names.isdisjoint(["captured_at", *_LAYOUT.required["captured_at"].split()]):
            self.chosen = {"captured_at": "date"} | self.chosen
        if names >= _NEWS_SHAPE:
            self.chosen = {"published_at": "date_publish"} | self.chosen
        return super().match(headers)


def news_day_of(path: str) -> date | None:
    """The day of a file of articles of forecast-news, from its folders. None for any other path."""
    try:
        return date.fromisoformat(found[1].replace("/", "-")) if (found := _NEWS_PATH.fullmatch(path)) else None
    except ValueError:
        return None


def table_parts(path: Path, options: DocumentOptions, start: int, now: datetime) -> Iterator[DocumentPart]:
    """A part's position is the number of pieces read. The first `start` pieces are passed over."""
    folder_day = news_day_of(path.absolute().as_posix())
    matcher = _Matcher(_LAYOUT, options.columns, not_required=("captured_at",), query=options.query)
    with tempfile.TemporaryDirectory(prefix="forecast-") as folder:
        for place, (piece, rows_before, fraction) in enumerate(_pieces(path, Path(folder)), 1):
            if place > start:
                try:
                    grid = read_grid(piece, matcher, options)
                except ForecastError as error:
                    counting = f"counting from row {rows_before + 1:,}, " if rows_before else ""
                    raise ForecastError(f"{counting}{error}") from None
                sheet = Sheet.matched(replace(grid, numbers=pc.add(grid.numbers, rows_before)), matcher, options)
                yield _filled(DocumentPart(options, place, fraction), sheet, now, folder_day)


def _filled(part: DocumentPart, sheet: Sheet, now: datetime, folder_day: date | None) -> DocumentPart:
    # A day with no time means that day's end, which is the cautious reading.
    captured, published = sheet.instants("captured_at", time.max)[0], _published(sheet)
    if folder_day and sheet.headers.get("captured_at") == "date":
        # Where the folder and the column disagree on the day of the crawl, the later one is safe.
        captured = pc.max_element_wise(captured, pa.scalar(datetime.combine(folder_day, time.max), captured.type))
    mapped_from_publication = bool(_PUBLICATION.search(sheet.headers.get("captured_at", "")))
    proven = captured.is_valid()
    if part.options.accept_published_dates:
        pairs = zip(captured.to_pylist(), published.to_pylist(), strict=True)
        impossible = pa.array([bool(at and claimed) and is_impossible(at, claimed) for at, claimed in pairs], BOOL)
        proven = pc.and_(pc.and_not(captured.is_valid(), impossible), not mapped_from_publication)
        captured = pc.coalesce(pc.if_else(impossible, None, captured), sheet.instants("published_at", time.max)[0])
    elif mapped_from_publication or ("captured_at" not in sheet and "published_at" in sheet):
        raise ForecastError(f"it has publication dates, but no time of capture. {_UNPROVEN}")
    column = next((name for name in ("captured_at", "published_at") if name in sheet), None)
    if column is None:
        raise ForecastError(
            "it has no column for captured_at. If one says when each text was fetched, and not when it was written, "
            "name it with --map captured_at=COLUMN."
        )
    texts = sheet.text("text")
    advice = f". {_UNPROVEN[:-1]}" if "published_at" in sheet and not part.options.accept_published_dates else ""
    sheet.refuse(column, pc.and_(captured.is_null(), texts.is_valid()), f"leaves the document without a time{advice}")
    sheet.refuse(column, pc.greater(captured, now + timedelta(days=1)).fill_null(False), "lies in the future")
    columns = {name: sheet.text(name) for name in ("text", "url", "title", "language")}
    for row in pa.table(columns | {"captured_at": captured, "published_at": published, "proven": proven}).to_pylist():
        if not row["text"] or (part.takes_date(row["captured_at"]) and part.takes_site(row["url"])):
            part.add(row | {"origin": "table"})
    part.notes = sheet.notes
    return part


def _published(sheet: Sheet) -> pa.Array:
    """Scraped dates are often unreadable. That refuses nothing, and the others still check their times of capture."""
    unreadable, texts = [], sheet.text("published_at").drop_null().unique().to_pylist()
    order = sheet.options.dates or dates.order_shown(texts) or sheet.date_order

    def read(text: str) -> date | None:
        try:
            return dates.instant(text, order)
        except ValueError as error:
            unreadable.append(f"{text[:60]!r} {error}")
            return None

    published = sheet.parsed("published_at", read, TIME)
    if unreadable:
        sheet.notes.append(f"Left out the publication dates that cannot be read: {unreadable[0]}.")
    return published


def _pieces(path: Path, folder: Path) -> Iterator[tuple[Path, int, float]]:
    """Files that together hold the table, each with the number of rows before it and the fraction read after it."""
    with path.open("rb") as file:
        start = file.read(4096)
    try:
        if start.startswith(b"\x1f\x8b"):
            yield from _text_pieces(path, folder / (path.stem if path.suffix == ".gz" else "piece"), packed=True)
        elif start.startswith(b"PAR1"):
            yield from _parquet_pieces(path, folder / "piece")
        # A workbook, a JSON array and UTF-16 cannot be cut at the end of a line.
        elif path.stat().st_size <= PIECE_BYTES or not _is_by_lines(start):
            yield path, 0, 1
        else:
            yield from _text_pieces(path, folder / path.name, packed=False)
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        raise ForecastError(f"it is damaged or cut off: {str(error).splitlines()[0]}.") from None


def _is_by_lines(start: bytes) -> bool:
    return b"\0" not in start and not re.match(rb"PK\x03\x04|(\xef\xbb\xbf)?\s*(\[|\{\s*\n)", start)


def _text_pieces(path: Path, piece: Path, packed: bool) -> Iterator[tuple[Path, int, float]]:
    with path.open("rb") as raw, gzip.GzipFile(fileobj=raw) if packed else raw as file:
        first = file.readline(limits.JSON_BYTES)
        is_json = first.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
        header, cuttable = b"" if is_json else first, _is_by_lines(first)
        lines, size, rows, rows_before, in_quotes = [first], len(first), int(is_json), 0, False
        while line := file.readline(limits.JSON_BYTES):
            if size >= PIECE_BYTES and cuttable and not in_quotes:
                piece.write_bytes(b"".join(lines))
                yield piece, rows_before, raw.tell() / path.stat().st_size
                lines, size, rows_before = [header], 0, rows
            lines.append(line)
            size += len(line)
            limits.require_size(size, limits.JSON_BYTES, "a part that cannot be cut", "Save it as JSON Lines.")
            in_quotes ^= not is_json and line.count(b'"') % 2 == 1
            rows += not in_quotes
        piece.write_bytes(b"".join(lines))
        yield piece, rows_before, 1


def _parquet_pieces(path: Path, piece: Path) -> Iterator[tuple[Path, int, float]]:
    with pq.ParquetFile(path, buffer_size=limits.MB) as file:
        total, chunks, size, rows, rows_before = file.metadata.num_rows, [], 0, 0, 0
        for chunk in file.iter_batches(batch_size=256):
            chunks.append(chunk)
            size, rows = size + chunk.nbytes, rows + chunk.num_rows
            if size >= PIECE_BYTES or rows == total:
                pq.write_table(pa.Table.from_batches(chunks), piece, compression="none")
                yield piece, rows_before, rows / total
                chunks, size, rows_before = [], 0, rows
    if not total:
        yield path, 0, 1
