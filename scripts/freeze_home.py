"""Writes a small invented home that later releases must open: forecast_assets_tests/homes/NAME.zip.

    python scripts/freeze_home.py NAME

Run it at each release, with the release's name. Beside the home it stores what every view held.
"""

import argparse
import json
import tempfile
import zipfile
from datetime import timedelta
from pathlib import Path

from forecast_assets import backtest, predict
from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.home import Home
from forecast_assets.markets.capture import capture
from forecast_assets.markets.following import followed_today
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.home import MORNING, sandbox_in, serving, set_clock
from forecast_assets.sandbox.world import START, World
from forecast_assets.store.tables.markets import RESOLUTIONS

HOMES = Path(__file__).parents[1] / "forecast_assets_tests" / "homes"
KEPT = ("sandbox.json", "forecast.toml", "mine.py", "data/ledger.sqlite", "data/records/**/*.*")
OWN_STRATEGY = """\
from forecast_assets import read_probability, strategy


@strategy
def cautious(case, model):
    reply = model.ask(f"{case.question} Give your probability as <probability>0.5</probability>.")
    return 0.25 + read_probability(reply) / 2
"""
SETTINGS = """
[strategies.learner]
kind = "reflection"
samples = 1
batch_size = 2
max_updates = 1

[strategies.panel]
kind = "ensemble"
members = ["direct", "market"]

[strategies.calibrated]
kind = "direct"
calibrate = "shrinkage"
min_history = 2

[backtest]
models = ["{model}"]
strategies = ["direct", "with-snapshots", "cautious", "learner", "panel", "calibrated"]
strategy_files = ["mine.py"]
"""


def fill(folder: Path) -> Home:
    with serving(sandbox_in(Home(folder)), World(events_per_day=1.5)) as sandbox:
        path = sandbox.home.path
        (path / "mine.py").write_text(OWN_STRATEGY)
        with (path / "forecast.toml").open("a") as settings:
            settings.write(SETTINGS.format(model=next(iter(sandbox.home.settings.models))))
        home = Home(path)
        for day in (3, 14, 28):
            set_clock(path, START + timedelta(days=day) + MORNING)
            capture(home)
            resolve(home)
            take_snapshots(home, followed_today(home)[:2], [])
            if day == 14:
                predict(["direct", "panel"], limit=4, home=path)
        with home.store.transaction("questions", "mistake.csv") as mistake:
            settled = home.store.value("SELECT min(market_id) FROM resolutions WHERE outcome = 1")
            mistake.add(RESOLUTIONS, [{"market_id": settled, "status": "no", "origin": "user"}])
        home.store.withdraw(mistake.id)
        backtest(home=path)
    return home


def main(name: str) -> None:
    target = HOMES / f"{name}.zip"
    if target.exists():
        raise SystemExit(f"{target} exists. A released home is never made again.")
    with tempfile.TemporaryDirectory() as scratch:
        home = fill(Path(scratch))
        held = {view: home.store.rows(f"FROM {view}") for view in home.store.views}
        home.ledger.close()
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("held.json", json.dumps(held, default=str), zipfile.ZIP_LZMA)
            for file in (file for pattern in KEPT for file in sorted(home.path.glob(pattern))):
                archive.write(file, file.relative_to(home.path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    main(parser.parse_args().name)
