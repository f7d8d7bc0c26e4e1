"""Runs an experiment, or prints what it would take."""

from forecast_assets.api.runs import Runs
from forecast_assets.backtesting.backtest import Backtest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.cli.backtests import print_plan, run_forecasters
from forecast_assets.cli.findings import print_findings
from forecast_assets.cli.leaderboard import print_leaderboard, print_results
from forecast_assets.cli.output import paragraph, say
from forecast_assets.evaluation.filtered import results_of_run
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.stages import prompt_tests, stages


def print_experiment_plan(experiment: Experiment, every: bool = False) -> None:
    refresh_cases(experiment.home)
    tests = prompt_tests(experiment)
    _print_design(experiment)
    if tests:
        print_plan(experiment.backtest, tests.estimates, tests.affordable, every)
    else:
        print_plan(experiment.backtest, every=every)


def run_experiment(experiment: Experiment, every: bool = False) -> None:
    home = experiment.home
    forecasters: list[str] = []
    split = experiment.asked.split

    def ask(stage: Backtest) -> None:
        if not forecasters:
            _print_design(experiment)
        run_forecasters(runs, stage)
        forecasters.extend(stage.forecasters)

    with Runs(home) as runs:
        runs.backtest(experiment.asked.cap(home), stages(experiment), ask, None if split else "evaluate")
    if split:
        print_results(results_of_run(home, forecasters, experiment.backtest.cases, None, split), every=every)
        paragraph("The paper's analyses are of all stored forecasts. `forecast report` brings them up to date.")
    else:
        print_leaderboard(home, every=every, including=forecasters)
        print_findings(experiment, forecasters)
        if experiment.time_blind:
            say()
            paragraph(f"TIME-BLIND. {experiment.time_blind}")
    runs.require_finished()


def _print_design(experiment: Experiment) -> None:
    paragraph(f"Experiment {experiment.name}. {experiment.description}")
    width = len(f"{experiment.funnel[0][0]:,}")
    for place, (count, label) in enumerate(experiment.funnel):
        say(f"  {count:>{width},} {'of those' if place else 'cases'} {label}")
    if experiment.departure:
        paragraph(experiment.departure)
    if any(map(experiment.backtest.curriculum, experiment.backtest.forecasters)):
        paragraph("These filters and --limit choose the test cases. Training takes the earliest outcomes of all.")
    if experiment.time_blind:
        paragraph(f"TIME-BLIND. {experiment.time_blind}")
    say()
