"""Reads chosen pages of a Parquet file, and fetches no other part of it.

A day of forecast-news is one row group, in order of site, so its first rows are no sample of it. Arrow cannot skip a
page. So the pages' headers are read here, and Arrow is given a column that holds just one page.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# The first offset or row, and the one after the last.
Span = tuple[int, int]

_USUAL_FOOTER_BYTES = 4096
# A page's header may hold its least and greatest text, of up to 4,096 bytes each.
_LONGEST_HEADER_BYTES = 8400
# From parquet.thrift: the fields of PageHeader, the field of each kind of data page that has its encoding, and the
# encodings that refer to the dictionary.
_SIZE, _DICTIONARY_HEADER = 3, 7
_ENCODING_FIELD = {5: 2, 8: 4}
_BY_DICTIONARY = (2, 8)


@dataclass(frozen=True)
class Page:
    """`rows` count from the start of the group. `parts` are its bytes, after those of the dictionary if it uses it."""

    rows: Span
    parts: tuple[Span, ...]


def gaps(span: Span, covered: Iterable[Span]) -> list[Span]:
    """The parts of the span that none of the others covers."""
    (start, stop), found = span, []
    for first, last in sorted(covered):
        if start < min(first, stop) and first < last:
            found.append((start, min(first, stop)))
        start = max(start, last) if first < last else start
    return [*found, (start, stop)] if start < stop else found


class PartialParquet:
    """`fetch` is asked for no byte twice. Damage raises ValueError or OSError."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch = size, fetch
        # Zeros take no memory until they are written to.
        self._bytes, self._loaded = np.zeros(size, np.uint8), list[Span]()

    def missing(self, spans: Iterable[Span]) -> list[Span]:
        """What `load` would fetch. Neighbours are joined, to spare requests."""
        unwanted = gaps((0, self._size), spans)
        return gaps((0, self._size), [*unwanted, *self._loaded])

    def load(self, spans: Iterable[Span]) -> None:
        for start, stop in self.missing(spans):
            self._bytes[start:stop] = np.frombuffer(self._fetch(start, stop), np.uint8)
            self._loaded.append((start, stop))

    @cached_property
    def metadata(self) -> pq.FileMetaData:
        self.load([(self._size - _USUAL_FOOTER_BYTES, self._size)])
        if self._bytes[-4:].tobytes() != b"PAR1":
            pointer = self._bytes[:23].tobytes() == b"version https://git-lfs"
            raise ValueError("it is only a pointer: run `git lfs pull`" if pointer else "it is cut off, or not Parquet")
        self.load([(self._size - 8 - int.from_bytes(self._bytes[-8:-4].tobytes(), "little"), self._size)])
        return pq.read_metadata(pa.BufferReader(self._bytes))

    @property
    def columns(self) -> list[str]:
        return [self.metadata.schema.column(place).path for place in range(self.metadata.num_columns)]

    def span_of(self, group: int, column: str) -> Span:
        chunk = self.metadata.row_group(group).column(self.columns.index(column))
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        return start, start + chunk.total_compressed_size

    def read_columns(self, group: int, columns: Sequence[str]) -> pa.Table:
        self.load([self.span_of(group, column) for column in columns])
        return self._over(self._bytes).read_row_group(group, columns, use_threads=False)

    def pages(self, group: int, column: str) -> list[Page]:
        """Of a column that is not nested. Each header says where the next one is, so each may take a request."""
        offset, end = self.span_of(group, column)
        ahead = max(128, min(_LONGEST_HEADER_BYTES, (end - offset) // 500))
        pages, dictionary, row = [], (offset, offset), 0
        while offset < end:
            reader = _Thrift(lambda at: self._byte(at, ahead), offset)
            try:
                header = reader.struct()
                stop = reader.offset + max(0, header[_SIZE])
                if _DICTIONARY_HEADER in header:
                    dictionary = (offset, stop)
                for field in _ENCODING_FIELD.keys() & header.keys():
                    rows, uses = header[field][1], header[field][_ENCODING_FIELD[field]] in _BY_DICTIONARY
                    pages.append(Page((row, row + rows), (dictionary, (offset, stop)) if uses else ((offset, stop),)))
                    row += rows
            except (LookupError, TypeError, RecursionError):
                raise ValueError("the header of a page is damaged") from None
            offset = stop
        if offset != end or row != self.metadata.row_group(group).num_rows:
            raise ValueError("its pages do not add up")
        return [page for page in pages if page.rows[0] < page.rows[1]]

    def read_page(self, group: int, column: str, page: Page) -> pa.Array:
        self.load(page.parts)
        alone, (start, _) = np.zeros(self._size, np.uint8), self.span_of(group, column)
        packed = np.concatenate([self._bytes[first:last] for first, last in page.parts])
        alone[start : start + len(packed)] = packed
        rows = page.rows[1] - page.rows[0]
        batch = next(self._over(alone).iter_batches(rows, [group], [column], use_threads=False), None)
        if batch is None or batch.num_rows != rows:
            raise ValueError("a page has fewer rows than it says")
        return batch[0]

    def _over(self, content: np.ndarray) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(content), metadata=self.metadata, page_checksum_verification=True)

    def _byte(self, offset: int, ahead: int) -> int:
        if not any(start <= offset < stop for start, stop in reversed(self._loaded)):
            self.load([(offset, offset + ahead)])
        return int(self._bytes[offset])


class _Thrift:
    """As much of Thrift's compact protocol as a page's header uses. Texts are passed over, and never fetched."""

    def __init__(self, byte_at: Callable[[int], int], offset: int) -> None:
        self._byte_at, self.offset = byte_at, offset

    def struct(self) -> dict[int, Any]:
        """Its whole numbers and inner structs, by field."""
        fields: dict[int, Any] = {}
        field = 0
        while head := self._next():
            step, kind = divmod(head, 16)
            field = field + step if step else self._signed()
            if kind in (4, 5, 6):
                fields[field] = self._signed()
            elif kind == 12:
                fields[field] = self.struct()
            elif kind == 8:
                length = self._unsigned()
                self.offset += length
            elif kind not in (1, 2):
                raise LookupError(kind)
        return fields

    def _next(self) -> int:
        self.offset += 1
        return self._byte_at(self.offset - 1)

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._next()) & 127) << shift
            if byte < 128:
                return value
        raise LookupError(value)

    def _signed(self) -> int:
        value = self._unsigned()
        return (value >> 1) ^ -(value & 1)
