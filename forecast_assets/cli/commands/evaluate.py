"""`forecast evaluate`."""

from forecast_assets.cli.app import EveryForecaster, app, open_home


@app.command()
def evaluate(every: EveryForecaster = False) -> None:
    """Refresh the statistics and print the leaderboard."""
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.cli.runs import Runs

    home = open_home()
    with Runs(home) as runs:
        runs.job("evaluate")
    print_leaderboard(home, every=every)
