"""Turns a downloaded page into its article. This runs in the extraction processes, so it imports little."""

import os
import re
from dataclasses import dataclass
from typing import Any

from chardet import EncodingEra
from chardet.registry import get_candidates, lookup_encoding

from forecast_assets.utils.unicode import encoding_of

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CODE_PAGES = [page.name for page in get_candidates(EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO)]
# Browsers read these labels as the larger set, and pages rely on it.
_SUPERSETS = {"iso8859-1": "cp1252", "shift_jis_2004": "cp932", "euc_kr": "cp949"}
_LISTS_IN_CELLS = "(//td|//th)//*[self::ul or self::ol or self::dl or self::li or self::dt or self::dd]"


@dataclass(frozen=True, slots=True)
class Article:
    """`date` is the day of publication that the page claims."""

    text: str
    title: str | None = None
    date: str | None = None


def silence_process() -> None:
    """The parsers print complaints about strangers' pages, which would end up among the command's output."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def decode(body: bytes, charset: str | None) -> str:
    """The page's text. The header's `charset` counts only if the page is not Unicode, since it is often wrong."""
    text = body.decode(errors="replace")
    # A UTF-8 page with a few stray bytes is still UTF-8.
    if 0 < 10 * text.count("\ufffd") < len(text) - len(text.encode("ascii", errors="ignore")):
        return text
    named = lookup_encoding(charset or "")
    found = encoding_of(body, [named] if named and not named.startswith(("utf", "ascii")) else _CODE_PAGES)
    return body.decode(_SUPERSETS.get(found, found), errors="replace")


def extract(body: bytes, charset: str | None, media_type: str, url: str) -> Article:
    from trafilatura import bare_extraction, load_html

    page = decode(body, charset)
    if media_type == "text/plain":
        return Article(_CONTROL.sub("", page).strip())
    tree: Any = load_html(page)
    if tree is None:
        return Article("")
    # trafilatura drops a list that is inside a table cell, so its items become the cell's own text.
    for element in tree.xpath(_LISTS_IN_CELLS):
        is_item = element.tag == "li"
        element.text = ("; " if is_item and element.getprevious() is not None else " ") + (element.text or "")
        element.tail = ("" if is_item else " ") + (element.tail or "")
    for element in tree.xpath(_LISTS_IN_CELLS):
        element.drop_tag()
    found: Any = bare_extraction(
        tree,
        url=url,
        with_metadata=True,
        include_comments=False,
        # The extensive search takes a footer's copyright year for the date of the article.
        date_extraction_params={"extensive_search": False, "original_date": True},
    )
    return Article(_CONTROL.sub("", found.text or ""), found.title, found.date) if found else Article("")
