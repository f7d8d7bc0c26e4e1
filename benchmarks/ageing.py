"""The daily cycle, `status` and a query on `scores`, with 365 days of files beside 20 days.

    python benchmarks/ageing.py [--days N] [--cycles N] [--keep FOLDER]

Twenty days are played in the sandbox, without snapshots. The older home has the same days, and before them as many
copies of their files as fill a year, with new ids and earlier times. Both homes then run further days as the daily loop
does. The first of those merges the backlog and is not timed. Each figure is the median of whole processes.
"""

import argparse
import io
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stderr
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import FORECAST, Measured, run, typical

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.markets.capture import capture
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.home import MORNING, serving, set_clock
from forecast_assets.sandbox.world import START
from forecast_assets.store.manifests import STAMP, FileListing, Manifest, sha256, time_in
from forecast_assets.store.tables.markets import RESOLUTIONS
from forecast_assets.utils.clock import utc_now

PLAYED = 20
FILES_PER_SEAL = 5
CYCLE = """
from forecast_assets.home import Home
from forecast_assets.api.runs import Runs
for job in ("daily", "resolve", "backtest_due", "compact"):
    with Runs(home := Home()) as runs:
        runs.job(job, f"{home.now():%Y-%m-%d}" if job == "daily" else None)
"""
SCORES = "SELECT forecaster, avg(brier) FROM scores GROUP BY ALL"
ANALYST = "import duckdb, sys; duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2]).fetchall()"


def backtest(home: Home) -> None:
    planned = Backtest(home, BacktestRequest(forecaster_names(home), unattended=True))
    for name in planned.forecasters:
        planned.run(name)


def play(path: Path) -> None:
    set_clock(path, START + MORNING)
    with serving(path), redirect_stderr(io.StringIO()):
        file = path / "forecast.toml"
        file.write_text(file.read_text().replace("2025-01-01", "2020-01-01") + "\n[context]\nenabled = false\n")
        home = Home(path)
        for day in range(PLAYED):
            set_clock(path, START + MORNING + timedelta(days=day))
            for step in (capture, resolve, refresh_cases, backtest, evaluate):
                step(home)


def earlier_name(name: str, days: int) -> str:
    written = time_in(name)
    return name.replace(f"{written:{STAMP}}", f"{written - timedelta(days=days):{STAMP}}") if written else name


def earlier_rows(rows: pa.Table, days: int) -> pa.Table:
    def earlier(name: str, values: pa.ChunkedArray) -> pa.ChunkedArray | list[str]:
        if pa.types.is_temporal(values.type):
            return pc.subtract(values.cast("timestamp[us]"), timedelta(days=days)).cast(values.type)
        if name in ("market_id", "event_id", "case_id", "call_id"):
            return pc.binary_join_element_wise(f"{days}-", values, "")
        if name == "option_markets":
            return pa.array([ids and [f"{days}-{one}" for one in ids] for ids in values.to_pylist()], values.type)
        return [earlier_name(value, days) for value in values.to_pylist()] if name == "file" else values

    return pa.table([earlier(name, rows[name]) for name in rows.column_names], rows.schema)


def add_earlier_days(home: Home, days: int) -> None:
    files = home.store.files
    names = sorted((name for name in FileListing.of(files).records if time_in(name)), key=lambda name: Path(name).name)
    played = [(name, pq.read_table(files.path(name))) for name in names]
    for back in range(PLAYED, days, PLAYED):
        for name, rows in played[: len(played) * min(days - back, PLAYED) // PLAYED]:
            pq.write_table(earlier_rows(rows, back), files.path(earlier_name(name, back)), compression="zstd")
    # The exchanges know nothing of the copied markets, so none may be left pending.
    pending = """
        SELECT market_id, 'void' AS status, origin, known_at FROM markets ANTI JOIN resolutions USING (market_id)
        WHERE market_id SIMILAR TO '[0-9].*'
    """
    home.store.append(RESOLUTIONS, home.store.query(pending))


def add_seals(home: Home) -> None:
    """As many manifests as the loop's steps would have left."""
    files, parents = home.store.files, tuple[str, ...]()
    names = FileListing.of(files).records
    for first in range(0, len(names), FILES_PER_SEAL):
        hashes = {name: sha256(files.read(name)) for name in names[first : first + FILES_PER_SEAL]}
        parents = (Manifest(sealed_at=utc_now(), parents=parents, files=hashes, through="", listing="").write(files),)


def measure(path: Path, day: int) -> dict[str, Measured]:
    set_clock(path, START + MORNING + timedelta(days=day))
    with serving(path):
        cycle = run(path, sys.executable, "-c", CYCLE)
    return {
        "the daily cycle": cycle,
        "forecast status": run(path, *FORECAST, "status"),
        "forecast sql, scores": run(path, *FORECAST, "sql", SCORES),
        "an analyst's DuckDB, scores": run(path, sys.executable, "-c", ANALYST, str(Home(path).catalogue), SCORES),
    }


def main(kept: Path, scratch: Path, options: argparse.Namespace) -> None:
    if not (played := kept / "played").exists():
        play(played)
    homes = {days: Home(shutil.copytree(played, scratch / f"{days}-days")) for days in (PLAYED, options.days)}
    for days, home in homes.items():
        add_earlier_days(home, days)
        add_seals(home)
        measure(home.path, PLAYED)
        scores = home.store.value("SELECT count(*) FROM scores")
        print(f"{days} days: {len(FileListing.of(home.store.files).records):,} files, {scores:,} scores", flush=True)
    found: defaultdict[str, defaultdict[int, list[Measured]]] = defaultdict(lambda: defaultdict(list))
    for cycle in range(1, options.cycles + 1):
        for days, home in homes.items():
            for label, measured in measure(home.path, PLAYED + cycle).items():
                found[label][days].append(measured)
    for label, runs in found.items():
        young, old = map(typical, runs.values())
        print(f"{label:<28}{young}  |{old}  {old.beside(young)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--cycles", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the played days are kept for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.keep or Path(scratch), Path(scratch), options)
