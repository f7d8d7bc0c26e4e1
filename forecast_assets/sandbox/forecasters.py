"""Synthetic forecasters of known skill, for the imitation model API: they read the world, not the prompt's evidence."""

import random
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from statistics import NormalDist
from typing import Any

import orjson

from forecast_assets.sandbox.model_replies import Scripted, default_answer, prompt_of
from forecast_assets.sandbox.world import World

# Per model: how far it stretches the true probit, and the noise that it adds. The market's own noise is 0.25.
SKILLS = {
    "synthetic-oracle": (1.0, 0.0),
    "synthetic-noisy": (1.0, 0.7),
    "synthetic-overconfident": (2.5, 1.2),
    "synthetic-guesser": (0.0, 0.8),
}
_DIRECT_PROMPT = re.compile(r"It is now (\d{4}-\d\d-\d\d).*?^Id: (\S+)$", re.DOTALL | re.MULTILINE)
_NORMAL = NormalDist()


def answer(world: World, body: Mapping[str, Any]) -> Scripted:
    """A model's reply to the `direct` strategy. Any other prompt gets a well-formed reply with no skill in it."""
    asked, model = _DIRECT_PROMPT.search(prompt_of(body)), body.get("model", "")
    market = asked and world.market(asked[2])
    if not asked or not market or model not in SKILLS:
        return default_answer(body)
    stretch, noise = SKILLS[model]
    truth = min(max(market.probability(datetime.fromisoformat(asked[1]).replace(tzinfo=UTC)), 0.005), 0.995)
    error = random.Random(f"{model} {asked[1]} {asked[2]}").gauss(0, noise)
    probability = round(_NORMAL.cdf(stretch * _NORMAL.inv_cdf(truth) + error), 3)
    reply = {"id": market.market_id, "rationale": f"A synthetic answer by {model}.", "probability": probability}
    return Scripted(text=orjson.dumps(reply).decode())
