"""What 100 new cases cost on top of a large archive, before and after the stored replies grow.

python benchmarks/increments.py [--forecasts N] [--replies N]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import httpx
from archive import Size, add_settled_cases, build, configure_model
from gateway import fill
from measure import FORECAST, run

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.forecasters import forecaster_named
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


def seconds_to_find(home: Home) -> float:
    start = time.perf_counter()
    found = Backtest(home, BacktestRequest((NAME,))).missing(NAME).num_rows
    if found != NEW_CASES:
        raise SystemExit(f"Found {found} missing cases, not {NEW_CASES}.")
    return time.perf_counter() - start


def increment(home: Home, url: str, label: str) -> float:
    def answered() -> int:
        return httpx.get(url.removesuffix("/v1") + "/stats").json()["answered"]

    add_settled_cases(home, NEW_CASES, label)
    finding, before = statistics.median(seconds_to_find(home) for _ in range(5)), answered()
    whole = run(home.path, *FORECAST, "backtest")
    print(f"{label:<20} finding {finding:.2f} s, {answered() - before} calls, whole command {whole}")
    return finding


def main(folder: Path, url: str, options: argparse.Namespace) -> None:
    configure_model(folder, url, 64)
    home = build(folder, Size(forecasts=options.forecasts, prices=0))
    answer_every_case(home)
    run(folder, *FORECAST, "backtest")
    print(f"{home.store.value('SELECT count(*) FROM forecasts'):,} stored forecasts")
    few = increment(home, url, "no replies")
    store_replies(home, options.replies)
    many = increment(home, url, f"{options.replies:,} replies")
    print(f"finding takes {many / few:.2f} times as long with the replies (aim: 1)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--forecasts", type=int, default=1_000_000)
    parser.add_argument("--replies", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, in_own_process() as url:
        main(Path(scratch), url, options)
