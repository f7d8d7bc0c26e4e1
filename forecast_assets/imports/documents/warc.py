"""Documents from a WARC file: the main text of each page, dated by when it was fetched."""

import asyncio
import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from forecast_assets.context.web.errors import PageDropped
from forecast_assets.context.web.extraction import Extractor
from forecast_assets.imports import limits
from forecast_assets.imports.documents.parts import OTHER_LANGUAGE, DocumentOptions, DocumentPart
from forecast_assets.imports.documents.warc_records import ArchivedPage, records
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.clock import zoneless

PART_BYTES = 128 * limits.MB
_DECLARED_LANGUAGE = re.compile(rb"<html[^>]{0,500}?\slang=[\"']?([a-z]{2})\b", re.IGNORECASE)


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
            if isinstance(found, str):
                part.skipped[found] += 1
            elif found and part.takes_date(found.captured_at) and _may_be_in_language(found, part):
                pages.append(found)
                size += len(found.download.body)
            if size >= PART_BYTES and offset > previous:
                part.position, part.fraction_read = offset, offset / len(content)
                yield run_to_end(_extracted(part, pages, processes))
                part, pages, size = DocumentPart(options), [], 0
            previous = offset
        part.position, part.fraction_read = len(content), 1
        yield run_to_end(_extracted(part, pages, processes))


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
