"""Remakes the README's pictures from ForecastBench's real entrants, and prints the same leaderboard as text.

    python scripts/readme_picture.py [--from DIR] [--forecast-sets PATH]

The options are those of `forecast import forecastbench`. Without them the data is downloaded. It needs Chromium.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1] / "docs"
FORECAST = (sys.executable, "-m", "forecast_assets")


def photograph_explorer(home: str) -> None:
    """The first page, down to the end of its table."""
    with subprocess.Popen([*FORECAST, "view", home, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1280, "height": 1200})
                page.goto(server.stdout.readline().strip())
                table = page.locator("table:visible").first.bounding_box()
                assert table
                shot = page.screenshot(clip={"x": 0, "y": 0, "width": 1280, "height": table["y"] + table["height"] + 8})
        finally:
            server.terminate()
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(128).save(DOCS / "explorer.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        report = ["report", "--out", str(DOCS / "leaderboard.png")]
        for command in (["import", "forecastbench", *sys.argv[1:]], ["backtest"], report):
            subprocess.run([*FORECAST, *command], env=os.environ | {"FORECAST_HOME": home}, check=True)
        photograph_explorer(home)
