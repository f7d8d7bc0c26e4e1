"""`forecast evaluate` against a bare DuckDB as-of join and group-by over the same files, each as a whole process.

    python benchmarks/evaluation.py [--forecasts N] [--prices N] [--tenfold] [--keep FOLDER]

The bare side joins each forecast to its price and outcome, and gives one Brier and skill per forecaster. Ours gives
every result table, from cases that were joined to their prices once, when they arose. Needs Linux or macOS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from archive import Size, add_size_options, size_from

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
FORECAST = (sys.executable, "-m", "forecast_assets")


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s of CPU  {self.gigabytes:5.2f} GB"


def run(home: Path, *command: str) -> Measured:
    start = time.perf_counter()
    environment = os.environ | {"FORECAST_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9, output)


def typical(runs: list[Measured]) -> Measured:
    """The median time and the highest peak."""
    seconds, cpu = statistics.median(r.seconds for r in runs), statistics.median(r.cpu_seconds for r in runs)
    return Measured(seconds, cpu, max(r.gigabytes for r in runs), runs[0].output)


def archive_in(folder: Path, size: Size) -> Path:
    home = folder / "-".join(map(str, vars(size).values()))
    if not home.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        options = [f"--{name}={value}" for name, value in vars(size).items()]
        run(home, sys.executable, str(Path(__file__).with_name("archive.py")), str(home), *options)
    return home


def check_agreement(home: Path, bare: Measured) -> None:
    query = "SELECT forecaster, brier, skill FROM leaderboard ORDER BY 1"
    ours = json.loads(run(home, *FORECAST, "sql", query, "--format=json").output)
    for row, (name, brier, skill) in zip(ours, json.loads(bare.output), strict=True):
        if row["forecaster"] != name or max(abs(row["brier"] - brier), abs(row["skill"] - skill)) > 1e-9:
            raise SystemExit(f"The two sides disagree: {row} against {brier}, {skill}")


def main(folder: Path, size: Size, repeats: int, tenfold: bool) -> None:
    home = archive_in(folder, size)
    sides = [(sys.executable, "-c", BARE, str(home / "data" / "records")), (*FORECAST, "evaluate")]
    rounds = [[run(home, *side) for side in sides] for _ in range(repeats)]
    bare, ours = (typical(list(runs)) for runs in zip(*rounds, strict=True))
    check_agreement(home, bare)
    print(f"{size.forecasts:,} forecasts by {size.forecasters} forecasters over {size.prices:,} prices")
    print(f"bare DuckDB        {bare}")
    print(f"forecast evaluate  {ours}  {ours.seconds / bare.seconds:.2f} times bare (aim: 3 times, 2 GB)")
    if tenfold:
        # An evaluation reads no price file, so more prices would only slow the making of the archive.
        large = archive_in(folder, replace(size, forecasts=10 * size.forecasts))
        ten = typical([run(large, *FORECAST, "evaluate") for _ in range(repeats)])
        print(f"ten times as many  {ten}  {ten.seconds / ours.seconds:.2f} times the above (aim: 12 times, 4 GB)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_size_options(parser)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tenfold", action="store_true", help="also evaluate ten times the cases and forecasts")
    parser.add_argument("--keep", type=Path, help="a folder in which archives are kept for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), size_from(options), options.repeats, options.tenfold)
