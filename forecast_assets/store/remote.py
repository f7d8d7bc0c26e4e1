"""How DuckDB reads records that are not on this machine."""

import glob
import io
import posixpath
import re
import threading
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from forecast_assets.store.files import Files

_SMALL_BYTES = 4 << 20
_KEPT_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 20


class RemoteReader(AbstractFileSystem):
    """Fetches each small file once, since none ever changes. DuckDB opens a file many times."""

    cachable = False

    def __init__(self, files: Files) -> None:
        super().__init__()
        self.files, self.fs, self.protocol = files, files.fs, files.fs.protocol
        self._sizes = files.remote_sizes
        self._kept: OrderedDict[str, bytes] = OrderedDict()
        self._kept_bytes = 0
        self._lock = threading.Lock()

    def _strip_protocol(self, path: str) -> str:
        return self.fs._strip_protocol(path)

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        path = self._strip_protocol(path)
        folder, name = posixpath.split(path)
        if name == "*.parquet" and _is_literal(folder):
            return [f"{_unescaped(folder)}/{found}" for found in self.files.parquet_in(_unescaped(folder))]
        return [_unescaped(path)] if _is_literal(path) and _unescaped(path) in self._sizes else self.fs.glob(path)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        return {"name": path, "size": self._sizes[path], "type": "file"} if path in self._sizes else self.fs.info(path)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        if mode != "rb":
            raise PermissionError(f"{path} can only be read.")
        size = self._sizes.get(path)
        if size is None or size > _SMALL_BYTES:
            return self.fs.open(path, block_size=_BLOCK_BYTES, size=size)
        return io.BytesIO(self._content(path))

    def _content(self, path: str) -> bytes:
        with self._lock:
            if path in self._kept:
                self._kept.move_to_end(path)
                return self._kept[path]
        content = self.fs.cat_file(path)
        with self._lock:
            self._kept_bytes += len(content) - len(self._kept.get(path, b""))
            self._kept[path] = content
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= len(self._kept.popitem(last=False)[1])
        return content


def _unescaped(pattern: str) -> str:
    return re.sub(r"\[([*?[])\]", r"\1", pattern)


def _is_literal(pattern: str) -> bool:
    return glob.escape(_unescaped(pattern)) == pattern
