"""A seal's manifest: its format, its name, and the listing of a records folder."""

import hashlib
import os
import posixpath
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import orjson
from pydantic import AwareDatetime, BaseModel, ValidationError

from forecast_assets.store.files import Files

FOLDER = "seals"
STAMP = "%Y%m%dT%H%M%S%f"
_NAME = re.compile(rf"{FOLDER}/\d{{8}}T\d{{12}}-[0-9a-f]{{64}}\.json")


class Manifest(BaseModel, frozen=True):
    """The files that one seal adds. Its name holds the SHA-256 of its bytes, which is the seal's hash."""

    sealed_at: AwareDatetime
    # Several where processes sealed at once: the next seal joins their branches, so sealing needs no lock.
    parents: tuple[str, ...]
    files: dict[str, str]
    # The last base name that the sealer saw, and a hash of every name it saw. While the folder's names up to that one
    # still give this hash, the next sealer knows that they are all sealed without reading the earlier manifests.
    through: str
    listing: str

    def write(self, files: Files) -> str:
        """Store it, and return its hash."""
        content = orjson.dumps(self.model_dump(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        files.put(self._name_for(content), content)
        return sha256(content)

    @classmethod
    def read(cls, files: Files, name: str) -> "Manifest | None":
        """The manifest, or None if it is not the one that its name stands for."""
        try:
            content = files.read(name)
            manifest = cls.model_validate_json(content)
            return manifest if manifest._name_for(content) == name else None
        except (OSError, OverflowError, ValidationError):
            return None

    def _name_for(self, content: bytes) -> str:
        return f"{FOLDER}/{self.sealed_at.astimezone(UTC):{STAMP}}-{sha256(content)}.json"


@dataclass(frozen=True)
class FileListing:
    """The sorted names in a records folder."""

    manifests: list[str]
    records: list[str]

    @classmethod
    def of(cls, files: Files) -> "FileListing":
        # Manifests first: a file is written before its seal, so none that is sealed meanwhile can seem to be missing.
        manifests = sorted(filter(_NAME.fullmatch, _names_under(files, FOLDER)))
        return cls(manifests, sorted(name for name in _names_under(files, "") if name.endswith(".parquet")))


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_in(name: str) -> str:
    """A seal's hash, from its manifest's name."""
    return name.removesuffix(".json")[-64:]


def time_in(name: str) -> datetime | None:
    """The time of writing that a file's name claims."""
    try:
        return datetime.strptime(posixpath.basename(name).partition("-")[0], STAMP).replace(tzinfo=UTC)
    except ValueError:
        return None


def _names_under(files: Files, folder: str) -> list[str]:
    start = len(files.path(""))
    if not files.local:
        return [path[start:] for path in files.fs.find(files.path(folder))]
    # fsspec's local listing calls stat on every file. A table's folder may be a link to another disk.
    walked = os.walk(files.path(folder), followlinks=True)
    folders = ((Path(path).as_posix()[start:], names) for path, _, names in walked)
    return [f"{folder}/{name}" for folder, names in folders if folder for name in names]
