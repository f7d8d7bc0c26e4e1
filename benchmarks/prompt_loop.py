"""One turn of edit, run and look in a home with 500 imported entrants, beside the same turn in a home with none.

    python benchmarks/prompt_loop.py [--entrants 500] [--cases 2400] [--turns 3] [--keep FOLDER]

Both homes have the same questions, and each entrant has answered all of them. A turn edits the prompt, backtests 52
cases and lists the costliest. The model is a loopback server that answers at once, so all the time is the program's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from archive import add_settled_cases, configure_model
from measure import FORECAST, Measured, run, typical

from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import in_own_process
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS

EVENTS = 13
STRATEGY = '[strategies.edited]\nkind = "direct"\nprompt = "prompt.jinja"\n'
WAYS = {"with --split dev": ("--split", "dev"), "with no split, which also refreshes the stored leaderboard": ()}
ANSWERS = """
    SELECT case_id, market_id, forecaster, version, 'ok' AS status,
        least(1, greatest(0, price + (hash(case_id, forecaster) % 1001 / 1000 - 0.5)
            * (0.2 + hash(forecaster) % 50 / 100)))
            AS probability
    FROM built_cases, current_forecasters ORDER BY forecaster, case_id
"""


def build(path: Path, cases: int, entrants: int) -> None:
    home = Home(path)
    add_settled_cases(home, cases)
    about = {"version": "published", "kind": "imported", "verified": True, "time_blind": False}
    home.store.append(FORECASTERS, [about | {"forecaster": f"Lab {n % 40}: model-{n}"} for n in range(entrants)])
    home.store.append(FORECASTS, home.store.query(ANSWERS))


def turn(home: Path, side: tuple[str, ...]) -> tuple[Measured, Measured]:
    prompt = home / "prompt.jinja"
    prompt.write_text((prompt.read_text() if prompt.exists() else "{{ case.question }}") + " Think again.")
    ran = run(home, *FORECAST, "backtest", "--strategy", "edited", "--limit", str(EVENTS), *side)
    return ran, run(home, *FORECAST, "errors", "mine/edited", *side)


def whole(steps: tuple[Measured, Measured]) -> Measured:
    ran, looked = steps
    if "against @previous" not in ran.output:
        raise SystemExit(f"The run did not compare the edit:\n{ran.output}")
    seconds, cpu = ran.seconds + looked.seconds, ran.cpu_seconds + looked.cpu_seconds
    return Measured(seconds, cpu, max(ran.gigabytes, looked.gigabytes), ran.output)


def main(folder: Path, url: str, options: argparse.Namespace) -> None:
    homes = {entrants: folder / f"{options.cases}-{entrants}" for entrants in (0, options.entrants)}
    for entrants, home in homes.items():
        if not home.exists():
            # In a process of its own, since a child's peak memory starts from its parent's.
            run(home, sys.executable, __file__, f"--build={home}", f"--cases={options.cases}", f"--entrants={entrants}")
        configure_model(home, url, concurrency=16)
        with (home / "forecast.toml").open("a") as settings:
            settings.write(STRATEGY)
    print(f"{options.entrants} entrants, {options.entrants * options.cases:,} forecasts")
    for way, side in WAYS.items():
        for home in homes.values():
            turn(home, side)
        rounds = [[whole(turn(home, side)) for home in homes.values()] for _ in range(options.turns)]
        empty, full = (typical(list(turns)) for turns in zip(*rounds, strict=True))
        print(f"{way}\n  no entrants    {empty}\n  with entrants  {full}  {full.beside(empty)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--entrants", type=int, default=500)
    parser.add_argument("--cases", type=int, default=2400)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the homes are kept for the next run")
    parser.add_argument("--build", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.build:
        build(options.build, options.cases, options.entrants)
    else:
        with tempfile.TemporaryDirectory() as scratch, in_own_process() as url:
            main(options.keep or Path(scratch), url, options)
