"""Reads chosen rows of a Parquet file, and fetches only the pages that hold them.

A day of forecast-news is one row group, and a site's articles lie together, so its first rows are no sample of it.
Arrow reads a group from its start. DuckDB skips the pages before a row, so it is the one that reads parts of a column.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem

# The first offset or row, and the one after the last.
Span = tuple[int, int]

# A page's header may hold its least and greatest text, of up to 4,096 bytes each. DuckDB reads it in many small steps.
_LONGEST_HEADER_BYTES = 8400
_USUAL_FOOTER_BYTES = 4096


def gaps(span: Span, covered: Iterable[Span]) -> list[Span]:
    """The parts of the span that none of the others covers."""
    (start, stop), found = span, []
    for first, last in sorted(covered):
        if start < min(first, stop) and first < last:
            found.append((start, min(first, stop)))
        start = max(start, last) if first < last else start
    return [*found, (start, stop)] if start < stop else found


class PartialParquet(ExitStack):
    """`fetch` is asked for no byte twice, and what it raises is passed on. Damage raises ValueError or OSError."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__()
        self.size, self._fetch = size, fetch
        # Zeros take no memory until they are written to.
        self._bytes, self._loaded = np.zeros(size, np.uint8), list[Span]()
        self._failure: BaseException | None = None

    def load(self, spans: Iterable[Span]) -> None:
        for start, stop in self._missing(spans):
            self._bytes[start:stop] = np.frombuffer(self._fetch(start, stop), np.uint8)
            self._loaded.append((start, stop))

    @cached_property
    def metadata(self) -> pq.FileMetaData:
        self.load([(self.size - _USUAL_FOOTER_BYTES, self.size)])
        if self._bytes[-4:].tobytes() != b"PAR1":
            pointer = self._bytes[:23].tobytes() == b"version https://git-lfs"
            raise ValueError("it is only a pointer: run `git lfs pull`" if pointer else "it is cut off, or not Parquet")
        self.load([(self.size - 8 - int.from_bytes(self._bytes[-8:-4].tobytes(), "little"), self.size)])
        return pq.read_metadata(pa.BufferReader(self._bytes))

    @property
    def columns(self) -> list[str]:
        return [self.metadata.schema.column(place).path for place in range(self.metadata.num_columns)]

    def cost_of_columns(self, group: int, columns: Sequence[str]) -> int:
        return self._cost(self._span_of(group, column) for column in columns)

    def read_columns(self, group: int, columns: Sequence[str]) -> pa.Table:
        self.load([self._span_of(group, column) for column in columns])
        file = pq.ParquetFile(pa.BufferReader(self._bytes), metadata=self.metadata, page_checksum_verification=True)
        return file.read_row_group(group, columns, use_threads=False)

    def cost_of_rows(self, group: int, column: str, rows: int) -> int:
        """An estimate: the column's dictionary, which any row needs, and rows of the mean size."""
        (start, stop), chunk = self._span_of(group, column), self._chunk(group, column)
        usual = (stop - start) * rows // chunk.num_values
        return min(self._cost([(start, chunk.data_page_offset)]) + usual, self._cost([(start, stop)]))

    def read_rows(self, column: str, rows: Span) -> list[str | None]:
        """The texts of those rows, which count from the start of the file."""
        sql = f"""
            SELECT "{column}"::VARCHAR FROM read_parquet('part://file', file_row_number = true)
            WHERE file_row_number >= {rows[0]} AND file_row_number < {rows[1]} ORDER BY file_row_number
        """
        try:
            texts = [text for (text,) in self._duckdb.execute(sql).fetchall()]
        except duckdb.Error as error:
            raise self._failure or ValueError(str(error).partition("\n")[0]) from None
        if len(texts) != rows[1] - rows[0]:
            raise ValueError("it has fewer rows than it says")
        return texts

    def read_bytes(self, start: int, stop: int) -> bytes:
        """For DuckDB, which turns whatever is raised here into an error of its own."""
        try:
            if self._missing([(start, stop)]):
                self.load([(start, max(stop, start + min(_LONGEST_HEADER_BYTES, self.size // 500)))])
        except BaseException as failure:
            self._failure = failure
            raise
        return self._bytes[start:stop].tobytes()

    @cached_property
    def _duckdb(self) -> duckdb.DuckDBPyConnection:
        connection = self.enter_context(duckdb.connect(config={"threads": 1, "enable_external_file_cache": False}))
        # Otherwise it fetches a whole row group ahead of reading it.
        connection.execute("SET disable_parquet_prefetching = true")
        connection.register_filesystem(_OneFile(self))
        return connection

    def _chunk(self, group: int, column: str) -> pq.ColumnChunkMetaData:
        return self.metadata.row_group(group).column(self.columns.index(column))

    def _span_of(self, group: int, column: str) -> Span:
        chunk = self._chunk(group, column)
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        return start, start + chunk.total_compressed_size

    def _missing(self, spans: Iterable[Span]) -> list[Span]:
        """Neighbours are joined, to spare requests."""
        return gaps((0, self.size), [*gaps((0, self.size), spans), *self._loaded])

    def _cost(self, spans: Iterable[Span]) -> int:
        return sum(stop - start for start, stop in self._missing(spans))


class _OneFile(AbstractFileSystem):
    protocol, cachable = "part", False

    def __init__(self, table: PartialParquet) -> None:
        super().__init__()
        self._table = table

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._table.size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> "_Reader":
        return _Reader(self._table)


class _Reader(io.BytesIO):
    """Holds nothing itself, and only keeps the position."""

    def __init__(self, table: PartialParquet) -> None:
        self._table = table

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        stop = self._table.size if size is None or size < 0 else min(start + size, self._table.size)
        self.seek(stop)
        return self._table.read_bytes(start, stop)
