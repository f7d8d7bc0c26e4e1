"""Imports an invented archive of ForecastBench's processed forecast sets, beside merely unpacking and decoding it.

python benchmarks/forecast_sets.py [--entrants 500] [--rounds 10]
"""

import argparse
import io
import sys
import tarfile
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import orjson
from measure import FORECAST, run

# A round as in the real files: 250 markets, and 250 data series of which three dates have passed.
MARKETS, SERIES, HORIZONS = 250, 250, (7, 30, 90)
DECODE = """
import sys, tarfile, orjson
with tarfile.open(sys.argv[1]) as archive:
    for member in archive:
        orjson.loads(archive.extractfile(member).read())
"""


def write_round(folder: Path, due: date, random: np.random.Generator) -> list[dict]:
    """Writes its question and resolution sets, and returns a forecast set's rows without their forecasts."""
    days = [str(due + timedelta(days=horizon)) for horizon in HORIZONS]
    common = {"question": "Will it be higher on {resolution_date}?", "freeze_datetime": f"{due - timedelta(days=9)}"}
    markets = [
        common | {"id": random.bytes(16).hex(), "source": "manifold", "freeze_datetime_value": "0.4"}
        for _ in range(MARKETS)
    ]
    series = [common | {"id": f"SERIES{n}", "source": "fred", "resolution_dates": days} for n in range(SERIES)]
    resolutions = [
        {"id": question["id"], "source": question["source"], "direction": [], "resolved": True}
        | {"resolution_date": f"{day}T00:00:00.000", "resolved_to": float(random.random() < 0.4)}
        for question in markets + series
        for day in question.get("resolution_dates", days[-1:])
    ]
    for kind, rows in {"question": markets + series, "resolution": resolutions}.items():
        (folder / f"{kind}_sets").mkdir(exist_ok=True)
        content = {"forecast_due_date": str(due), f"{kind}s": rows}
        (folder / f"{kind}_sets" / f"{due}.json").write_bytes(orjson.dumps(content))
    return [
        row
        | {"forecast_due_date": f"{due}T00:00:00.000", "imputed": False}
        | {f"market_value_on_due_date{day}": round(random.random(), 10) for day in ("", "_minus_one")}
        for row in resolutions
    ]


def write_files(folder: Path, entrants: int, rounds: int) -> None:
    random = np.random.default_rng(0)
    with tarfile.open(folder / "sets.tar.gz", "w:gz", compresslevel=3) as archive:
        for due in (date(2025, 3, 2) + timedelta(days=14 * number) for number in range(rounds)):
            rows = write_round(folder, due, random)
            for entrant in range(entrants):
                for row, forecast in zip(rows, random.random(len(rows)).round(3).tolist(), strict=True):
                    row["forecast"] = forecast
                about = {"organization": f"Lab {entrant % 40}", "model": f"model-{entrant}"}
                content = orjson.dumps(about | {"forecast_due_date": str(due), "forecasts": rows})
                member = tarfile.TarInfo(f"forecastbench-processed-forecast-sets/{due}/{due}.{entrant}.json")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entrants", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--write-to", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_to:
        write_files(options.write_to, options.entrants, options.rounds)
        return
    with tempfile.TemporaryDirectory() as name:
        home, archive = Path(name) / "home", Path(name) / "sets.tar.gz"
        # In another process, since a child's peak memory starts from its parent's.
        run(home, sys.executable, *sys.argv, "--write-to", name)
        rows = options.entrants * options.rounds * (MARKETS + SERIES * len(HORIZONS))
        print(f"{rows:,} forecasts by {options.entrants} entrants, {archive.stat().st_size / 1e6:.0f} MB packed")
        command = (*FORECAST, "import", "forecastbench", "--from", name, "--forecast-sets", str(archive))
        plain, first, again = (
            run(home, sys.executable, "-c", DECODE, str(archive)),
            *(run(home, *command) for _ in "12"),
        )
        if f"{rows:,} forecasts" not in first.output or " 0 rows added" not in again.output:
            sys.exit(f"Unexpected output:\n{first.output}{again.output}")
        print(f"unpack and decode with orjson  {plain}\nforecast import forecastbench  {first}")
        print(f"the same again                 {again}")
        for unit, field in (("time", "seconds"), ("CPU time", "cpu_seconds")):
            bare, once, twice = (getattr(measured, field) for measured in (plain, first, again))
            print(f"In {unit}, importing takes {once / bare:.1f} times as long, and again {twice / once:.2f} of it.")


if __name__ == "__main__":
    main()
