"""Strategies do what they are for, in a world whose truth is known."""

import json
import re
from datetime import timedelta

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.markets.capture import capture
from forecast_assets.markets.following import followed_today
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.forecasters import answer
from forecast_assets.sandbox.home import MORNING, sandbox_in, serving, set_clock
from forecast_assets.sandbox.judge import judged
from forecast_assets.sandbox.model_api import prompt_of
from forecast_assets.sandbox.pages import reported_chance
from forecast_assets.sandbox.world import START, World


def test_calibration_helps_the_overconfident_and_context_helps_a_reader(home):
    world = World(sources=("kalshi", "polymarket"))

    def reading(body):
        if verdicts := judged(body):
            return verdicts
        prompt = prompt_of(body)
        chance = reported_chance(prompt, world.market(re.search(r"^Id: (\S+)", prompt, re.MULTILINE)[1]))
        return json.dumps({"probability": 0.5 if chance is None else chance})

    def certain(body):
        """Some skill, stated as near certainty."""
        return json.dumps({"probability": 0.99 if json.loads(answer(world, body).text)["probability"] > 0.5 else 0.01})

    with serving(sandbox_in(home), world) as sandbox:
        home = sandbox.home
        sandbox.models.answer = lambda body: reading(body) if body["model"] == "synthetic-guesser" else certain(body)
        # The first visit's cases have settled by the second, and the second's by the third.
        for days in (0, 23, 46):
            set_clock(home.path, START + MORNING + timedelta(days=days))
            capture(home)
            resolve(home)
            if not days:
                take_snapshots(home, followed_today(home)[:8], [])
        refresh_cases(home)

        def briers(strategies, model, where):
            where = f"question_type = 'binary' AND {where}"
            backtest = Backtest(home, BacktestRequest(forecaster_names(home, [model], strategies), where))
            for name in backtest.forecasters:
                backtest.run(name)
            scores = home.store.frame("FROM scores")
            shared = (
                scores[scores["model"] == model].pivot(index="case_id", columns="strategy", values="brier").dropna()
            )
            assert len(shared) >= 10
            return shared.mean()

        bold = briers(["direct[calibrate=shrinkage]", "direct[calibrate=platt]"], "synthetic-noisy", "true")
        reader = briers(["direct", "direct[context=extractive]"], "synthetic-guesser", "snapshots > 0")

    assert max(bold["direct[calibrate=shrinkage]"], bold["direct[calibrate=platt]"]) < bold["direct"] - 0.005
    assert reader["direct[context=extractive]"] < reader["direct"] - 0.03
