"""Synthetic forecasters of known skill, for the imitation model API. Some see the world itself, and some only read."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import NormalDist
from typing import Any

import orjson

from forecast_assets.questions.answers import QUANTILES
from forecast_assets.sandbox.judge import judged
from forecast_assets.sandbox.model_replies import (
    Scripted,
    choice_answer,
    default_answer,
    options_asked,
    prompt_of,
    quantile_answer,
    research,
)
from forecast_assets.sandbox.pages import reported_chance
from forecast_assets.sandbox.world import World, WorldMarket, quantity_named

# Per model: how far it stretches the true probit, and the noise that it adds. The market's own noise is 0.25.
SKILLS = {
    "synthetic-oracle": (1.0, 0.0),
    "synthetic-noisy": (1.0, 0.7),
    "synthetic-overconfident": (2.5, 1.2),
    "synthetic-guesser": (0.0, 0.8),
}
# It knows only what the snapshots in its prompt, or the results of its tools, say. It alone is no leak judge.
READER = "synthetic-reader"
# These two also go by the reports in their prompt alone. Whenever it finds one, the hasty one is off by `SLIP`, up or
# down at random. That adds its square to the expected Brier score, whatever the truth.
CAREFUL, HASTY = "synthetic-careful", "synthetic-hasty"
SLIP = 0.1
_NOW = re.compile(r"It is now (\d{4}-\d\d-\d\d)")
_ID = re.compile(r"^Id: (\S+)$", re.MULTILINE)
_NORMAL = NormalDist()


def answer(world: World, body: Mapping[str, Any]) -> Scripted:
    """A model's reply to `direct`, `event` or `agent`. Any other prompt gets a well-formed one with no skill."""
    if calls := research(body):
        return calls
    if body.get("model") in (*SKILLS, CAREFUL, HASTY) and (verdicts := judged(body)):
        return verdicts
    # A tool's result is JSON, in which the reports' quotation marks are escaped.
    prompt, model = prompt_of(body).replace('\\"', '"'), body.get("model", "")
    now, ids = _NOW.search(prompt), _ID.findall(prompt)
    if now and ids and model in (*SKILLS, READER, CAREFUL, HASTY):
        asked = _Asked(world, model, prompt, now[1], ids)
        if found := asked.binary() or asked.quantity() or asked.choice():
            return Scripted(text=orjson.dumps(found).decode())
    return default_answer(body)


@dataclass(frozen=True)
class _Asked:
    """One prompt to one model. Each type's method answers it, or gives None if the world has no such question."""

    world: World
    model: str
    prompt: str
    day: str
    ids: list[str]

    def binary(self) -> dict[str, Any] | None:
        entries = [
            {"id": market.market_id} | self._rationale | {"probability": round(self._chance_of_yes(market), 3)}
            for market in filter(None, map(self.world.market, self.ids))
        ]
        if not entries:
            return None
        return {"forecasts": entries} if '{"forecasts":' in self.prompt else entries[0]

    def quantity(self) -> dict[str, Any] | None:
        if self.model not in SKILLS or not (quantity := quantity_named(self.world, self.ids[0])):
            return None
        stretch, noise = SKILLS[self.model]
        truth = quantity.walk.ahead(self._now) if stretch else _NORMAL
        middle = truth.mean + self._draws(self.ids[0]).gauss(0, noise) * truth.stdev
        spread = truth.stdev / (stretch or 1)
        values = [quantity.value(middle + spread * _NORMAL.inv_cdf(level)) for level in QUANTILES]
        return self._rationale | quantile_answer(self.prompt, quantity.form.question_type == "date", values)

    def choice(self) -> dict[str, Any] | None:
        event = self.world.event(self.ids[0]) if self.ids[0].endswith(":choice") else None
        if self.model == READER or not event:
            return None
        weights, draws = dict.fromkeys(options_asked(self.prompt), 0.0), self._draws(self.ids[0])
        for market in event.markets:
            for option in weights.keys() & {market.label, market.question}:
                weights[option] = self._belief(market, draws) + 1e-6
        return self._rationale | choice_answer(weights) if any(weights.values()) else None

    @property
    def _now(self) -> datetime:
        return datetime.fromisoformat(self.day).replace(tzinfo=UTC)

    @property
    def _rationale(self) -> dict[str, Any]:
        return {"rationale": f"A synthetic answer by {self.model}."}

    def _draws(self, market_id: str) -> random.Random:
        return random.Random(f"{self.model} {self.day} {market_id}")

    def _chance_of_yes(self, market: WorldMarket) -> float:
        if self.model == READER:
            return reported_chance(self.prompt, market) or 0.5
        return self._belief(market, self._draws(market.market_id))

    def _reading(self, market: WorldMarket, draws: random.Random) -> float:
        if (reported := reported_chance(self.prompt, market)) is None:
            return 0.5
        # Both leave room for a slip either way.
        chance = min(max(reported, SLIP + 0.01), 0.99 - SLIP)
        return chance + draws.choice((-SLIP, SLIP)) if self.model == HASTY else chance

    def _belief(self, market: WorldMarket, draws: random.Random) -> float:
        """What it read, or else the true chance, stretched and shifted by noise as the model's skill says."""
        if self.model not in SKILLS:
            return self._reading(market, draws)
        stretch, noise = SKILLS[self.model]
        truth = min(max(market.probability(self._now), 0.005), 0.995)
        return _NORMAL.cdf(stretch * _NORMAL.inv_cdf(truth) + draws.gauss(0, noise))
