"""One extraction process: reads pickled pages from stdin and writes what they say to stdout, until stdin ends.

It is run by its path and imports nothing of this package, so it needs no main guard in the program that starts it.
"""

import codecs
import os
import pickle
import re
import signal
import sys
from contextlib import suppress
from typing import Any

_META_CHARSET = re.compile(rb"""<meta[^>]{0,200}?charset\s*=\s*["']?\s*([\w-]+)""", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Browsers read these labels as the larger set, and pages rely on it.
_SUPERSETS = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932"}


def decode(body: bytes, charset: str | None) -> str:
    """The page's text, by its byte-order mark, as UTF-8, by its header, by its own tag, or failing those by a guess."""
    for mark, name in _MARKS.items():
        if body.startswith(mark):
            return body.decode(name, errors="replace")
    tag = _META_CHARSET.search(body[:4096])
    # Other encodings are almost never valid UTF-8 by chance, while headers that wrongly say Latin-1 are common.
    for label in (None if body.isascii() else "utf-8", charset, tag and tag[1].decode(), "utf-8"):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(label or "").name
            return body.decode(_SUPERSETS.get(name, name))
    return _guess(body)


def _guess(body: bytes) -> str:
    from charset_normalizer import from_bytes

    lenient = body.decode(errors="replace")
    if lenient.count("\ufffd") * 10 < len(lenient) - len(lenient.encode("ascii", errors="ignore")):
        return lenient
    guess = from_bytes(body).best()
    # The Latin code pages are hard to tell apart, and the Western one is by far the most common.
    if guess is None or guess.encoding in ("cp1250", "cp1257", "cp1258"):
        return body.decode("cp1252", errors="replace")
    return str(guess)


def extract(body: bytes, charset: str | None, media_type: str, url: str) -> dict[str, Any]:
    """The `text`, `title` and claimed `date` of a page's main content."""
    from trafilatura import bare_extraction

    page = decode(body, charset)
    if media_type == "text/plain":
        return {"text": _CONTROL.sub("", page).strip()}
    found: Any = bare_extraction(
        page,
        url=url,
        with_metadata=True,
        include_comments=False,
        # The extensive search takes a footer's copyright year for the date of the article.
        date_extraction_params={"extensive_search": False, "original_date": True},
    )
    if found is None:
        return {"text": ""}
    return {"text": _CONTROL.sub("", found.text or ""), "title": found.title, "date": found.date}


def serve() -> None:
    # Ctrl-C reaches the whole process group. The parent decides when this ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while header := sys.stdin.buffer.read(4):
        job = pickle.loads(sys.stdin.buffer.read(int.from_bytes(header)))
        try:
            reply = pickle.dumps(extract(*job))
        except ImportError:
            raise
        except Exception:
            reply = pickle.dumps(None)
        replies.write(len(reply).to_bytes(4) + reply)
        replies.flush()


if __name__ == "__main__":
    serve()
