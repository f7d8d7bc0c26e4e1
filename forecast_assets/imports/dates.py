"""Reads one cell as an instant. A `ValueError`'s message is printed after the cell's value."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil.parser import parserinfo

from forecast_assets.imports.values import MISSING, folded

_TIME = re.compile(
    r"(?:t|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<zone>.*)$"
)
_OFFSET = re.compile(r"(?:z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?(?: utc)?")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]) ?(\d{1,2})\2 ?(\d{1,2})\.?")
# A time with no colons, as in web archives' 20260331140000 and ISO 8601's 20260331T1400Z. No Unix time since 2001 has
# twelve or fourteen digits.
_COMPACT = re.compile(
    r"(?P<day>(?:19|20)\d{6}|\d{4}-\d\d-\d\d(?=t))[t _]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?"
    r"(?P<rest>(?(second)(?:[.,]\d+)?) ?(?:z|utc|gmt|[-+][\d:]+)?)"
)
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)")
_DAY, _MONTH, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]+)\.?", r"(?P<year>\d{4}|\d\d)"
_NAMED_MONTH = [
    re.compile(rf"(?:[a-z]+,? )?{pattern}")
    for pattern in (f"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}", f"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}")
]
_MONTH_NAMES = parserinfo()
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_UNIX_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_NOT_A_DATE = "is not a date. Write 2026-03-31 or 2026-03-31T14:00:00Z"


def order_shown(texts: Iterable[str]) -> str | None:
    """Whether a file's dates put the day or the month first, judged by the first unambiguous one."""
    for text in texts:
        if not text[:4].isdigit() and (match := _YEAR_LAST.match(folded(text))):
            first, second = int(match[1]), int(match[3])
            if (first > 12) != (second > 12):
                return "day-first" if first > 12 else "month-first"
    return None


def is_written_as_date(text: str) -> bool:
    """Whether the cell has the form of a date and cannot be a number. The date itself may still be in doubt."""
    text = " ".join(folded(text[:100]).split())
    day = text[: clock.start()] if (clock := _TIME.search(text)) else text
    if named := next(filter(None, (pattern.fullmatch(day) for pattern in _NAMED_MONTH)), None):
        return bool(_MONTH_NAMES.month(named["month"]))
    return bool(_YEAR_FIRST.fullmatch(day) or _YEAR_LAST.fullmatch(day))


def is_written_as_number(text: str) -> bool:
    """Whether the cell is a number that can be a date too, such as 46095 or 20260314."""
    with suppress(ValueError):
        return bool(re.fullmatch(r"\d+([.,]\d+)?", text) and moment(text))
    return False


def moment(text: str, order: str | None = None) -> date | datetime | None:
    """A zone-less UTC instant, or a date where the cell gives no time of day."""
    text = " ".join(folded(text).split())
    if text in MISSING:
        return None
    if len(text) > 100:
        raise ValueError(_NOT_A_DATE)
    try:
        if compact := _COMPACT.fullmatch(text):
            text = "{day} {hour}:{minute}:{second}{rest}".format_map(compact.groupdict("00"))
        if re.fullmatch(r"\d+([.,]\d+)?", text):
            return _from_number(text.replace(",", "."))
        clock = _TIME.search(text)
        if not clock:
            return _day(text, order)
        return datetime.combine(_day(text[: clock.start()], order), _time_of_day(clock)) - _offset(clock["zone"])
    except OverflowError:
        raise ValueError(_NOT_A_DATE) from None


def instant(text: str, order: str | None) -> datetime | None:
    """As `moment`, with a bare date read as its midnight."""
    found = moment(text, order)
    return found if found is None or isinstance(found, datetime) else datetime.combine(found, time.min)


def _day(text: str, order: str | None) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return _date(int(match[1]), int(match[3]), int(match[4]))
    if re.fullmatch(r"\d{8}", text):
        return _date(int(text[:4]), int(text[4:6]), int(text[6:]))
    if match := _YEAR_LAST.fullmatch(text):
        return _year_last(match, order)
    for match in filter(None, (pattern.fullmatch(text) for pattern in _NAMED_MONTH)):
        if month := _MONTH_NAMES.month(match["month"]):
            return _date(_year(match["year"]), month, int(match["day"]))
    raise ValueError(_NOT_A_DATE)


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year < 70 else 1900)


def _year_last(match: re.Match[str], order: str | None) -> date:
    first, second, year = int(match[1]), int(match[3]), _year(match[4])
    if len(match[4]) == 2 and match[2] == "-":
        raise ValueError("could begin or end with its year. Write the year in four digits")
    # Nobody who writes dates with dots puts the month first.
    order = order or ("day-first" if match[2] == "." or first == second else None)
    if order is None and min(first, second) <= 12:
        raise ValueError("could have the day or the month first. Add --dates day-first or --dates month-first")
    day, month = (first, second) if order == "day-first" else (second, first)
    if month > 12 >= day:
        raise ValueError(f"is not a date if the file is {order}, as --dates or its other dates say")
    return _date(year, month, day)


def _date(year: int, month: int, day: int) -> date:
    try:
        found = date(year, month, day)
    except ValueError:
        raise ValueError("is not a day in the calendar") from None
    if year < 1900:
        raise ValueError("lies before 1900")
    return found


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second = int(clock["hour"]), int(clock["minute"]), int(clock["second"] or 0)
    if hour > (12 if clock["half"] else 23) or minute > 59 or second > 59:
        raise ValueError("has no valid time of day")
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].startswith("p") else 0)
    return time(hour, minute, second, int((clock["fraction"] or "")[:6].ljust(6, "0")))


def _offset(zone: str) -> timedelta:
    if zone[:1].isdigit():
        raise ValueError("has no valid time of day")
    if not (match := _OFFSET.fullmatch(zone)):
        raise ValueError("has a zone that is unknown or ambiguous. Write UTC or an offset, such as -05:00")
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return -offset if match["sign"] == "-" else offset


def _from_number(text: str) -> date | datetime:
    """A spreadsheet's day number, a date without separators, or Unix time in seconds or milliseconds."""
    number, digits = float(text), len(text.partition(".")[0])
    if 25_569 <= number < 80_000:
        found = _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        return found.date() if number.is_integer() else found
    if digits == 8 and number.is_integer():
        return _day(text[:8], None)
    # Ten digits from 2000000000 on are as likely to be a date and an hour, such as 2026033114.
    if digits in (10, 13) and text.startswith("1"):
        return _UNIX_EPOCH + timedelta(milliseconds=round(number * (1000 if digits == 10 else 1)))
    raise ValueError(_NOT_A_DATE)
