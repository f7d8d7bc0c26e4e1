"""Merged copies: a local cache in which one Parquet file holds the rows of many record files.

A copy is `<table>/<hash>-<bytes>.parquet`. The `.txt` beside it, which is written last, names exactly the record files
that it covers. Neither ever changes, and the hash in their name is that of the list.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from forecast_assets.store.schema import Table
from forecast_assets.utils.hashing import digest


@dataclass(frozen=True)
class MergedCopy:
    path: Path
    covers: frozenset[str]
    size: int

    @property
    def list_path(self) -> Path:
        return self.path.with_suffix(".txt")


def copy_name(covers: str, size: int) -> str:
    return f"{digest(covers)}-{size}.parquet"


class MergedCopies:
    """The copies in a folder, which may be missing or deleted at any time. With no folder there are none."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._read: dict[Path, MergedCopy] = {}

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

    def used(self) -> list[MergedCopy]:
        """Every copy that this object has found, whether or not it still exists."""
        return list(self._read.values())

    def discard(self, copy: MergedCopy) -> None:
        self._read.pop(copy.path, None)
        copy.list_path.unlink(missing_ok=True)
        copy.path.unlink(missing_ok=True)

    def _copy_at(self, path: Path) -> MergedCopy:
        size = path.stat().st_size
        if (copy := self._read.get(path)) and copy.size == size:
            return copy
        covers = path.with_suffix(".txt").read_text("utf-8")
        if path.name != copy_name(covers, size):
            raise ValueError(f"{path} or its list is damaged")
        copy = self._read[path] = MergedCopy(path, frozenset(covers.split("\n")), size)
        return copy
