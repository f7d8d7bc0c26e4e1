"""The numeric or date question that goes with each of the world's Metaculus events."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import NormalDist

from forecast_assets.questions.case import Market
from forecast_assets.questions.distributions import GRID
from forecast_assets.sandbox.world import TOPICS, Walk, World, WorldEvent

# The range covers this many standard deviations of the walk's end each way, so that a few outcomes lie beyond it.
_HALF_RANGE = 2
_CROWD_NOISE = 0.25


@dataclass(frozen=True)
class WorldQuantity:
    """Its outcome is where a walk of its own ends."""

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
        return self.event.close_at + timedelta(hours=2)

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
