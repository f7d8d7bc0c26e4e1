"""How many weeks of rebuilt history would settle a comparison. docs/statistics.md has the method."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

import numpy as np
from scipy.special import ndtr

from forecast_assets.evaluation.paired import look_alpha
from forecast_assets.evaluation.power import Noise, SampleShape
from forecast_assets.evaluation.variance import calendar_weeks
from forecast_assets.home import Home
from forecast_assets.imports.history.weeks import EVENTS_PER_WEEK, WEEK, asking_days
from forecast_assets.markets.sources import HISTORY_SOURCES
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.tables.common import HISTORY

# Further back, the exchanges were too small for the supply of today to be a guide.
MOST_WEEKS = 104
_EVENTS_PER_WEEK = (EVENTS_PER_WEEK, 500, 1000, 2000)
_FEWEST_TO_MEASURE = 100
# The standard deviation of the test's margin between like samples, as a share of it.
_MARGIN_VARIES = 0.2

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
class Outlook:
    """A comparison that more cases could join, if its leader is truly better by `effect`."""

    noise: Noise
    effect: float
    settings: EvaluationSettings
    # Whether the next look gets the sequential test, and how many pairs it is corrected for.
    sequential: bool = False
    family: int = 1
    # The cases that have been scored, and those that are here and have yet to be asked.
    scored: SampleShape = field(default_factory=SampleShape)
    unasked: SampleShape = field(default_factory=SampleShape)

    def chance(self, more: SampleShape | None = None) -> float:
        """That the leader is then the winner."""
        new, noise = self.unasked + (more or SampleShape()), self.noise.for_history()
        whole, alpha = self.scored + new, self.settings.alpha / self.family
        if whole.events < self.settings.min_events or (test := noise.expected_test(whole, self.settings)).few_dates:
            return 0.0
        if (margin := test.margin(look_alpha(whole.events, alpha) if self.sequential else alpha)) is None:
            return 0.0
        # The new cases move the lead. The margin is uncertain too, since the noise is measured, now and by the test.
        by_event, _, luck = noise.variances(new)
        of_lead = (by_event + luck) * (new.cases / whole.cases) ** 2
        of_margin = margin**2 * (noise.uncertainty**2 / 4 + _MARGIN_VARIES**2)
        return float(ndtr((self.effect - margin) / np.sqrt(of_lead + of_margin)))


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

    def gain(self, days: Sequence[date], events_per_week: int, today: date) -> np.ndarray:
        """What each day would add to what has been rebuilt, for `layout_of`."""
        before = np.array([self.rebuilt.get(day, 0) for day in days])
        has, had = (self._drawn(days, asked, today) for asked in (np.maximum(before, events_per_week), before))
        return np.maximum(has - had, 0)

    def _drawn(self, days: Sequence[date], asked: np.ndarray, today: date) -> np.ndarray:
        """Per day, its matured cases and its part of each count of a `SampleShape`."""
        chance = np.minimum(asked / max(self.pool, 1), 1)[:, np.newaxis]
        matured = self.days <= np.array([(today - day).days for day in days])[:, np.newaxis]
        weight = self.usable * chance * self.pool * matured / len(self.days)
        # An event can be drawn again in each week that it has left, and is counted the last time.
        again = self.days // WEEK.days
        in_cell = self.markets * (self.markets - 1)
        repeats = 2 * chance * again * self.markets
        each = self.markets, (1 - chance) ** again, in_cell, in_cell + repeats * self.markets, repeats
        return np.array([(weight * one).sum(axis=1) for one in each])


def layout_of(days: Sequence[date], gain: np.ndarray) -> SampleShape:
    weeks, (cases, *others) = calendar_weeks(np.array(days, "datetime64[D]")), gain
    return SampleShape(weeks[cases > 0], cases[cases > 0], *map(np.sum, others))


@dataclass(frozen=True)
class Plan:
    """An import of history. `days` are those that it adds cases on, the newest first."""

    sources: tuple[str, ...]
    days: Sequence[date]
    events_per_week: int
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
    mondays, largest = asking_days(first, today - timedelta(days=1))[::-1], None
    for sources, events_per_week in _imports(offered) if mondays else ():
        gain = np.sum([offered[source].gain(mondays, events_per_week, today) for source in sources], axis=0)
        days, gain = [day for day, cases in zip(mondays, gain[0], strict=True) if cases], gain[:, gain[0] > 0]
        if not days:
            continue
        count, chance = _fewest_days(outlook, days, gain)
        measured = all(offered[source].measured for source in sources)
        largest = Plan(sources, days[:count], events_per_week, chance, measured)
        if chance >= outlook.settings.power:
            break
    return largest


def _fewest_days(outlook: Outlook, days: Sequence[date], gain: np.ndarray) -> tuple[int, float]:
    """How many of the first days give the test its power, or else all, and the chance that they give."""

    def chance(count: int) -> float:
        return outlook.chance(layout_of(days[:count], gain[:, :count]))

    count = len(days)
    if chance(count) >= outlook.settings.power:
        count = bisect_left(range(count), outlook.settings.power, lo=1, key=chance)
    return count, chance(count)


def _imports(offered: Mapping[str, Supply]) -> Iterator[tuple[tuple[str, ...], int]]:
    """Sources and events a week, in the order in which they are tried. No size is much beyond what a week holds."""
    for sources in (tuple(offered)[:1], tuple(offered)):
        pool = max(offered[source].pool for source in sources)
        for smaller, size in zip((0, *_EVENTS_PER_WEEK), _EVENTS_PER_WEEK, strict=False):
            if smaller < pool:
                yield sources, size
