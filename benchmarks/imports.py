"""Imports a large file of forecasts with the real command, beside pandas merely reading and rewriting it.

python benchmarks/imports.py [--rows 1000000] [--format csv]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FORECASTERS = 50
WRITE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
READ = {
    "csv": "read_csv(path)",
    "json": "read_json(path)",
    "jsonl": "read_json(path, lines=True)",
    "parquet": "read_parquet(path)",
    "xlsx": "read_excel(path)",
}


def write_files(folder: Path, rows: int, form: str) -> None:
    random, count = np.random.default_rng(0), rows // FORECASTERS
    as_of = pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, count), unit="D")
    price = random.uniform(0.02, 0.98, count).round(3)
    questions = pd.DataFrame(
        {
            "id": [f"q{number:07}" for number in range(count)],
            "question": [f"Will thing {number} happen?" for number in range(count)],
            "as_of": as_of.strftime("%Y-%m-%d"),
            "price": price,
            "outcome": (random.random(count) < price).astype(int),
            "resolved_at": as_of + pd.Timedelta(days=20),
        }
    )
    questions.to_csv(folder / "questions.csv", index=False)
    forecasts = questions[["id", "as_of", "price"]].merge(
        pd.DataFrame({"forecaster": [f"bot-{number}" for number in range(FORECASTERS)]}), how="cross"
    )
    forecasts["probability"] = (forecasts.pop("price") + random.normal(0, 0.1, len(forecasts))).clip(0, 1).round(8)
    WRITE[form](forecasts, folder / f"forecasts.{form}")


def measure(label: str, folder: Path, *arguments: str) -> float:
    """Runs Python in a process of its own, prints its time and peak memory, and returns its CPU seconds."""
    started = time.perf_counter()
    environment = os.environ | {"FORECAST_HOME": str(folder / "home")}
    process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    seconds = time.perf_counter() - started
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{label:<46}{seconds:7.1f} s {usage.ru_utime + usage.ru_stime:7.1f} s of CPU {megabytes:7.0f} MB", flush=True
    )
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--format", choices=WRITE, default="csv")
    parser.add_argument("--write-to", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_to:
        write_files(options.write_to, options.rows, options.format)
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, *sys.argv, "--write-to", name], check=True)
        file, command = str(folder / f"forecasts.{options.format}"), ("-m", "forecast_assets", "import")
        print(f"{options.rows:,} forecasts as {options.format}, {Path(file).stat().st_size / 2**20:.0f} MB")
        script = f"import pandas, sys; path = sys.argv[1]; pandas.{READ[options.format]}.to_parquet(path + '.out')"
        plain = measure("pandas: read and write, with no check", folder, "-c", script, file)
        measure("import questions", folder, *command, "questions", str(folder / "questions.csv"), "--no-evaluate")
        ours = measure("import forecasts, baselines and leaderboard", folder, *command, "forecasts", file)
        measure("the same again, which adds nothing", folder, *command, "forecasts", file)
        print(f"The import takes {ours / plain:.1f} times as much CPU as pandas.")


if __name__ == "__main__":
    main()
