"""The imitation model's answers to choice, numeric and date questions."""

import json
import random
import re
from datetime import datetime
from statistics import NormalDist
from typing import Any

from forecast_assets.questions.answers import QUANTILES
from forecast_assets.questions.numeric_range import as_date, as_number
from forecast_assets.sandbox.quantities import quantity_named
from forecast_assets.sandbox.world import World

_OPTION = re.compile(r'^- ("(?:[^"\\]|\\.)*")', re.MULTILINE)
_RANGE = re.compile(r"^The question's range is (.+?) to (.+?)\. The", re.MULTILINE)
_UNIT = re.compile(r"^The outcome is a number, in (.+)\.$", re.MULTILINE)
_CHOICE = "Exactly one of these options will come true:"
_NORMAL = NormalDist()


def unskilled_answer(prompt: str, chance: random.Random) -> dict[str, Any] | None:
    """A valid answer to whatever options or range a prompt describes. None if it describes neither."""
    if options := _options(prompt):
        return _choice({option: chance.uniform(0.1, 1) for option in options})
    if not (found := _RANGE.search(prompt)):
        return None
    date = "The outcome is a date." in prompt
    low, high = (
        as_number(datetime.fromisoformat(end.removesuffix(" UTC"))) if date else float(end) for end in found.groups()
    )
    middle = chance.uniform(0.3, 0.7)
    return _quantiles(prompt, date, [low + (high - low) * (middle + (level - 0.5) / 2) for level in QUANTILES])


def skilled_answer(
    world: World, market_id: str, prompt: str, now: datetime, skill: tuple[float, float], chance: random.Random
) -> dict[str, Any] | None:
    """The truth at `now`, sharpened and shifted by noise as `skill` says. None for any question but the world's own."""
    stretch, noise = skill
    if quantity := quantity_named(world, market_id):
        truth = quantity.walk.ahead(now) if stretch else _NORMAL
        middle, spread = truth.mean + chance.gauss(0, noise) * truth.stdev, truth.stdev / (stretch or 1)
        values = [quantity.value(middle + spread * _NORMAL.inv_cdf(level)) for level in QUANTILES]
        return _quantiles(prompt, quantity.form.question_type == "date", values)
    if not (market_id.endswith(":choice") and (event := world.event(market_id))):
        return None
    weights = dict.fromkeys(_options(prompt), 0.0)
    for market in event.markets:
        probit = _NORMAL.inv_cdf(min(max(market.probability(now), 0.005), 0.995))
        for option in weights.keys() & {market.label, market.question}:
            weights[option] = _NORMAL.cdf(stretch * probit + chance.gauss(0, noise)) + 1e-6
    return _choice(weights) if any(weights.values()) else None


def _options(prompt: str) -> list[str]:
    return (
        [json.loads(option) for option in _OPTION.findall(prompt.rpartition(_CHOICE)[2])] if _CHOICE in prompt else []
    )


def _choice(weights: dict[str, float]) -> dict[str, Any]:
    return {"probabilities": {option: round(weight / sum(weights.values()), 4) for option, weight in weights.items()}}


def _quantiles(prompt: str, date: bool, values: list[float]) -> dict[str, Any]:
    written = [as_date(round(value)).isoformat() if date else value for value in values]
    unit = _UNIT.search(prompt)
    return ({"unit": unit[1]} if unit else {}) | {"quantiles": dict(zip(map(str, QUANTILES), written, strict=True))}
