"""Prints the rows of the papers' analyses that concern one experiment."""

from collections.abc import Sequence

from forecast_assets.cli.output import print_blocks, say
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.report.papers.sections import findings


def print_findings(experiment: Experiment, forecasters: Sequence[str]) -> None:
    say()
    print_blocks(findings(experiment, forecasters))
