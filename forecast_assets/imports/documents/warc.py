"""Documents from a WARC file: the main text of each page, dated by when it was fetched.

warcio stops at the first damaged record, so `records` finds the next and goes on.
"""

import asyncio
import io
import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from datetime import datetime
from email.message import Message
from pathlib import Path

from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.recordloader import ArcWarcRecord
from yarl import URL

from forecast_assets.context.web.fetcher import ARROW_CODECS, Download, PageDropped, decompress
from forecast_assets.context.web.reader import Extractor
from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.documents.parts import OTHER_LANGUAGE, DocumentOptions, DocumentPart
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.clock import zoneless

PART_BYTES = 128 * limits.MB
_DECLARED_LANGUAGE = re.compile(rb"<html[^>]{0,500}?\slang=[\"']?([a-z]{2})\b", re.IGNORECASE)
LARGEST_PAGE = 5 * limits.MB
DAMAGED, TOO_LARGE = "damaged", f"larger than {LARGEST_PAGE // limits.MB} MB"
_LARGEST_MEMBER = 64 * limits.MB
_GZIP, _WARC = b"\x1f\x8b\x08", b"WARC/1."
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "text/plain")


@dataclass(frozen=True)
class ArchivedPage:
    download: Download
    url: str
    captured_at: datetime


# A page; or why a record is skipped; or None for one that is no response, such as a request.
Found = ArchivedPage | str | None


def is_warc(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    with suppress(zlib.error):
        start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, 5)
    # By its name too, since the first record may be the damaged one.
    return start.startswith(b"WARC/") or (bool(start) and ".warc" in map(str.lower, path.suffixes))


def warc_parts(path: Path, options: DocumentOptions, start: int, processes: int | None) -> Iterator[DocumentPart]:
    """A part's position is an offset in the file, as `start` is."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        part, pages, size, previous = DocumentPart(options), [], 0, start
        for found, offset in records(content, start):
            if page := _wanted(found, part):
                pages.append(page)
                size += len(page.download.body)
            if size >= PART_BYTES and offset > previous:
                part.position, part.fraction_read = offset, offset / len(content)
                yield run_to_end(_extracted(part, pages, processes))
                part, pages, size = DocumentPart(options), [], 0
            previous = offset
        part.position, part.fraction_read = len(content), 1
        yield run_to_end(_extracted(part, pages, processes))


def part_of_range(content: bytes, is_cut: bool, options: DocumentOptions, processes: int | None) -> DocumentPart:
    """From a stretch of a gzipped file that begins with a record. Its position is the end of the last whole one."""
    part, pages, damaged = DocumentPart(options), [], 0
    for found, offset in _gzipped_records(content, 0):
        if is_cut and found == DAMAGED:
            # It is only cut off, unless a whole record follows.
            damaged += 1
            continue
        part.skipped[DAMAGED] += damaged
        part.position, damaged = offset, 0
        if page := _wanted(found, part):
            pages.append(page)
    part.position = part.position if is_cut else len(content)
    return run_to_end(_extracted(part, pages, processes))


def _wanted(found: Found, part: DocumentPart) -> ArchivedPage | None:
    """The page, if there is one and it passes the filters. Otherwise counts why not."""
    if isinstance(found, str):
        part.skipped[found] += 1
    elif found and part.takes_date(found.captured_at) and part.takes_site(found.url):
        return found if _may_be_in_language(found, part) else None
    return None


def _may_be_in_language(page: ArchivedPage, part: DocumentPart) -> bool:
    """Spares extracting a page that names another language. `en` proves nothing: many templates say it by default."""
    declared = _DECLARED_LANGUAGE.search(page.download.body[:4096]) if part.options.languages else None
    wanted = declared is None or declared[1].decode().lower() in (*part.options.languages, "en")
    part.skipped[OTHER_LANGUAGE] += not wanted
    return wanted


async def _extracted(part: DocumentPart, pages: list[ArchivedPage], processes: int | None) -> DocumentPart:
    async with Extractor(processes) as extractor:
        articles = await asyncio.gather(*(extractor.extract(page.download) for page in pages), return_exceptions=True)
    for page, article in zip(pages, articles, strict=True):
        if isinstance(article, PageDropped):
            part.skipped["unreadable"] += 1
        elif isinstance(article, BaseException):
            raise article
        else:
            row = {"text": article.text, "title": article.title, "url": page.url, "captured_at": page.captured_at}
            part.add(row | {"published_at": _claimed(article.date), "origin": "warc"})
    return part


def _claimed(day: str | None) -> datetime | None:
    with suppress(ValueError):
        return zoneless(datetime.fromisoformat(day or ""))
    return None


def records(content: mmap.mmap, start: int) -> Iterator[tuple[Found, int]]:
    """What each record from the offset on holds, and the offset at which reading can go on after it."""
    plain = content[:5] == b"WARC/" or (content[:3] != _GZIP and content.find(_WARC, 0, limits.MB) >= 0)
    return _plain_records(content, start) if plain else _gzipped_records(content, start)


def _gzipped_records(content: mmap.mmap | bytes, offset: int) -> Iterator[tuple[Found, int]]:
    in_damage = False
    while offset < len(content):
        try:
            member, end = _member(content, offset)
        except zlib.error:
            offset = _next(content, _GZIP, offset)
            # Compressed bytes can look like the start of a member, and that is no second record.
            if not in_damage:
                yield DAMAGED, offset
            in_damage = True
            continue
        found = [TOO_LARGE] if member is None else [one for one, _ in _plain_records(member, 0)]
        for place, one in enumerate(found, 1):
            yield one, end if place == len(found) else offset
        offset, in_damage = end, False


def _member(content: mmap.mmap | bytes, start: int) -> tuple[bytes | None, int]:
    """The bytes of the gzip member at the offset, unless they are too many, and where it ends."""
    unpacker, blocks, size, offset = zlib.decompressobj(zlib.MAX_WBITS | 16), [], 0, start
    while not unpacker.eof:
        if not (packed := content[offset : offset + 2**15]):
            raise zlib.error("cut off")
        block = unpacker.decompress(packed)
        offset, size = offset + len(packed), size + len(block)
        if size <= _LARGEST_MEMBER:
            blocks.append(block)
        elif not start:
            raise ForecastError("it was gzipped whole, and not record by record. Unpack it with gunzip.")
    return b"".join(blocks) if size <= _LARGEST_MEMBER else None, offset - len(unpacker.unused_data)


def _plain_records(content: mmap.mmap | bytes, offset: int) -> Iterator[tuple[Found, int]]:
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    while offset < len(content):
        stream.seek(offset)
        reader = ArchiveIterator(stream, check_digests=True)
        try:
            # warcio prints its own warnings, and raises whatever its parsers trip over.
            with redirect_stderr(io.StringIO()):
                if (record := next(reader, None)) is None:
                    return
                found = _page(record)
                reader.read_to_end()
            whole = not (record.raw_stream.limit or reader.err_count or record.digest_checker.passed is False)
        except Exception:
            whole = False
        offset = reader.offset if whole and reader.offset > offset else _next(content, _WARC, offset)
        yield found if whole else DAMAGED, offset


def _next(content: mmap.mmap | bytes, mark: bytes, after: int) -> int:
    found = content.find(mark, after + 1)
    return found if found >= 0 else len(content)


def _page(record: ArcWarcRecord) -> Found:
    if record.format != "warc" or not record.rec_type:
        return DAMAGED
    url, http = record.rec_headers.get_header("WARC-Target-URI") or "", record.http_headers
    # A `conversion` is the plain text of a page, as in Common Crawl's WET files.
    if record.rec_type not in ("response", "resource", "conversion") or not url.lower().startswith("http"):
        return None
    if http and http.get_statuscode() != "200":
        return "errors or redirects"
    declared = Message()
    declared["Content-Type"] = (http.get_header("Content-Type") if http else record.content_type) or "text/html"
    if declared.get_content_type() not in _PAGE_TYPES:
        return "not web pages"
    encoding = (http.get_header("Content-Encoding") or "").strip().lower() if http else ""
    if encoding == "compress" or "," in encoding:
        return "in an unsupported compression"
    body = _unpacked(record, encoding) if encoding in ARROW_CODECS else record.content_stream().read(LARGEST_PAGE + 1)
    if body is None:
        return DAMAGED
    if len(body) > LARGEST_PAGE:
        return TOO_LARGE
    captured_at = zoneless(datetime.fromisoformat(record.rec_headers.get_header("WARC-Date")))
    download = Download(URL(url), 200, body, True, declared.get_content_type(), declared.get_content_charset())
    return ArchivedPage(download, url, captured_at)


def _unpacked(record: ArcWarcRecord, encoding: str) -> bytes | None:
    """A body that warcio would hand back still compressed: its Brotli needs a package that Intel Macs lack."""
    chunked = (record.http_headers.get_header("Transfer-Encoding") or "").lower() == "chunked"
    sent = (ChunkedDataReader(record.raw_stream) if chunked else record.raw_stream).read(LARGEST_PAGE + 1)
    try:
        return decompress(sent, encoding, LARGEST_PAGE + 1)
    except PageDropped:
        # A browser hands its recorder the page unpacked, and some recorders keep the header all the same.
        return sent if len(sent) > LARGEST_PAGE or sent.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<") else None
