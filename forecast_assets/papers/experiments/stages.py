"""The backtests that an experiment consists of, in order."""

from collections.abc import Iterator

from forecast_assets.backtesting.backtest import Backtest
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.prompt_tests import PromptTests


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
