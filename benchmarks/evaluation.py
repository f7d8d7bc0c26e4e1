"""`forecast evaluate` against a bare DuckDB as-of join and group-by over the same files, each as a whole process.

    python benchmarks/evaluation.py [--forecasts N] [--prices N] [--tenfold] [--keep FOLDER]

The bare side joins each forecast to its price and outcome, and gives one Brier and skill per forecaster. Ours gives
every result table, from cases that were joined to their prices once, when they arose. Needs Linux or macOS.

A command skips the steps whose inputs have not changed, so a setting is changed before each timed run. The papers'
analyses are kept while their forecasts stay the same, so only the first run, which is shown apart, computes them.
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from archive import Size, add_size_options, size_from
from measure import FORECAST, Measured, archive_in, run, typical

BARE = """
import json, sys, duckdb
# Each folder starts with an empty file, which would mislead the planner into a nested loop.
duckdb.execute('SET asof_loop_join_threshold = 0; SET enable_progress_bar = false')
print(json.dumps(duckdb.execute('''
    SELECT f.forecaster, avg((f.probability - r.outcome) ** 2),
        avg((p.price - r.outcome) ** 2 - (f.probability - r.outcome) ** 2)
    FROM (
        SELECT forecaster, market_id, probability, split_part(case_id, '@', 2)::TIMESTAMP AS as_of
        FROM read_parquet($1 || '/forecasts/*.parquet') WHERE status = 'ok'
    ) f
    ASOF LEFT JOIN read_parquet($1 || '/prices/*.parquet') p ON p.market_id = f.market_id AND f.as_of >= p.quoted_at
    JOIN (SELECT market_id, (status = 'yes')::INT AS outcome FROM read_parquet($1 || '/resolutions/*.parquet')) r
        ON r.market_id = f.market_id
    GROUP BY ALL ORDER BY 1
''', sys.argv[1:]).fetchall()))
"""


def check_agreement(home: Path, bare: Measured) -> None:
    query = "SELECT forecaster, brier, skill FROM leaderboard ORDER BY 1"
    ours = json.loads(run(home, *FORECAST, "sql", query, "--format=json").output)
    for row, (name, brier, skill) in zip(ours, json.loads(bare.output), strict=True):
        if row["forecaster"] != name or max(abs(row["brier"] - brier), abs(row["skill"] - skill)) > 1e-9:
            raise SystemExit(f"The two sides disagree: {row} against {brier}, {skill}")


def evaluated(home: Path) -> Measured:
    """With a budget that no earlier run had. It changes no result, but every step has to run."""
    (home / "forecast.toml").write_text(f"[backtest]\nbudget_usd = {time.time()}\n")
    return run(home, *FORECAST, "evaluate")


def main(folder: Path, size: Size, repeats: int, tenfold: bool) -> None:
    home = archive_in(folder, size)
    query, first = (sys.executable, "-c", BARE, str(home / "data" / "records")), evaluated(home)
    rounds = [(run(home, *query), evaluated(home)) for _ in range(repeats)]
    bare, ours = (typical(list(runs)) for runs in zip(*rounds, strict=True))
    check_agreement(home, bare)
    print(f"{size.forecasts:,} forecasts by {size.forecasters} forecasters over {size.prices:,} prices")
    print(f"bare DuckDB        {bare}")
    print(f"forecast evaluate  {ours}  {ours.beside(bare)}")
    print(f"its first run      {first}  {first.beside(bare)}")
    if tenfold:
        # An evaluation reads no price file, so more prices would only slow the making of the archive.
        large = archive_in(folder, replace(size, forecasts=10 * size.forecasts))
        ten = typical([evaluated(large) for _ in range(repeats)])
        print(f"ten times as many  {ten}  {ten.beside(ours)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_size_options(parser)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tenfold", action="store_true", help="also evaluate ten times the cases and forecasts")
    parser.add_argument("--keep", type=Path, help="a folder in which archives are kept for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), size_from(options), options.repeats, options.tenfold)
