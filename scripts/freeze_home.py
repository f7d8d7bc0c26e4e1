"""Writes the small synthetic home that later releases must open: forecast_assets_tests/homes/format-N.zip.

    python scripts/freeze_home.py

Run it once for each new format. Beside the home it stores what each table and the main views held.
"""

import json
import tempfile
import zipfile
from datetime import timedelta
from pathlib import Path

from forecast_assets import backtest
from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.home import Home
from forecast_assets.markets.capture import capture
from forecast_assets.markets.following import followed_today
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.home import MORNING, sandbox_in, serving, set_clock
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.files import FORMAT
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.markets import RESOLUTIONS

HOMES = Path(__file__).parents[1] / "forecast_assets_tests" / "homes"
VIEWS = ("events", "markets", "prices", "snapshots", "resolutions", "cases", "exclusions", "forecasts", "scores")
STRATEGIES = {
    "direct": {"kind": "direct"},
    "informed": {"kind": "direct", "context": "extractive"},
    "learner": {"kind": "reflection", "samples": 1, "batch_size": 2, "max_updates": 1},
}


def fill(folder: Path) -> Home:
    with serving(sandbox_in(Home(folder)), World(events_per_day=1.5)) as sandbox:
        home = sandbox.home
        for day in (0, 14, 28):
            set_clock(home.path, START + timedelta(days=day) + MORNING)
            capture(home)
            resolve(home)
            take_snapshots(home, followed_today(home)[:2], [])
        with home.store.batch("questions", "mistake.csv") as mistake:
            settled = home.store.value("SELECT min(market_id) FROM resolutions WHERE outcome = 1")
            mistake.add(RESOLUTIONS, [{"market_id": settled, "status": "no", "origin": "user"}])
        home.store.withdraw(mistake.id)
        backtest(STRATEGIES, next(iter(home.settings.models)), home=home.path)
    return home


def main() -> None:
    target = HOMES / f"format-{FORMAT}.zip"
    if target.exists():
        raise SystemExit(f"{target} exists. A released home is never made again.")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        home = fill(Path(scratch))
        views = (*VIEWS, "leaderboard", "comparisons", *(f"{name}_history" for name in all_tables()))
        held = {view: home.store.rows(f"FROM {view}") for view in views}
        archive.writestr("held.json", json.dumps(held, default=str))
        home.ledger.close()
        kept = ("sandbox.json", "forecast.toml", "data/ledger.sqlite", "data/records/**/*.*")
        for file in (file for pattern in kept for file in sorted(home.path.glob(pattern))):
            archive.write(file, file.relative_to(home.path))


if __name__ == "__main__":
    main()
