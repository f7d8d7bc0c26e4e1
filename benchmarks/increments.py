"""What 100 new cases cost on top of a large archive, beside a home that holds almost nothing.

    python benchmarks/increments.py [--forecasts N] [--replies N] [--runs N]

The cases arrive as records, and `forecast backtest` builds, forecasts and evaluates them. The small home has had one
such round already, so that neither side pays for setting up a home. The large one is measured again once it also holds
many stored replies.
"""

import argparse
import tempfile
from pathlib import Path

import httpx
from archive import Size, add_settled_questions, build, configure_model
from gateway import fill
from measure import FORECAST, Measured, run, typical

from forecast_assets.forecasters.forecaster import forecaster_named
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import in_own_process
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS

NAME = "mine/direct"
NEW_CASES = 100
ROWS_PER_FILE = 100_000


def answer_every_case(home: Home) -> None:
    forecaster = forecaster_named(home, NAME)
    home.store.add(FORECASTERS, [forecaster.row()])
    answers = """
        SELECT case_id, market_id, input_hash, ? AS forecaster, ? AS version, 'ok' AS status, 0.4::DOUBLE AS probability
        FROM cases
    """
    home.store.append(FORECASTS, home.store.query(answers, [NAME, forecaster.version]))


def store_replies(home: Home, replies: int) -> None:
    fill(home.ledger, replies)
    for first in range(0, replies, ROWS_PER_FILE):
        calls = """
            SELECT md5(i::VARCHAR) AS call_id, 'forecast' AS purpose, 'forecast' AS step, 'old' AS model,
                repeat(call_id, 30) AS prompt, repeat(call_id, 8) AS reply, 300 AS input_tokens, 80 AS output_tokens,
                TIMESTAMP '2025-01-01' AS called_at
            FROM range(?, ?) numbers(i)
        """
        home.store.append(CALLS, home.store.query(calls, [first, min(first + ROWS_PER_FILE, replies)]))


def increment(home: Home, url: str) -> Measured:
    def answered() -> int:
        return httpx.get(url.removesuffix("/v1") + "/stats").json()["answered"]

    before = answered()
    add_settled_questions(home, NEW_CASES, label=f"after-{before}")
    measured = run(home.path, *FORECAST, "backtest")
    if answered() - before != NEW_CASES:
        raise SystemExit(f"It made {answered() - before} calls, not {NEW_CASES}.")
    return measured


def main(folder: Path, url: str, options: argparse.Namespace) -> None:
    for name in ("small", "large"):
        (folder / name).mkdir()
        configure_model(folder / name, url, 64)
    small, large = Home(folder / "small"), build(folder / "large", Size(forecasts=options.forecasts, prices=0))
    answer_every_case(large)
    for home in (small, large):
        increment(home, url)
        home.compact()
    print(f"{large.store.value('SELECT count(*) FROM forecasts'):,} stored forecasts")
    pairs = [(increment(small, url), increment(large, url)) for _ in range(options.runs)]
    base, found = typical([pair[0] for pair in pairs]), {"the large home": typical([pair[1] for pair in pairs])}
    if options.replies:
        store_replies(large, options.replies)
        found[f"with {options.replies:,} replies"] = increment(large, url)
    print(f"{'the small home':<24}{base}")
    for label, it in found.items():
        print(f"{label:<24}{it}  {it.beside(base)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--forecasts", type=int, default=1_000_000)
    parser.add_argument("--replies", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, in_own_process() as url:
        main(Path(scratch), url, options)
