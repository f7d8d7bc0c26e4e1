"""With 50 and with 500 forecasters: the time of `forecast evaluate`, what it prints, and the report's size and speed.

    python benchmarks/report.py [--forecasters N] [--cases N] [--keep FOLDER]

Every forecaster answers the same cases, so every pair can be compared. Needs Chromium or Chrome on the PATH.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from archive import Size
from measure import FORECAST, archive_in, run, typical
from playwright.sync_api import sync_playwright


def seconds_to_open(report: Path) -> float:
    """The median of three, from the request until the whole page is laid out and painted."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        raise SystemExit("No Chromium or Chrome is on the PATH.")
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found)
        for _ in range(3):
            page = browser.new_page(offline=True)
            start = time.perf_counter()
            page.goto(report.as_uri())
            page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
            times.append(time.perf_counter() - start)
            page.close()
        browser.close()
    return statistics.median(times)


def main(folder: Path, forecasters: int, cases: int) -> None:
    print("forecasters  printed lines  report MB  seconds to open  `forecast evaluate`")
    evaluations = []
    for count in (forecasters // 10, forecasters):
        home = archive_in(folder, Size(forecasts=count * cases, forecasters=count, prices=cases))
        lines = run(home, *FORECAST, "backtest").output.count("\n")
        evaluations.append(typical([run(home, *FORECAST, "evaluate") for _ in range(3)]))
        report = Path(run(home, *FORECAST, "report").output.strip())
        megabytes = report.stat().st_size / 1e6
        print(f"{count:11}  {lines:13}  {megabytes:9.2f}  {seconds_to_open(report):15.2f}  {evaluations[-1]}")
    print(f"Evaluating ten times the forecasters takes {evaluations[1].beside(evaluations[0])}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--forecasters", type=int, default=500)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="a folder in which archives are kept for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), options.forecasters, options.cases)
