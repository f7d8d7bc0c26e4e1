"""Which events pass the filters, which of them are followed, and on which days those get cases and snapshots."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from math import inf

from forecast_assets.home import Home
from forecast_assets.markets.exchange import NO_QUOTE, ExchangeError
from forecast_assets.markets.recording import save_quotes
from forecast_assets.markets.sources import Event, Reading, open_source
from forecast_assets.settings.capture import Filters, FollowSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import FOLLOWED
from forecast_assets.utils.clock import as_utc, start_of, zoneless
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import notice

_DAY = timedelta(days=1)
_ASKED_AT_MIDNIGHT = """
    SELECT DISTINCT market_id, event_id, source
    FROM markets_history SEMI JOIN (FROM case_times WHERE as_of = $as_of AND origin = $origin) USING (market_id)
    WHERE origin = $origin ORDER BY ALL
"""


def followed_today(home: Home) -> list[str]:
    """The events that get a case at the coming UTC midnight, and so need snapshots today."""
    return sorted({row["event_id"] for row in _markets_asked_at_midnight(home)})


def requote(home: Home, event_ids: Iterable[str]) -> int:
    """Quote these events' markets again, so that a case's price is no older than its snapshots.

    Returns the number of quotes added. A source that fails is reported, and the morning's quotes stand.
    """
    if not (wanted := set(event_ids)):
        return 0
    markets = [row for row in _markets_asked_at_midnight(home) if row["event_id"] in wanted]
    last_snapshot = home.store.value("SELECT max(captured_at) FROM snapshots_history")
    added = 0
    for name in sorted({row["source"] for row in markets}):
        try:
            with open_source(home, name) as source:
                readings = list(source.look_up([row["market_id"] for row in markets if row["source"] == name]))
            problem = next(iter(source.unanswered.values()), None)
        except ExchangeError as error:
            readings, problem = [], str(error)
        if problem:
            notice(f"{name} could not be quoted again, so some earlier quotes stand: {problem}")
        # The price of a market that has closed meanwhile is its outcome.
        still_open = [r for r in readings if _open_at(r, r.read_at) and r.listing.quote.flag != NO_QUOTE]
        added += save_quotes(home, still_open, unless_same_since=last_snapshot)
    return added


class Following:
    """One source's followed events on one day."""

    def __init__(self, home: Home, source: str, day: date) -> None:
        self.home, self.source, self.day = home, source, day
        self.settings = home.settings.capture.follow
        rows = home.store.rows("SELECT event_id, followed_on FROM followed WHERE source = ?", [source])
        self.followed_on: dict[str, date] = {row["event_id"]: row["followed_on"] for row in rows}
        self._drawn: list[Row] = []
        self._asked_at = self._recent_instants() if rows else {}

    def draw(self, events: dict[str, Event]) -> None:
        """Fill what is left of the day's quota from the whole open list."""
        settings = self.settings
        places = min(
            settings.events_per_day - sum(day == self.day for day in self.followed_on.values()),
            settings.max_events - len(self.followed_on.keys() & events.keys()),
        )
        candidates = {
            event_id: event[0].domain
            for event_id, event in events.items()
            if places > 0 and event_id not in self.followed_on and passes_filters(event, settings) and _askable(event)
        }
        for event_id in stratified(candidates, places, f"{settings.seed} {self.day}"):
            self.followed_on[event_id] = self.day
            self._drawn.append(
                {"event_id": event_id, "source": self.source, "domain": candidates[event_id], "followed_on": self.day}
                | {"close_at": last_close(events[event_id]), "origin": self.home.capture_origin}
            )

    def due(self, events: dict[str, Event]) -> list[str]:
        """The followed events that get a case at the end of the day on which they were read."""
        return [
            event_id
            for event_id in sorted(self.followed_on.keys() & events.keys())
            if _askable(events[event_id]) and _is_due(events[event_id], self._asked_at.get(event_id, []), self.settings)
        ]

    def save(self, due: Iterable[Event]) -> None:
        self.home.store.add(FOLLOWED, self._drawn)
        about = {"origin": self.home.capture_origin, "active": True}
        times = [{"market_id": r.market_id, "as_of": _as_of(event)} | about for event in due for r in _askable(event)]
        self.home.store.add(CASE_TIMES, times)

    def _recent_instants(self) -> dict[str, list[datetime]]:
        # Two are enough: tonight's, if this day was captured before, and the one before it.
        # A case at another hour was made by a prediction, and must not put off the scheduled ones.
        rows = self.home.store.rows(
            """
            SELECT event_id, max(DISTINCT as_of, 2) AS instants
            FROM case_times t JOIN markets_history m USING (market_id, origin)
            WHERE source = ? AND origin = ? AND as_of = as_of::DATE GROUP BY event_id
            """,
            [self.source, self.home.capture_origin],
        )
        return {row["event_id"]: [as_utc(instant) for instant in row["instants"]] for row in rows}


def stratified(domains: dict[str, str], places: int, seed: str) -> list[str]:
    """Visit the domains from smallest to largest, and draw from each its share of the places that are left."""
    groups: dict[str, list[str]] = {}
    for event_id in sorted(domains, key=lambda event_id: digest(seed, event_id)):
        groups.setdefault(domains[event_id], []).append(event_id)
    drawn: list[str] = []
    for visited, group in enumerate(sorted(groups.values(), key=len)):
        if (left := places - len(drawn)) > 0:
            drawn += group[: max(1, left // (len(groups) - visited))]
    return drawn


def _is_due(event: Event, asked_at: list[datetime], settings: FollowSettings) -> bool:
    as_of = _as_of(event)
    last = max((instant for instant in asked_at if instant < as_of), default=None)
    if settings.cases == "before_close":
        close_at = last_close(event)
        return not last and bool(close_at and close_at - as_of < timedelta(days=settings.days_before_close + 1))
    if settings.cases == "first" or not last:
        return not last
    # Counted from the last case, so that a missed day delays the next one and does not cost a week.
    return as_of - last >= timedelta(days=7 if settings.cases == "weekly" else 1)


def _as_of(event: Event) -> datetime:
    """The UTC midnight after the event was read."""
    return start_of(max([reading.read_at for reading in event]).date() + _DAY)


def _askable(event: Event) -> list[Reading]:
    as_of = _as_of(event)
    return [reading for reading in event if reading.listing.close_at and _open_at(reading, as_of)]


def _open_at(reading: Reading, moment: datetime) -> bool:
    listing = reading.listing
    ended = (listing.close_at and listing.close_at <= moment) or (listing.starts_at and listing.starts_at <= moment)
    return listing.is_open and not ended


def _markets_asked_at_midnight(home: Home) -> list[Row]:
    as_of = zoneless(start_of(home.now().date() + _DAY))
    return home.store.rows(_ASKED_AT_MIDNIGHT, {"as_of": as_of, "origin": home.capture_origin})


def passes_filters(event: Event, filters: Filters) -> bool:
    """An event is taken or left whole, by its busiest market and its last close, so that none loses its siblings."""
    if event[0].domain not in filters.domains or len(event) > (filters.max_event_markets or len(event)):
        return False
    close_at = last_close(event)
    days = (close_at - event[0].read_at) / _DAY if close_at else inf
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
