"""Remakes docs/leaderboard.png from ForecastBench's real entrants, and prints the same leaderboard as text.

    python scripts/readme_picture.py [--from DIR] [--forecast-sets PATH]

The options are those of `forecast import forecastbench`. Without them the data is downloaded.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PICTURE = Path(__file__).parents[1] / "docs" / "leaderboard.png"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        for command in (["import", "forecastbench", *sys.argv[1:]], ["backtest"], ["report", "--out", str(PICTURE)]):
            arguments = [sys.executable, "-m", "forecast_assets", *command]
            subprocess.run(arguments, env=os.environ | {"FORECAST_HOME": home}, check=True)
