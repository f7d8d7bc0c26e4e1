"""How many weeks of rebuilt history would settle a comparison. docs/statistics.md has the method."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import reduce
from operator import add

import numpy as np

from forecast_assets.evaluation.power import Layout, Outlook, week_number
from forecast_assets.home import Home
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK, WEEK, asking_days
from forecast_assets.markets.sources import HISTORY_SOURCES
from forecast_assets.store.tables.common import HISTORY

# Further back, the exchanges were too small for the supply of today to be a guide.
MOST_WEEKS = 104
_EVENTS_PER_WEEK = (EVENTS_PER_WEEK, 500, 1000, 2000)
_FEWEST_TO_MEASURE = 100

_DRAWN = f"""
    SELECT source, epoch(max(close_at) - as_of) / 86400 AS days, count(*) AS markets,
        bool_and(matured) AS matured, count(*) FILTER (excluded IS NULL) AS scored
    FROM case_outcomes WHERE origin = '{HISTORY}' GROUP BY source, event_id, as_of ORDER BY ALL
"""
# The draw goes through the open events in random order, so those that it reached stand for them all.
_WEEKS = """
    SELECT source, as_of::DATE AS day, events_per_week, coalesce(open_events * taken / reached, 0) AS pool
    FROM history_attempts LEFT JOIN (
        SELECT source, as_of, count(DISTINCT event_key) AS reached,
            count(DISTINCT event_key) FILTER (left_out IS NULL) AS taken
        FROM history_draws GROUP BY ALL
    ) USING (source, as_of) WHERE complete
"""


@dataclass(frozen=True)
class Supply:
    """What one exchange's past offers in a week."""

    # The events that pass the filters.
    pool: float
    # For a sample of drawn events: the days to the scheduled close, and the markets.
    days: np.ndarray
    markets: np.ndarray
    # The share of matured cases that can be scored.
    usable: float
    # The events a week of each day that has been rebuilt.
    rebuilt: Mapping[date, int]
    measured: bool = True

    @classmethod
    def assumed(cls, longest: float) -> "Supply":
        return cls(500, np.geomspace(1, max(longest, 1), 300), np.tile([1, 1, 4], 100), 0.9, {}, measured=False)

    def gain(self, days: Sequence[date], events_per_week: int, today: date) -> Layout:
        """The matured cases that these days would add to what has been rebuilt."""
        before = np.array([self.rebuilt.get(day, 0) for day in days])
        has, had = (self._drawn(days, asked, today) for asked in (np.maximum(before, events_per_week), before))
        cases, *others = np.maximum(has - had, 0)
        weeks = np.array(list(map(week_number, days)), int)
        return Layout(weeks[cases > 0], cases[cases > 0], *map(np.sum, others))

    def _drawn(self, days: Sequence[date], asked: np.ndarray, today: date) -> np.ndarray:
        """Per day, its matured cases and its part of each count of a `Layout`."""
        chance = np.minimum(asked / max(self.pool, 1), 1)[:, np.newaxis]
        matured = self.days <= np.array([(today - day).days for day in days])[:, np.newaxis]
        weight = self.usable * chance * self.pool * matured / len(self.days)
        # An event can be drawn again in each week that it has left, and is counted the last time.
        again = self.days // WEEK.days
        in_cell = self.markets * (self.markets - 1)
        repeats = 2 * chance * again * self.markets
        each = self.markets, (1 - chance) ** again, in_cell, in_cell + repeats * self.markets, repeats
        return np.array([(weight * one).sum(axis=1) for one in each])


@dataclass(frozen=True)
class Plan:
    """An import of history. `days` are those that it adds cases on, the newest first."""

    sources: tuple[str, ...]
    days: Sequence[date]
    events_per_week: int
    events: int
    # That the test then finds the effect.
    chance: float
    # Whether the supply of events was measured on weeks that are rebuilt already.
    measured: bool


def supplies(home: Home) -> dict[str, Supply]:
    """By source, the one with the most rebuilt cases first."""
    assumed = Supply.assumed(home.settings.capture.follow.max_days_to_close or 365)
    weeks = home.store.remembered(_WEEKS).to_pandas()
    drawn = home.store.remembered(_DRAWN).to_pandas() if len(weeks) else None
    found = {}
    for source in HISTORY_SOURCES:
        own, supply = weeks[weeks["source"] == source], assumed
        if drawn is not None and len(own):
            supply = replace(supply, rebuilt=dict(zip(own["day"], own["events_per_week"], strict=True)))
            supply = replace(supply, pool=own["pool"].mean())
            if len(events := drawn[drawn["source"] == source]) >= _FEWEST_TO_MEASURE:
                over, sample = events[events["matured"]], events.iloc[:: len(events) // 1000 + 1]
                usable = over["scored"].sum() / over["markets"].sum() if len(over) else supply.usable
                supply = Supply(
                    supply.pool, sample["days"].to_numpy(), sample["markets"].to_numpy(), usable, supply.rebuilt
                )
        found[source] = supply
    return dict(sorted(found.items(), key=lambda entry: -len(entry[1].rebuilt) * entry[1].pool))


def history_needed(outlook: Outlook, offered: Mapping[str, Supply], since: datetime | None, today: date) -> Plan | None:
    """The smallest import after `since` that gives the test its power, or else the largest. None if none adds a case.

    It takes more weeks before more events a week, which do less against shared luck, and other exchanges last.
    """
    first = today - MOST_WEEKS * WEEK
    if since:
        first = max(first, (since - timedelta.resolution).date() + timedelta(days=1))
    days, largest = asking_days(first, today - timedelta(days=1))[::-1], None
    for sources, events_per_week in _imports(offered):

        def plan(count: int, sources: tuple[str, ...] = sources, per_week: int = events_per_week) -> Plan:
            gain = reduce(add, (offered[source].gain(days[:count], per_week, today) for source in sources))
            adding = [day for day in days[:count] if week_number(day) in gain.weeks]
            measured = all(offered[source].measured for source in sources)
            return Plan(sources, adding, per_week, round(gain.events), outlook.chance(gain), measured)

        if not (days and (whole := plan(len(days))).events):
            continue
        if (largest := whole).chance >= (power := outlook.settings.power):
            count = bisect_left(range(len(days)), True, lo=1, key=lambda count: _settles(plan(count), power))
            return plan(count)
    return largest


def _settles(plan: Plan, power: float) -> bool:
    return bool(plan.days) and plan.chance >= power


def _imports(offered: Mapping[str, Supply]) -> Iterator[tuple[tuple[str, ...], int]]:
    """Sources and events a week, in the order in which they are tried. No size is much beyond what a week holds."""
    for sources in (tuple(offered)[:1], tuple(offered)):
        pool = max(offered[source].pool for source in sources)
        for smaller, size in zip((0, *_EVENTS_PER_WEEK), _EVENTS_PER_WEEK, strict=False):
            if smaller < pool:
                yield sources, size
