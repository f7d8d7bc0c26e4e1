"""UTC instants. In Python they carry their zone; in tables and SQL they are zone-less UTC."""

from datetime import UTC, date, datetime, time


def utc_now() -> datetime:
    """The real time. Code that a sandbox may drive asks `Home.now` instead."""
    return datetime.now(UTC)


def as_utc(moment: datetime) -> datetime:
    """The same instant in UTC. A value with no zone, as tables give, is UTC already."""
    return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)


def zoneless(moment: datetime) -> datetime:
    """The form that tables and SQL use."""
    return as_utc(moment).replace(tzinfo=None)


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def end_of(day: date) -> datetime:
    """The day's last microsecond: the cautious reading of a date that came with no time."""
    return datetime.combine(day, time.max, UTC)
