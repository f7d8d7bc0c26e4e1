"""The records folder, on any fsspec file system: one subfolder per table, and files that are never changed."""

import json
import os
import posixpath
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from forecast_assets.errors import ForecastError
from forecast_assets.store.merged import MergedCopies
from forecast_assets.store.schema import Table
from forecast_assets.store.tables import all_tables
from forecast_assets.utils.disk import make_private
from forecast_assets.utils.modules import require_scale

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
FORMAT_FILE = "format.json"
# A glob that matches nothing is an error in DuckDB, so each table starts with an empty file. It sorts first.
SEED_FILE = "0-seed.parquet"
# Matches what `draft_of` names. A killed process leaves these behind.
DRAFTS = ".*.tmp"


class Files:
    """The records at a path or URL. `merged` is the local folder for their merged copies."""

    def __init__(self, url: str, merged: Path | None = None, **access: Any) -> None:
        self.fs, self.root = _file_system(url, access)
        self.local = isinstance(self.fs, LocalFileSystem)
        self.merged = MergedCopies(merged)
        # By path, each remote file that has been listed. It saves a request, since a file never changes.
        self.remote_sizes: dict[str, int] = {}

    def prepare(self) -> None:
        """Refuse a newer format before touching anything, then add whatever the folder lacks."""
        if self.exists(FORMAT_FILE):
            self._check_format()
        else:
            self.put(FORMAT_FILE, json.dumps({"format": FORMAT}).encode())
        if self.local:
            make_private(Path(self.root))
        # One request, not one per table: a remote folder exists only once it has a file, and the seed is its first.
        seeded = () if self.local else set(map(posixpath.basename, self.fs.ls(self.root, detail=False)))
        for table in all_tables().values():
            if table.name not in seeded and not self.exists(seed := f"{table.name}/{SEED_FILE}"):
                self.put(seed, _seed_of(table))

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def address(self, name: str) -> str:
        """The absolute address by which DuckDB finds a file or folder."""
        return self.path(name) if self.local else self.fs.unstrip_protocol(self.path(name))

    def exists(self, name: str) -> bool:
        return self.fs.exists(self.path(name))

    def read(self, name: str) -> bytes:
        return self.fs.cat_file(self.path(name))

    def of(self, table: Table) -> list[str]:
        """The names of a table's files, oldest first, without its seed."""
        return [f"{table.name}/{name}" for name in self.parquet_in(self.path(table.name)) if name != SEED_FILE]

    def parquet_in(self, folder: str) -> list[str]:
        """The sorted base names of the Parquet files in a folder, given by its path."""
        if self.local:
            # fsspec's local listing calls stat on every file.
            names = os.listdir(folder)  # noqa: PTH208
        else:
            sizes = {file["name"]: file["size"] for file in self.fs.ls(folder, detail=True)}
            self.remote_sizes |= sizes
            names = list(map(posixpath.basename, sizes))
        return sorted(name for name in names if name.endswith(".parquet"))

    def size(self, name: str) -> int:
        """The bytes of a file that `of` has named."""
        return os.stat(self.path(name)).st_size if self.local else self.remote_sizes[self.path(name)]  # noqa: PTH116

    def require_readable(self, names: Iterable[str] | None = None) -> None:
        """Raise if a file cannot be read to its end, or fails its checksums. With no names, reads the whole archive."""
        if names is None:
            names = (name for table in all_tables().values() for name in (f"{table.name}/{SEED_FILE}", *self.of(table)))
        if damaged := [self.address(name) for name in names if not _readable(self.fs, self.path(name))]:
            raise ForecastError(
                f"Damaged record file: {', '.join(damaged)}. Restore it from a backup, "
                "or move it out of the folder to go on without its rows. Views that do not read it still work."
            )

    def discard_lost_copies(self) -> bool:
        """Delete the merged copies in use that cannot be read. Returns whether there were any."""
        lost = [copy for copy in list(self.merged.seen.values()) if not _readable(LocalFileSystem(), str(copy.path))]
        for copy in lost:
            self.merged.discard(copy)
        return bool(lost)

    def read_rows(self, table: Table, name: str) -> "pa.Table":
        """The declared columns of one file. One that it was written without is null."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            rows = pq.ParquetFile(pa.BufferReader(self.read(name))).read(use_threads=False)
        except (OSError, ValueError, pa.ArrowException):
            self.require_readable([name])
            raise
        for field in table.schema:
            if field.name not in rows.column_names:
                rows = rows.append_column(field, pa.nulls(rows.num_rows, field.type))
        return rows.select(table.schema.names).cast(table.schema)

    def put_rows(self, name: str, rows: "pa.Table") -> None:
        self.put(name, _as_parquet(rows))

    def put(self, name: str, content: bytes | memoryview) -> None:
        """Write a file that appears whole or not at all."""
        try:
            if self.local:
                write_whole(Path(self.path(name)), content)
            else:
                self.fs.pipe_file(self.path(name), bytes(content))
        except OSError as error:
            raise ForecastError(
                f"Cannot write {self.address(name)}: {error.strerror or error}. What was stored before is intact."
            ) from error

    def _check_format(self) -> None:
        try:
            found = int(json.loads(self.read(FORMAT_FILE))["format"])
        except (ValueError, KeyError, TypeError):
            raise ForecastError(f"{self.address(FORMAT_FILE)} is damaged. Restore it from a backup.") from None
        if found > FORMAT:
            raise ForecastError(
                f"{self.address('')} has format {found}, and this release reads up to format {FORMAT}. "
                "Upgrade forecast-assets. Nothing was changed."
            )


def _as_parquet(rows: "pa.Table") -> memoryview:
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = pa.BufferOutputStream()
    pq.write_table(rows, buffer, compression="zstd", row_group_size=122_880, write_page_checksum=True)
    return memoryview(buffer.getvalue())


@cache
def _seed_of(table: Table) -> bytes:
    import pyarrow as pa

    # Not `schema.empty_table()`, which imports pandas.
    return bytes(_as_parquet(pa.Table.from_batches([], table.schema)))


def _readable(fs: fsspec.AbstractFileSystem, path: str) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with fs.open(path) as file:
            for _ in pq.ParquetFile(file, page_checksum_verification=True).iter_batches():
                pass
    except (OSError, ValueError, pa.ArrowException):
        return False
    return True


def _file_system(url: str, access: dict[str, Any]) -> tuple[fsspec.AbstractFileSystem, str]:
    # fsspec would read `::` in a folder's name as a chain of URLs.
    if Path(url).is_absolute():
        return LocalFileSystem(), Path(url).as_posix()
    # Other processes add files at any time, so no listing may be remembered.
    if url.startswith("s3://"):
        require_scale("A records_url on S3", "s3fs")
        from forecast_assets.store.s3 import S3Records

        return S3Records(use_listings_cache=False, **access), url.removeprefix("s3://").rstrip("/")
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise ForecastError(f"storage.records_url cannot be used: {error}") from None


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A temporary name beside a local path. What is still there when the block ends is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write a local file so that a crash or a full disk never leaves a part of it under its name."""
    with draft_of(path) as draft:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    if os.name == "posix":
        # The new name survives a power cut only once its folder is synced too.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
