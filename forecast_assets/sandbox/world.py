"""A seeded, endless world of invented events whose true probabilities are known at every instant.

Each event has hidden random walks that end when it is decided. A market is YES if its walk ends inside its range, so
its true probability is a normal integral: exactly calibrated, and coherent across an event's markets.
"""

import math
import random
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import NormalDist
from typing import NamedTuple

from forecast_assets.questions.case import Market
from forecast_assets.questions.distributions import GRID
from forecast_assets.utils.clock import start_of

START = datetime(2026, 1, 5, tzinfo=UTC)
SOURCES = ("kalshi", "manifold", "polymarket", "metaculus")
# Per domain: a thing that may happen, and a quantity that is measured.
TOPICS = {
    "Politics": ("council pass its election bill", "election turnout"),
    "Sports": ("football team win the league final", "football score"),
    "Entertainment": ("film win the festival award", "box office"),
    "Science & Technology": ("rocket reach orbit", "satellite count"),
    "Finance": ("stock reach a record high", "stock price"),
    "Economics": ("central bank cut interest rates", "inflation index"),
    "Climate & Weather": ("coast be hit by a hurricane", "rainfall total"),
    "Health": ("vaccine be approved", "measles case count"),
    "Other": ("ferry resume service", "ferry passenger count"),
}
SETTLING = timedelta(hours=2)
_SYLLABLES = [consonant + vowel for consonant in "bdklmrtv" for vowel in "aeio"]
_NAME = re.compile(r"\b((?:[bdklmrtv][aeio]){4})nd\b", re.IGNORECASE)
_NAMES = len(_SYLLABLES) ** 4
_SCRAMBLE = 648_391
_NORMAL = NormalDist()
# The range covers this many standard deviations of the walk's end each way, so that a few outcomes lie beyond it.
_HALF_RANGE = 2
_CROWD_NOISE = 0.25


@dataclass(frozen=True)
class Walk:
    """A Brownian motion with one step a day, whose end is a standard normal draw."""

    seed: str
    start: datetime
    end: datetime

    @cached_property
    def _positions(self) -> list[float]:
        steps, draw = math.ceil((self.end - self.start) / timedelta(days=1)), random.Random(self.seed)
        return [0.0, *accumulate(draw.gauss(0, steps**-0.5) for _ in range(steps))]

    def ahead(self, at: datetime) -> NormalDist:
        """The distribution of its end, given its steps by then."""
        steps = len(self._positions) - 1
        taken = steps if at >= self.end else max(0, (at - self.start).days)
        return NormalDist(self._positions[taken], math.sqrt(1 - taken / steps))

    def chance_between(self, low: float, high: float, at: datetime) -> float:
        ahead = self.ahead(at)
        return float(low <= ahead.mean < high) if at >= self.end else ahead.cdf(high) - ahead.cdf(low)


class Book(NamedTuple):
    """A market's trading as it has stood `since`. An empty book has a bid of 0 and an ask of 1."""

    since: datetime
    bid: float
    ask: float
    # The last trade's price, or 0 before the first.
    last: float
    # Both count from the opening.
    volume: float
    traders: int


@dataclass(frozen=True)
class WorldMarket:
    event: "WorldEvent" = field(repr=False, compare=False)
    # The exchange's own id.
    key: str
    question: str
    # What distinguishes it from its siblings, such as "Above 120". Empty if it has none.
    label: str
    walk: Walk
    low: float
    high: float

    @property
    def market_id(self) -> str:
        return f"{self.event.source}:{self.key}"

    @property
    def rules(self) -> str:
        return f"Resolves YES if the official {self.event.subject} bulletin says so. This market is synthetic."

    @property
    def opened_at(self) -> datetime:
        return self.event.opened_at

    def wording(self, at: datetime) -> tuple[str, str]:
        """The question and the rules, as they read then."""
        return self.question, self.rules

    def probability(self, at: datetime) -> float:
        """The true chance of YES given all that has happened by then: 0 or 1 from the event's `decided_at` on."""
        return self.walk.chance_between(self.low, self.high, at)

    def price(self, at: datetime) -> float:
        """That day's market price: the true probability with some noise, in whole cents."""
        truth = min(max(self.probability(at), 0.005), 0.995)
        noise = random.Random(f"{self.walk.seed} {self.key} {at.date()}").gauss(0, 0.25)
        return min(max(round(_NORMAL.cdf(_NORMAL.inv_cdf(truth) + noise), 2), 0.02), 0.98)

    def book(self, at: datetime) -> Book:
        price = self.price(at)
        traders = 3 + self.event.number * 7 % 40 + 2 * (at.date() - self.opened_at.date()).days
        return Book(at, round(price - 0.01, 2), round(price + 0.01, 2), price, traders * 37.5, traders)

    @cached_property
    def books(self) -> list[Book]:
        """Every change of the book until trading ends, oldest first."""
        steps = [self.opened_at + timedelta(days=day) for day in range((self.event.close_at - self.opened_at).days + 2)]
        moments = {*steps, *(start_of(step.date()) for step in steps[1:]), self.event.decided_at}
        return [self.book(at) for at in sorted(moments) if at <= min(self.event.close_at, self.settled_at)]

    @property
    def outcome(self) -> int:
        return int(self.probability(self.event.decided_at))

    @property
    def settled_at(self) -> datetime:
        """As on real exchanges, a YES settles as soon as it is known, and a NO waits for the scheduled close."""
        early = self.outcome and self.event.settles_early
        return (self.event.decided_at if early else self.event.close_at) + SETTLING


@dataclass(eq=False, kw_only=True)
class WorldEvent:
    number: int
    source: str
    # The exchange's own id.
    key: str
    # An invented place name that no other event has. It occurs in the title and in every question.
    subject: str
    domain: str
    kind: str
    title: str = ""
    opened_at: datetime
    close_at: datetime
    # When the result becomes public. For some events that is days before the close: pages may then leak it.
    decided_at: datetime
    settles_early: bool
    # Called off: the exchange settles it with no outcome.
    void: bool
    markets: tuple[WorldMarket, ...] = ()
    # Kalshi's group of events.
    series: str = "SBX"

    @property
    def event_id(self) -> str:
        return f"{self.source}:{self.key}"


class World:
    """The same seed gives the same world. Events open at a steady rate for ever, and last 3 to 21 days."""

    # Events open from this long before the start, so that the first day already has a full list.
    lead = timedelta(days=14)

    def __init__(
        self, seed: int = 0, events_per_day: float = 12, sources: tuple[str, ...] = SOURCES, start: datetime = START
    ) -> None:
        self.seed, self.events_per_day, self.sources, self.start = seed, events_per_day, sources, start
        self._events: dict[int, WorldEvent] = {}

    def events(self, at: datetime) -> list[WorldEvent]:
        """Every event that has opened by then, oldest first, closed ones included."""
        return [self.numbered(number) for number in self.numbers(at)]

    def numbers(self, at: datetime, source: str | None = None) -> range:
        """The numbers of the events that have opened by then, on every exchange or on one."""
        opened = range(bisect_right(range(_NAMES), at, key=self._opening))
        if source is None:
            return opened
        return opened[self.sources.index(source) :: len(self.sources)] if source in self.sources else range(0)

    def numbered(self, number: int) -> WorldEvent:
        if number not in self._events:
            self._events[number] = self._invent(number)
        return self._events[number]

    def event(self, event_id: str) -> WorldEvent | None:
        """The event with this id, with or without its source. A market's id gives the market's event."""
        digits = re.search(r"\d{7}", event_id)
        return self.numbered(int(digits[0]) - 1_000_000) if digits and int(digits[0]) >= 1_000_000 else None

    def market(self, market_id: str) -> WorldMarket | None:
        event = self.event(market_id)
        return next((m for m in event.markets if market_id in (m.market_id, m.key)), None) if event else None

    def mentioned_in(self, text: str) -> list[WorldEvent]:
        """The events whose subject a query, page or prompt names, in order of first mention."""
        return [self.numbered(_number_of(name)) for name in subjects_in(text)]

    def _opening(self, number: int) -> datetime:
        return self.start - self.lead + timedelta(seconds=int(number * 86_400 / self.events_per_day))

    def _invent(self, number: int) -> WorldEvent:
        draw = random.Random(f"{self.seed} {number}")
        source = self.sources[number % len(self.sources)]
        opened_at = self._opening(number)
        close_at = opened_at + timedelta(hours=draw.randint(3 * 24, 21 * 24))
        early = draw.random() < 0.2
        grouped = source in ("kalshi", "polymarket") and draw.random() < 0.6
        event = WorldEvent(
            number=number,
            source=source,
            key={"kalshi": "SBX-", "manifold": "sbx"}.get(source, "") + str(1_000_000 + number),
            subject=_name_of(number),
            domain=draw.choice(list(TOPICS)),
            kind=draw.choice(("mutually_exclusive", "ladder", "non_exclusive")) if grouped else "non_exclusive",
            opened_at=opened_at,
            close_at=close_at,
            decided_at=close_at - timedelta(hours=draw.randint(24, 48) if early else 0),
            settles_early=early and draw.random() < 0.5,
            void=draw.random() < 0.03,
        )
        day = f"{close_at:%B} {close_at.day}"
        add_markets(event, draw.randint(2, 4) if grouped else 1, day, draw, f"{self.seed} {number}")
        return event


def subjects_in(text: str) -> list[str]:
    return list(dict.fromkeys(map(str.lower, _NAME.findall(text))))


def add_markets(event: WorldEvent, count: int, day: str, draw: random.Random, seed: str) -> None:
    happening, quantity = TOPICS[event.domain]
    measured = f"the {event.subject} {quantity}"
    cuts = sorted(draw.sample(range(80, 121, 4), count))
    ranges: list[tuple[str, float, float]]
    if event.kind == "ladder":
        event.title = f"How high will {measured} be on {day}?"
        ranges = [(f"Above {cut}", cut, math.inf) for cut in cuts]
    elif event.kind == "mutually_exclusive":
        event.title = f"Where will {measured} be on {day}?"
        ranges = [(_between(low, high), low, high) for low, high in pairwise([-math.inf, *cuts[1:], math.inf])]
    else:
        event.title = f"Will the {event.subject} {happening} by {day}?"
        labels = ("North", "South", "East", "West")[:count] if count > 1 else ("",)
        ranges = [(label, draw.gauss(105, 14), math.inf) for label in labels]

    markets = []
    for place, (label, low, high) in enumerate(ranges):
        if event.kind == "non_exclusive":
            question = f"Will the {f'{label} {event.subject}'.strip()} {happening} by {day}?"
        else:
            question = f"Will {measured} be {label.lower()} on {day}?"
        walk = Walk(f"{seed} walk {place if event.kind == 'non_exclusive' else 0}", event.opened_at, event.decided_at)
        key = event.key + {"kalshi": f"-M{place}", "polymarket": str(place)}.get(event.source, "")
        markets.append(WorldMarket(event, key, question, label, walk, (low - 100) / 20, (high - 100) / 20))
    event.markets = tuple(markets)


def _between(low: float, high: float) -> str:
    return f"Under {high}" if low == -math.inf else f"{low} or more" if high == math.inf else f"From {low} to {high}"


def _name_of(number: int) -> str:
    code = (number + 1) * _SCRAMBLE % _NAMES
    return ("".join(_SYLLABLES[code >> shift & 31] for shift in (0, 5, 10, 15)) + "nd").capitalize()


def _number_of(syllables: str) -> int:
    code = sum(_SYLLABLES.index(syllables[2 * place : 2 * place + 2]) << 5 * place for place in range(4))
    return (code * pow(_SCRAMBLE, -1, _NAMES) - 1) % _NAMES


@dataclass(frozen=True)
class WorldQuantity:
    """The numeric or date question that goes with a Metaculus event. Its outcome is where a walk of its own ends."""

    event: WorldEvent
    key: str
    form: Market
    walk: Walk

    def value(self, end_of_walk: float) -> float:
        return self.form.scale.value(0.5 + end_of_walk / (2 * _HALF_RANGE))

    @property
    def outcome(self) -> float:
        return self.value(self.walk.ahead(self.walk.end).mean)

    @property
    def settled_at(self) -> datetime:
        return self.event.close_at + SETTLING

    def crowd(self, at: datetime) -> list[float]:
        """That day's CDF: the true one, shifted by some noise."""
        truth = self.walk.ahead(min(at, self.walk.end - timedelta(seconds=1)))
        shift = random.Random(f"{self.walk.seed} {at.date()}").gauss(0, _CROWD_NOISE)
        belief = NormalDist(truth.mean + shift * truth.stdev, truth.stdev)
        return [round(belief.cdf(_HALF_RANGE * (2 * position - 1)), 6) for position in GRID.tolist()]


def quantity_of(world: World, event: WorldEvent) -> WorldQuantity:
    """In turn a date, a number on an even scale, and one on a logarithmic scale."""
    key, turn = f"{event.key}0", event.number // len(world.sources) % 3
    market_id, day = f"{event.source}:{key}", f"{event.close_at:%B} {event.close_at.day}"
    if turn == 0:
        question = f"For what date will the {event.subject} hearing be scheduled, as of {day}?"
        first, last = (event.close_at + timedelta(days=days) for days in (30, 130))
        form = Market(market_id=market_id, question=question, question_type="date", range_min=first, range_max=last)
    else:
        low, high, zero_point = (60, 140, None) if turn == 1 else (10, 1000, 0)
        form = Market(
            market_id=market_id,
            question=f"What will the {event.subject} {TOPICS[event.domain][1]} be on {day}?",
            question_type="numeric",
            range_min=low,
            range_max=high,
            zero_point=zero_point,
            unit="points",
        )
    walk = Walk(f"{world.seed} {event.number} quantity", event.opened_at, event.close_at)
    return WorldQuantity(event, key, form, walk)


def quantity_named(world: World, market_id: str) -> WorldQuantity | None:
    event = world.event(market_id)
    if event and event.source == "metaculus" and market_id == f"{event.event_id}0":
        return quantity_of(world, event)
    return None
