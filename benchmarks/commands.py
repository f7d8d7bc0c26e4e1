"""How long the reading commands take on a year's archive, beside a bare DuckDB process that reads the same files.

python benchmarks/commands.py [--forecasts N] [--prices N] [--keep FOLDER]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from archive import add_size_options, size_from
from measure import FORECAST, archive_in, run, typical

BARE = """
import sys, duckdb
query = "FROM read_parquet(? || '/data/records/prices/*.parquet') WHERE market_id = ?"
print(duckdb.execute(query, sys.argv[1:]).fetchall())
"""


def main(home: Path) -> None:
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(archive_in(options.keep or Path(scratch), size_from(options)))
