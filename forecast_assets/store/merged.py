"""Merged copies: a local cache in which one Parquet file holds the rows of many record files.

A copy is `<table>/<hash>-<bytes>.parquet`. The `.txt` beside it, which is written last, names exactly the record files
that it covers, and its last line is the copy's checksum. Neither ever changes, and the hash in their name is that of
the list.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from forecast_assets.store.schema import Table
from forecast_assets.utils.hashing import checksum, digest

_CHECKSUM = "crc32 "


@dataclass(frozen=True)
class MergedCopy:
    path: Path
    covers: frozenset[str]
    size: int
    checksum: str

    @property
    def list_path(self) -> Path:
        return self.path.with_suffix(".txt")

    def is_intact(self, afresh: bool = False) -> bool:
        """DuckDB reads a flipped bit as data. The file is read once in a process, unless it changes or `afresh`."""
        try:
            found = checksum(self.path) if afresh else _known_checksum(self.path, self.path.stat().st_ctime_ns)
        except OSError:
            return False
        return found == self.checksum


@lru_cache(maxsize=4096)
def _known_checksum(path: Path, _changed_at: int) -> str:
    return checksum(path)


def copy_name(listing: str, size: int) -> str:
    return f"{digest(listing)}-{size}.parquet"


def listing_of(covers: Collection[str], copy: Path) -> str:
    return "\n".join([*sorted(covers), f"{_CHECKSUM}{checksum(copy)}"])


class MergedCopies:
    """The copies in a folder, which may be missing or deleted at any time. With no folder there are none."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        # Every copy that has been found, whether or not it still exists.
        self.seen: dict[Path, MergedCopy] = {}

    def all(self, table: Table) -> list[MergedCopy]:
        """The table's copies that are whole."""
        found = []
        for path in (self.folder / table.name).glob("*.txt") if self.folder else ():
            with suppress(OSError, ValueError):
                found.append(self._copy_at(path.with_suffix(".parquet")))
        return found

    def chosen(self, table: Table, names: Collection[str] | None = None) -> list[MergedCopy]:
        """The copies to read, oldest first. No two overlap, and none covers a file that is not among `names`.

        Copies overlap after a merge, until its inputs are removed. The one that covers most is preferred.
        """
        copies = sorted(self.all(table), key=lambda copy: (-len(copy.covers), copy.path))
        free = set().union(*(copy.covers for copy in copies)) if names is None else set(names)
        chosen = []
        for copy in copies:
            if copy.covers <= free:
                free -= copy.covers
                chosen.append(copy)
        return sorted(chosen, key=lambda copy: min(copy.covers))

    def intact(self, table: Table, names: Collection[str]) -> list[MergedCopy]:
        """Those of the chosen copies that have their checksum. The others are deleted, for analysts' sake too."""
        copies = self.chosen(table, names)
        damaged = [copy for copy in copies if not copy.is_intact()]
        for copy in damaged:
            with suppress(OSError):
                self.discard(copy)
        return [copy for copy in copies if copy not in damaged]

    def discard(self, copy: MergedCopy) -> None:
        self.seen.pop(copy.path, None)
        copy.list_path.unlink(missing_ok=True)
        copy.path.unlink(missing_ok=True)

    def _copy_at(self, path: Path) -> MergedCopy:
        size = path.stat().st_size
        if (copy := self.seen.get(path)) and copy.size == size:
            return copy
        listing = path.with_suffix(".txt").read_text("utf-8")
        *covers, last = listing.split("\n")
        if path.name != copy_name(listing, size) or not last.startswith(_CHECKSUM):
            raise ValueError(f"{path} or its list is damaged")
        copy = self.seen[path] = MergedCopy(path, frozenset(covers), size, last.removeprefix(_CHECKSUM))
        return copy
