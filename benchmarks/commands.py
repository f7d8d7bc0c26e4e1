"""How long commands take: those that start a run beside importing the runner's modules, on 100 cases, and those that
read beside a bare DuckDB process, on a year's archive.

python benchmarks/commands.py [--forecasts N] [--prices N] [--keep FOLDER] [--only-runs]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from archive import add_settled_questions, add_size_options, configure_model, size_from
from measure import FORECAST, archive_in, run, typical

from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import in_own_process

RUNNER = "import forecast_assets.backtesting.runner"
# What any command that is a run must load, before it does anything.
DAGSTER = "dagster, dagster._core.storage.event_log, dagster._core.storage.runs"
BARE = """
import sys, duckdb
query = "FROM read_parquet(? || '/data/records/prices/*.parquet') WHERE market_id = ?"
print(duckdb.execute(query, sys.argv[1:]).fetchall())
"""


def starting_runs(home: Path, rounds: int = 5) -> None:
    home.mkdir()
    with in_own_process() as url:
        configure_model(home, url, 64)
        add_settled_questions(Home(home), 100, label="first")
        found = []
        # In turns, so that a busy moment slows all alike.
        for number in range(rounds):
            run(home, *FORECAST, "backtest")
            rows = (f"{name}{number},Will {name}{number} happen?,2026-01-01,{name}" for name in ("yes", "no"))
            (file := home / f"{number}.csv").write_text("\n".join(["id,question,as_of,outcome", *rows]))
            commands = {
                "importing the runner's modules": (sys.executable, "-c", RUNNER),
                "importing those and Dagster's": (sys.executable, "-c", f"{RUNNER}, {DAGSTER}"),
                "a backtest with nothing to do": (*FORECAST, "backtest"),
                "an import of two questions": (*FORECAST, "import", "questions", str(file)),
            }
            found.append([run(home, *command) for command in commands.values()])
    measured = [typical(list(each)) for each in zip(*found, strict=True)]
    for label, result in zip(commands, measured, strict=True):
        print(f"{label:<38}{result}  {result.beside(measured[0])}")


def reading(home: Path) -> None:
    run(home, *FORECAST, "evaluate")
    found = run(home, *FORECAST, "sql", "SELECT max(market_id) AS m FROM cases WHERE price > 0", "--format=json")
    market = json.loads(found.output)[0]["m"]
    commands = {
        "bare DuckDB, one market's prices": (sys.executable, "-c", BARE, str(home), market),
        "forecast --help": (*FORECAST, "--help"),
        "forecast sql, leaderboard": (*FORECAST, "sql", "FROM leaderboard"),
        "forecast sql, one market": (*FORECAST, "sql", f"FROM prices WHERE market_id = '{market}'"),
    }
    measured = {label: typical([run(home, *command) for _ in range(7)]) for label, command in commands.items()}
    bare = next(iter(measured.values()))
    for label, result in measured.items():
        print(f"{label:<38}{result}  {result.seconds / bare.seconds:.2f} times bare")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_size_options(parser)
    parser.add_argument("--keep", type=Path, help="a folder in which archives are kept for the next run")
    parser.add_argument("--only-runs", action="store_true", help="leave out the large archive")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        starting_runs(Path(scratch, "small"))
        if not options.only_runs:
            reading(archive_in(options.keep or Path(scratch), size_from(options)))
