"""Which markets are recorded, and which events may be followed."""

from collections.abc import Iterable
from datetime import datetime
from math import inf

from forecast_assets.markets.sources import Reading
from forecast_assets.settings.capture import Filters

Event = list[Reading]


def by_event(readings: Iterable[Reading]) -> dict[str, Event]:
    events: dict[str, Event] = {}
    for reading in readings:
        events.setdefault(reading.event_id, []).append(reading)
    return events


def passes(event: Event, filters: Filters) -> bool:
    """An event is taken or left whole, by its busiest market and its last close, so that none loses its siblings."""
    if event[0].domain not in filters.domains or len(event) > (filters.max_event_markets or len(event)):
        return False
    if filters.min_days_to_close is not None or filters.max_days_to_close is not None:
        close_at = last_close(event)
        days = (close_at - event[0].read_at).total_seconds() / 86_400 if close_at else inf
        if filters.min_days_to_close is not None and days < filters.min_days_to_close:
            return False
        if filters.max_days_to_close is not None and days > filters.max_days_to_close:
            return False
    return _reaches(event, "volume", filters.min_volume) and _reaches(event, "traders", filters.min_traders)


def last_close(event: Event) -> datetime | None:
    return max([reading.listing.close_at for reading in event if reading.listing.close_at], default=None)


def _reaches(event: Event, figure: str, least: float) -> bool:
    """Whether some market has that much, or none reports the figure."""
    if not least:
        return True
    reported = [value for reading in event if (value := getattr(reading.listing, figure)) is not None]
    return not reported or max(reported) >= least
