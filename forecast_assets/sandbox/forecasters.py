"""Synthetic forecasters of known skill, for the imitation model API. All but one look at the world itself."""

import random
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from statistics import NormalDist
from typing import Any

import orjson

from forecast_assets.sandbox.model_replies import Scripted, default_answer, prompt_of
from forecast_assets.sandbox.pages import reported_chance
from forecast_assets.sandbox.world import World, WorldMarket

# Per model: how far it stretches the true probit, and the noise that it adds. The market's own noise is 0.25.
SKILLS = {
    "synthetic-oracle": (1.0, 0.0),
    "synthetic-noisy": (1.0, 0.7),
    "synthetic-overconfident": (2.5, 1.2),
    "synthetic-guesser": (0.0, 0.8),
}
# It knows only what the snapshots in its prompt say.
READER = "synthetic-reader"
_DIRECT_PROMPT = re.compile(r"It is now (\d{4}-\d\d-\d\d).*?^Id: (\S+)$", re.DOTALL | re.MULTILINE)
_NORMAL = NormalDist()


def answer(world: World, body: Mapping[str, Any]) -> Scripted:
    """A model's reply to the `direct` strategy. Any other prompt gets a well-formed reply with no skill in it."""
    asked, model = _DIRECT_PROMPT.search(prompt_of(body)), body.get("model", "")
    market = asked and world.market(asked[2])
    if market and model == READER:
        return _reply(model, market, reported_chance(prompt_of(body), market) or 0.5)
    if not asked or not market or model not in SKILLS:
        return default_answer(body)
    stretch, noise = SKILLS[model]
    truth = min(max(market.probability(datetime.fromisoformat(asked[1]).replace(tzinfo=UTC)), 0.005), 0.995)
    error = random.Random(f"{model} {asked[1]} {asked[2]}").gauss(0, noise)
    return _reply(model, market, _NORMAL.cdf(stretch * _NORMAL.inv_cdf(truth) + error))


def _reply(model: str, market: WorldMarket, chance: float) -> Scripted:
    reply = {"id": market.market_id, "rationale": f"A synthetic answer by {model}.", "probability": round(chance, 3)}
    return Scripted(text=orjson.dumps(reply).decode())
