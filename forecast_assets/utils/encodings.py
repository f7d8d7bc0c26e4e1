"""Tells which encoding a text is in."""

from collections.abc import Sequence

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def encoding_of(content: bytes, code_pages: Sequence[str] = ("cp1252",)) -> str:
    """A form of Unicode, or else the likeliest of the code pages.

    Offer few of them: a guess among many is often wrong for a short text, and changes its accents without any sign.
    """
    import chardet

    candidates = [*_UNICODE, *code_pages]
    found = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=candidates, compat_names=False)
    return found["encoding"] or "utf-8"
