"""Which markets are recorded, and which events may be followed."""

from collections.abc import Iterable
from datetime import timedelta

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
    listings = [reading.listing for reading in event]
    volumes = [listing.volume for listing in listings if listing.volume is not None]
    traders = [listing.traders for listing in listings if listing.traders is not None]
    closes = [listing.close_at for listing in listings if listing.close_at]
    days = (max(closes) - event[0].read_at) / timedelta(days=1) if closes else float("inf")
    return (
        event[0].domain in filters.domains
        and len(event) <= (filters.max_event_markets or len(event))
        and max(volumes, default=filters.min_volume) >= filters.min_volume
        and max(traders, default=filters.min_traders) >= filters.min_traders
        and (filters.min_days_to_close is None or days >= filters.min_days_to_close)
        and (filters.max_days_to_close is None or days <= filters.max_days_to_close)
    )
