"""The backtests that an experiment consists of, in order.

Self-reflection has a second stage: every prompt that was learned, and the control, on the held-out cases. Those
forecasters cannot be made until their prompts are stored, so they run after the learners, on what is left of the
budget. Their names and their cost follow from the archive beforehand.
"""

import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from forecast_assets.backtesting.backtest import Backtest
from forecast_assets.backtesting.budgets import CostEstimate, estimate
from forecast_assets.backtesting.learning import Curriculum
from forecast_assets.errors import ForecastError
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.presets import MOST_SAMPLES
from forecast_assets.strategies import names
from forecast_assets.strategies.base import Usage


@dataclass(frozen=True)
class PromptTest:
    forecaster: str
    prompt_id: str
    # On all the held-out cases, whether answered yet or not.
    whole: CostEstimate


class PromptTests:
    """The two stages of self-reflection, and how they share the budget."""

    def __init__(self, learners: Backtest, control: bool) -> None:
        self.home, self.learners = learners.home, learners
        curricula = filter(None, map(learners.curriculum, learners.forecasters))
        self.tests = [test for found in curricula if found.time_blind for test in self._tests_of(found, control)]

    @cached_property
    def estimates(self) -> dict[str, CostEstimate]:
        """Per forecaster, what its missing cases should take."""
        return {test.forecaster: test.whole for test in self.tests} | self._of_stored_prompts(None).estimates()

    @cached_property
    def affordable(self) -> float:
        """The share of the held-out cases that every prompt can be tested on, once training is paid for."""
        both = [*self.learners.estimates().values(), *self.estimates.values()]
        training = sum((e.cost_usd or 0) * e.training.calls / e.usage.calls for e in both if e.usage.calls)
        testing = sum(expected.cost_usd or 0 for expected in both) - training
        return min(max(self.learners.cap.limit_usd - training, 0) / testing, 1) if testing > 0 else 1

    def first_stage(self) -> Backtest:
        """The learners, with the budget less what the second stage will need."""
        reserved = self.affordable * sum(expected.cost_usd or 0 for expected in self.estimates.values())
        return Backtest(self.home, replace(self.learners.request, budget_usd=self.learners.cap.limit_usd - reserved))

    def second_stage(self) -> Backtest:
        """Call it once the first stage has run."""
        cap = self.learners.cap
        return self._of_stored_prompts(max(cap.limit_usd - self.home.ledger.spent(cap.scope), 0))

    def _of_stored_prompts(self, budget_usd: float | None) -> Backtest:
        stored = set(self.home.store.query("SELECT prompt_id FROM prompts")[0].to_pylist())
        ready = tuple(test.forecaster for test in self.tests if test.prompt_id in stored)
        request = replace(self.learners.request, forecasters=ready, budget_usd=budget_usd, scope=secrets.token_hex(8))
        return Backtest(self.home, request)

    def _tests_of(self, curriculum: Curriculum, control: bool) -> list[PromptTest]:
        learner, updates = curriculum.learner, curriculum.updates
        once = estimate(self.home, curriculum.forecaster, self.learners.cases, Usage())
        if not once.cases or len(updates) == 1:
            lacking = "train on" if once.cases else "test on"
            raise ForecastError(
                f"The split leaves {curriculum.forecaster.name} no case to {lacking}. Take more events."
            )
        model, strategy = names.model_and_strategy(curriculum.forecaster.name)
        base, options = names.parse(strategy)

        def test(prompt_id: str, times: float = 1, **more: int) -> PromptTest:
            name = names.spelled(base, {**options, "prompt_id": prompt_id, **more})
            whole = CostEstimate(once.cases, once.usage * times, once.cost_usd and once.cost_usd * times)
            return PromptTest(f"{model}/{name}", prompt_id, whole)

        tests = [test(update.id) for update in updates]
        if control:
            training = sum(learner.learning_usage(update.lessons).calls for update in updates[1:])
            samples = min(learner.options.samples + math.ceil(training / once.cases), MOST_SAMPLES)
            tests.append(test(updates[0].id, samples / learner.options.samples, samples=samples))
        return tests


def prompt_tests(experiment: Experiment) -> PromptTests | None:
    learners, preset = experiment.backtest, experiment.preset
    return PromptTests(learners, experiment.settings.control) if preset and preset.tests_every_prompt else None


def stages(experiment: Experiment) -> Iterator[Backtest]:
    """Run each before asking for the next, which may test what it learned. The experiment is recorded at the end."""
    forecasters: list[str] = []
    tests = prompt_tests(experiment)
    for plan in (tests.first_stage, tests.second_stage) if tests else (lambda: experiment.backtest,):
        yield (stage := plan())
        forecasters += stage.forecasters
    experiment.record(forecasters)
