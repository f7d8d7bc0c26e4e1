"""A scripted model and hand-made cases, for testing strategies with no server and no archive."""

import asyncio
import math
from pathlib import Path

from forecast_assets.llm.messages import Reply
from forecast_assets.llm.model import Model
from forecast_assets.questions.case import Case, Market
from forecast_assets.settings import Settings
from forecast_assets.strategies.registry import Registry
from forecast_assets_tests.archives import START


class Script:
    """`answer(prompt, sample index)` gives text, a `Reply`, or a number that becomes Yes and No log-probabilities."""

    def __init__(self, answer, window=None):
        self.answer = answer
        self.model = Model("scripted", self, window)
        self.in_flight = self.most_in_flight = 0

    async def complete(self, request):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        for _ in range(10):
            await asyncio.sleep(0)
        self.in_flight -= 1
        said = self.answer(request.messages[-1]["content"], request.sample)
        if isinstance(said, float):
            return Reply(text="Yes", logprobs=(("Yes", {"Yes": math.log(said / 2), "No": math.log((1 - said) / 2)}),))
        return Reply(text=said) if isinstance(said, str) else said

    def run(self, strategy, case):
        return asyncio.run(strategy.answer(case, strategy.tuned(self.model)))

    def prompts(self, step):
        return [call.request.messages[-1]["content"] for call in self.model.calls if call.step == step]


def named(name, folder=Path(), **tables):
    return Registry(Settings(strategies=tables), folder).strategy(name)


def a_case(name="a", question=None, **fields):
    market = Market(market_id=f"test:{name}", question=question or f"Will {name} happen?")
    return Case(**{"case_id": name, "as_of": START, "market": market, "event_id": name, "source": "test"} | fields)
