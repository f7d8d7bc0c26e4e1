"""Content hashes that stay the same across processes, machines and releases."""

import hashlib

import orjson


def digest(*parts: object, length: int = 16) -> str:
    """Hex digest of JSON-like values. The order of a mapping's keys does not matter."""
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]
