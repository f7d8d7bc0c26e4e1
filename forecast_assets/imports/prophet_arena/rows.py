"""Reads Prophet Arena's file, in which each row is one event at one time.

It gives some dates only in passing: in a source's address or text, and in a ticker.
"""

import ast
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from forecast_assets.errors import ForecastError
from forecast_assets.imports import limits
from forecast_assets.imports.public_data import Skipped, text_in
from forecast_assets.markets.exchange import MEANINGLESS_SPREAD, WIDE_SPREAD, Quote, from_book
from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.date_spans import MONTH, MONTHS, spans_in
from forecast_assets.utils.phrases import listed
from forecast_assets.utils.unicode import parse_json

_COLUMNS = (
    "event_ticker",
    "title",
    "snapshot_time",
    "close_time",
    "markets",
    "market_data",
    "market_outcome",
    "sources",
)
_YEAR, _DAY = r"(?P<year>20\d\d)", r"(?P<day>\d\d?)"
# A model wrote the addresses down, at times with typographic hyphens.
_BREAK = r"[-/_.\u2010-\u2015]"
_IN_ADDRESS = tuple(
    re.compile(rf"(?<![0-9a-z]){form}(?![0-9a-z])", re.IGNORECASE)
    for form in (
        rf"{_YEAR}{_BREAK}(?P<month>\d\d?|{MONTH}){_BREAK}{_DAY}",
        rf"{_YEAR}/(?P<month>\d\d|{MONTH})(?=/)",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<month>{MONTH}){_BREAK}{_DAY}(?:st|nd|rd|th)?{_BREAK}{_YEAR}",
        rf"{_DAY}{_BREAK}(?P<month>{MONTH}){_BREAK}{_YEAR}",
    )
)
# Other dates in a summary are mostly those of what is yet to happen, as is "will be published on".
_DATELINE = re.compile(
    r"(?<!\bbe )\b(?:published|posted|updated|dated)(?: on)?:? (?:\w+day,? )?(?=(.{1,30}))", re.IGNORECASE | re.DOTALL
)
# A dateline with no year is read as the nearest such day to this long before the row.
_USUAL_AGE = timedelta(days=120)
_IN_TICKER = re.compile(rf"-(\d\d)({'|'.join(MONTHS).upper()})(\d\d)?")


@dataclass(frozen=True)
class Observation:
    ticker: str
    title: str
    category: str
    as_of: datetime
    closed_at: datetime
    # About only one of the markets. The file does not say which.
    rules: str | None
    # By the market's name. Every market has a quote, if only an empty one.
    quotes: dict[str, Quote]
    outcomes: dict[str, bool]
    # Each summary, and whether its source is dated after the row and so cannot have been known then.
    summaries: dict[str, bool]


def read_observations(path: Path, skipped: Skipped) -> list[Observation]:
    limits.require_size(path.stat().st_size, limits.FILE_BYTES, advice="")
    found = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, strict=True, restval="")
        try:
            if missing := [name for name in _COLUMNS if name not in (reader.fieldnames or ())]:
                raise ForecastError(f"it is not Prophet Arena's CSV file, since it lacks {listed(missing)}.")
            for number, row in enumerate(reader, 1):
                with skipped.if_unreadable(f"row {number}, {row['event_ticker']}"):
                    found.append(_observation(row))
        except UnicodeDecodeError:
            raise ForecastError("it is not Prophet Arena's CSV file, which is UTF-8 text.") from None
        except csv.Error as error:
            raise ForecastError(f"it is cut short or damaged near line {reader.line_num + 1} ({error}).") from None
    if not found:
        raise ForecastError(" ".join(["it has no row that can be read.", *skipped.notes()]))
    return found


def _observation(row: dict[str, str]) -> Observation:
    names = ast.literal_eval(row["markets"])
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name for name in names):
        raise ValueError("its markets are not a list of names")
    books, outcomes, sources = (parse_json((row[name] or "{}").encode()) for name in _COLUMNS[-3:])
    if any(value not in (0, 1, None) for value in outcomes.values()):
        raise ValueError("an outcome is neither 0 nor 1")
    as_of = as_utc(datetime.fromisoformat(row["snapshot_time"]))
    summaries = _summaries(sources, as_of.date())
    return Observation(
        ticker=text_in(row, "event_ticker").strip(),
        title=text_in(row, "title").strip(),
        category=row.get("category", ""),
        as_of=as_of,
        closed_at=as_utc(datetime.fromisoformat(row["close_time"])),
        rules=row.get("rules", "").strip() or None,
        quotes={name: _quote(books.get(name) or {}) for name in names},
        outcomes={name: bool(outcomes[name]) for name in names if outcomes.get(name) is not None},
        summaries=summaries,
    )


def _quote(book: dict[str, Any]) -> Quote:
    """The middle of bid and ask. The file has no last trade to fall back on, so a narrow one-sided book counts too."""
    bid, ask = (None if book.get(side) is None else book[side] / 100 for side in ("yes_bid", "yes_ask"))
    if not all(0 <= value <= 1 for value in (bid, ask) if value is not None):
        raise ValueError("a quote is not between 0 and 100 cents")
    quote = from_book(bid, ask, None)
    if bid is None or ask is None or quote.flag == "empty_book":
        return quote
    spread = round(ask - bid, 6)
    telling = 0 <= spread <= WIDE_SPREAD if quote.flag == "one_sided" else spread < MEANINGLESS_SPREAD
    return quote._replace(price=round((bid + ask) / 2, 9) if telling else None)


def _summaries(sources: Any, day: date) -> dict[str, bool]:
    """Each under its title, with whether it is from a later day. The late ones come last, and else the best first."""
    late: dict[str, bool] = {}
    for source in sorted(sources, key=lambda source: source.get("ranking") or float("inf")):
        if (source.get("summary") or "").strip():
            text = f"{source.get('title') or ''}\n{source['summary']}".strip()
            late[text] = late.get(text) or is_dated_after(source.get("url") or "", text, day)
    return {text: late[text] for text in sorted(late, key=late.__getitem__)}


def is_dated_after(url: str, text: str, day: date) -> bool:
    """Whether a source's address, or a dateline in its title or summary, names a later day."""
    in_text = (
        span.first
        for found in _DATELINE.finditer(re.sub(r"\s+", " ", text))
        for span in spans_in(found[1], day - _USUAL_AGE)
        if span.start == 0 and span.unit == "day"
    )
    return any(dated > day for dated in (*_days_in_address(unquote(url)), *in_text))


def scheduled_from(ticker: str) -> date | None:
    """The day that a ticker such as KXRAIN-25DEC31 names, or the first of its month."""
    with suppress(ValueError):
        if found := _IN_TICKER.search(ticker):
            return date(2000 + int(found[1]), _month(found[2]), int(found[3] or 1))
    return None


def _days_in_address(url: str) -> Iterator[date]:
    for found in (found.groupdict() for form in _IN_ADDRESS for found in form.finditer(url)):
        with suppress(ValueError):
            yield date(int(found["year"]), _month(found["month"]), int(found.get("day", 1)))


def _month(text: str) -> int:
    return int(text) if text.isdigit() else MONTHS.index(text[:3].lower()) + 1
