"""Rebuilds one source's weeks: one list for all of them, a draw for each, and then what has happened since."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.history.cache import MarketList
from forecast_assets.imports.history.drawing import Draw, Week
from forecast_assets.imports.history.follow_up import follow_up, source_lock
from forecast_assets.imports.history.requesting import Requester, open_requester
from forecast_assets.imports.history.storing import Writer
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK, days_to_rebuild, unfinished_days
from forecast_assets.markets.attempts import refuse_mixed_data
from forecast_assets.markets.exchange import ExchangeError
from forecast_assets.markets.sources import HISTORY_SOURCES
from forecast_assets.utils.clock import start_of, zoneless
from forecast_assets.utils.phrases import counted, listed
from forecast_assets.utils.progress import track

# The cache has what is not stored yet, so storing more often would only make more files.
_STORE_EVERY_SECONDS = 30
_DECIDED = """
    SELECT event_key, bool_or(left_out IS NULL) AS taken FROM history_draws WHERE source = ? AND as_of = ? GROUP BY ALL
"""
_CASES = "SELECT count(*) FROM built_cases WHERE origin = 'history' AND source = ? AND question_type = 'binary'"


@dataclass
class Rebuilt:
    """What one run added to a source. `failures` has a line for each thing that it left undone."""

    source: str
    new_weeks: int
    new_cases: int
    failures: list[str]


def history_sources(home: Home, named: Sequence[str] = ()) -> list[str]:
    """The named sources, enabled or not, or else the enabled ones that serve their history."""
    chosen = home.settings.sources.chosen(named)
    able = f"Name one of {listed(HISTORY_SOURCES)} with --source."
    if without := [name for name in named if name not in HISTORY_SOURCES]:
        raise ForecastError(f"{without[0]} does not serve its history. {able}")
    if not (chosen := [name for name in chosen if name in HISTORY_SOURCES]):
        raise ForecastError(f"No enabled source serves its history. {able}")
    return chosen


def rebuild_history(home: Home, source: str, days: Sequence[date], events_per_week: int = EVENTS_PER_WEEK) -> Rebuilt:
    """Rebuild those of these asking days that are unfinished, follow up all rebuilt markets, and build the cases."""
    history_sources(home, [source])
    refuse_mixed_data(home)
    for day in days:
        days_to_rebuild(home.now().date(), day, day)
    with source_lock(home, source):
        before = home.store.value(_CASES, [source])
        instants = [start_of(day) for day in unfinished_days(home.store, source, days, events_per_week)]
        label = f"{source} {instants[0].date()} to {instants[-1].date()}" if instants else None
        writer = Writer(home, source, label)
        with open_requester(home, source) as requester:
            errors = _draw_and_store(requester, writer, instants, events_per_week)
            followed = follow_up(requester, writer)
    refresh_cases(home)
    failures = [*_unfinished(errors), *followed.failures]
    return Rebuilt(source, len(instants) - len(errors), home.store.value(_CASES, [source]) - before, failures)


def _draw_and_store(requester: Requester, writer: Writer, instants: list[datetime], wanted: int) -> dict[date, str]:
    """Returns the error of each week that is left unfinished."""
    errors, waiting, stored_at = {}, [], time.monotonic()
    for week in _weeks(requester, instants, wanted):
        waiting.append(week)
        if week.error:
            errors[week.as_of.date()] = week.error
        if time.monotonic() - stored_at > _STORE_EVERY_SECONDS:
            writer.save_weeks(waiting, wanted)
            waiting, stored_at = [], time.monotonic()
    writer.save_weeks(waiting, wanted)
    return errors


def _weeks(requester: Requester, instants: list[datetime], wanted: int) -> Iterator[Week]:
    source, home = requester.source.name, requester.source.home
    lists: dict[datetime, MarketList] = {}
    for market_list, served in requester.cache.lists_for(instants, home.now()):
        try:
            requester.finish_list(market_list)
            lists |= dict.fromkeys(served, market_list)
        except ExchangeError as error:
            # A draw from part of a list would favour whatever the exchange lists first.
            yield from (Week(as_of, error=f"the list of markets broke off: {error}") for as_of in served)

    def draw(as_of: datetime) -> Week:
        decided = {row["event_key"]: row["taken"] for row in home.store.rows(_DECIDED, [source, zoneless(as_of)])}
        return Draw(requester, lists[as_of], as_of).fill(wanted, decided)

    with track(f"Rebuilding {source}'s weeks", len(lists)) as advance:
        for week in requester.each_week(draw, sorted(lists)):
            if not week.open_events:
                week.error = "the list has no market that was open then. If the exchange had none, use a later --since."
                lists[week.as_of].empty += (week.as_of,)
                requester.cache.save_list(lists[week.as_of])
            advance(note=f"up to {week.as_of.date()}")
            yield week


def _unfinished(errors: dict[date, str]) -> list[str]:
    if not errors:
        return []
    first = min(errors)
    weeks = f"{counted(len(errors), 'week')} ({listed(map(str, sorted(errors)))})"
    return [f"{weeks} could not be finished. On {first}, {errors[first]}"]
