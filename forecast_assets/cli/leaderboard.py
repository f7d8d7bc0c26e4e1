"""Prints the leaderboard at the end of an import or the quickstart."""

from forecast_assets.cli.output import paragraph, print_blocks
from forecast_assets.evaluation.results import Results
from forecast_assets.home import Home
from forecast_assets.report.leaderboard import summary


def print_leaderboard(home: Home, *, every: bool = False, brief: bool = False) -> None:
    """The results of the last evaluation."""
    print_blocks(summary(Results(home), every=every, brief=brief))


def print_pair(home: Home, a: str, b: str) -> None:
    """The test of one pair, in a few lines."""
    from forecast_assets.api.results import compare
    from forecast_assets.report.pairs import pair_in_brief

    paragraph(pair_in_brief(home, compare(a, b, home=home)))
