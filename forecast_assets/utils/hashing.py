"""Content hashes that stay the same across processes, machines and releases."""

import hashlib
import zlib
from pathlib import Path

import orjson


def digest(*parts: object, length: int = 16) -> str:
    """Hex digest of JSON-like values. The order of a mapping's keys does not matter."""
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> str:
    """Shows that a cache's file is damaged, at about the speed of reading it. It is no proof against forgery."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
