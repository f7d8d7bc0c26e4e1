"""Reads a response without ever holding more than a fixed number of bytes, compressed or not."""

import zlib
from collections.abc import AsyncIterable

from forecast_assets.context.web.errors import PageDropped

# Makes zlib accept both its own header and gzip's.
_EITHER_HEADER = zlib.MAX_WBITS | 32


async def read_at_most(chunks: AsyncIterable[bytes], encoding: str, limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes of the decompressed body, and whether that is all of it."""
    received = bytearray()
    async for chunk in chunks:
        received += chunk
        if len(received) > limit:
            break
    body = _decompress(bytes(received), encoding.strip().lower(), limit + 1)
    return body[:limit], max(len(body), len(received)) <= limit


def _decompress(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in ("gzip", "x-gzip", "deflate"):
        if encoding in ("br", "zstd", "compress") or "," in encoding:
            raise PageDropped("bad_encoding")
        # Servers also put "none" or a charset here, and mean no compression.
        return data
    # Some servers send deflate with no header at all.
    for window in (_EITHER_HEADER, -zlib.MAX_WBITS):
        try:
            return zlib.decompressobj(window).decompress(data, limit)
        except zlib.error:
            continue
    raise PageDropped("bad_encoding")
