"""One day's capture: list each source's open markets, record them, and plan cases for the followed ones."""

import gc
from collections.abc import Iterable

from forecast_assets.home import Home
from forecast_assets.markets.attempts import Attempt, attempt_each
from forecast_assets.markets.domains import domain_of
from forecast_assets.markets.exchange import NO_QUOTE, ExchangeError
from forecast_assets.markets.following import Following, passes_filters
from forecast_assets.markets.recording import save_quotes, save_wordings, stored_details
from forecast_assets.markets.sources import Event, ExchangeSession, Reading
from forecast_assets.store.schema import Row
from forecast_assets.utils.clock import start_of, zoneless
from forecast_assets.utils.progress import track


def capture(home: Home, sources: Iterable[str] = (), skip_complete: bool = False) -> list[Attempt]:
    """Capture the named sources, or else the enabled ones. A source's failure is in its attempt, and is not raised."""
    # A list is millions of objects that all live to the end, and collecting among them would take a third of the time.
    thresholds = gc.get_threshold()
    gc.set_threshold(5_000_000)
    try:
        return attempt_each(home, "capture", home.settings.sources.chosen(sources), _capture_source, skip_complete)
    finally:
        gc.set_threshold(*thresholds)


def _capture_source(source: ExchangeSession, attempt: Attempt) -> None:
    listed: dict[str, Reading] = {}
    try:
        with track(f"Listing {source.name}", None) as advance:
            for reading in source.open_markets():
                if reading.listing.is_open:
                    listed[reading.market_id] = reading
                    if len(listed) % 1000 == 0:
                        advance(1000)
            advance(len(listed) % 1000)
        source.check_shape()
        _check_contents(source, list(listed.values()))
    except BaseException:
        # Keep what was read, whatever stopped the list: today's prices cannot be captured later.
        _record(source, attempt, listed, whole=False)
        raise
    _record(source, attempt, listed, whole=True)


def _check_contents(source: ExchangeSession, readings: list[Reading]) -> None:
    # A single record may lack any field, so a renamed field shows only when every record lacks it.
    if readings and all(reading.listing.quote.flag == NO_QUOTE for reading in readings):
        raise ExchangeError(f"the reply's shape has changed: none of {len(readings):,} markets has a price field.")
    if not readings and source.readable >= 20:
        raise ExchangeError(f"the reply's shape has changed: none of {source.readable:,} listed markets is open.")


def _record(source: ExchangeSession, attempt: Attempt, listed: dict[str, Reading], whole: bool) -> None:
    home = source.home
    known = stored_details(home, listed.values())
    following = Following(home, source.name, attempt.day)
    events: dict[str, Event] = {}
    for reading in listed.values():
        events.setdefault(reading.event_id, []).append(reading)
    for event in events.values():
        _assign_domain(event, known)
    own = home.settings.sources.named(source.name).model_dump(include={"min_volume", "min_traders"}, exclude_none=True)
    filters = home.settings.capture.model_copy(update=own)
    events = {
        key: event for key, event in events.items() if key in following.followed_on or passes_filters(event, filters)
    }

    # A draw from part of a list would favour whatever the exchange lists first.
    if whole:
        following.draw(events)
    due = following.due(events)
    try:
        _read_rules(source, events, due, known, others=whole)
    finally:
        readings = [reading for event in events.values() for reading in event]
        attempt.seen, attempt.kept = len(listed), len(readings)
        for market_id, details in known.items():
            if listed[market_id].listing.rules is None:
                listed[market_id].listing.rules = details["rules"]
        save_wordings(home, source.name, events.values())
        save_quotes(home, readings)
    # A case must not be asked without its rules, so it waits for the next attempt.
    waiting = [key for key in due if events[key][0].market_id in source.unanswered]
    following.save(events[key] for key in due if key not in waiting)
    if waiting and whole:
        reason = source.unanswered[events[waiting[0]][0].market_id]
        raise ExchangeError(f"the rules of {len(waiting):,} followed markets could not be read: {reason}")


def _assign_domain(event: Event, known: dict[str, Row]) -> None:
    first = event[0]
    before = known.get(first.market_id)
    # A list that has no rules has no topics either, so what the market's own page said stands.
    domain = before["domain"] if before else domain_of(first.listing.topics, first.listing.event_title)
    for reading in event:
        reading.domain = domain


def _read_rules(
    source: ExchangeSession, events: dict[str, Event], due: list[str], known: dict[str, Row], others: bool
) -> None:
    """Where the list has no rules, read the markets' own pages: all that get a case, then the busiest new ones."""
    bare = {r.market_id: r for event in events.values() for r in event if r.listing.rules is None}
    wanted = [r.market_id for key in due for r in events[key] if r.market_id in bare]
    if bare and others:
        unread = bare.keys() - wanted - known.keys()
        busiest = sorted(unread, key=lambda market_id: (-(bare[market_id].listing.traders or 0), market_id))
        wanted += busiest[: _rules_allowance(source)]
    with track(f"Reading {source.name}'s rules", len(wanted)) as advance:
        for page in source.look_up(wanted):
            reading = bare[page.market_id]
            if page.listing.is_open:
                reading.listing, reading.read_at = page.listing, page.read_at
                reading.listing.rules = page.listing.rules or ""
                _assign_domain([reading], {})
            else:
                # It settled since it was listed: it gets no case, and its page's price and close are not kept.
                reading.listing.is_open = False
            advance()


def _rules_allowance(source: ExchangeSession) -> int:
    home = source.home
    read_today = home.store.value(
        """
        SELECT count(*) FROM (
            SELECT min(known_at) AS first FROM markets_history ANTI JOIN followed USING (event_id)
            WHERE source = ? AND origin = ? AND rules IS NOT NULL GROUP BY market_id
        ) WHERE first >= ?
        """,
        [source.name, home.capture_origin, zoneless(start_of(home.now().date()))],
    )
    return max(0, home.settings.capture.rules_per_day - read_today)
