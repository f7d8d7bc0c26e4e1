"""For the commands that hand out stored results without evaluating first."""

from typing import TYPE_CHECKING

from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.home import Home


def with_current_results(home: "Home") -> "Home":
    """The home, evaluated again if its stored results no longer hold."""
    from forecast_assets.migrations import results_are_outdated

    if results_are_outdated(home.database):
        from forecast_assets.cli.runs import Runs

        notice("The results are from before a corrected date or an upgrade, so they are computed again.")
        with Runs(home) as runs:
            runs.job("evaluate")
    return home
