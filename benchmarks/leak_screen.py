"""Recall and precision of the keyless leak screen on labelled snapshots, and how its time grows with the text.

    python benchmarks/leak_screen.py SNAPSHOTS.jsonl [--half tuning|held-out|all] [--errors] [--size N]

Each line has `event_ticker`, `event_title`, `captured_on`, `markets` (with `yes_sub_title`, `rules_primary`,
`open_time` and `close_time`), `report`, `states_outcome` and `quotes_odds`. A null label is left out.
"""

import argparse
import hashlib
import json
import re
import time
import tracemalloc
from datetime import datetime
from pathlib import Path
from typing import Any

from forecast_assets.leaks.check import FLAGS, accuracy, share_in_words
from forecast_assets.leaks.screen import screen
from forecast_assets.leaks.texts import AuditText, LeakFlags, MarketWording

SEED = 0
Row = dict[str, Any]


def group_of(row: Row) -> str:
    """A game's winner, spread and total are three events whose tickers end alike. They stay in one half."""
    game = re.search(r"-(\d\d[A-Z]{3}\d\d[A-Z]+)$", row["event_ticker"])
    return game[1] if game else row["event_ticker"]


def half_of(rows: list[Row], half: str) -> list[Row]:
    groups = sorted(set(map(group_of, rows)), key=lambda group: hashlib.sha256(f"{SEED}:{group}".encode()).digest())
    tuning = set(groups[: len(groups) // 2])
    return [row for row in rows if half == "all" or (group_of(row) in tuning) == (half == "tuning")]


def screened(row: Row, text: str | None = None) -> LeakFlags:
    wordings = [
        MarketWording(
            # The file has no market titles, so the rule's condition stands in for the question.
            question=market["rules_primary"].partition(", then")[0],
            title=row["event_title"],
            rules=market["rules_primary"],
            opened_at=datetime.fromisoformat(market["open_time"]),
            close_at=datetime.fromisoformat(market["close_time"]),
        )
        for market in row["markets"]
    ]
    return screen(AuditText(text or row["report"], tuple(wordings), datetime.fromisoformat(row["captured_on"])))


def print_accuracy(labelled: list[tuple[Row, LeakFlags]], errors: bool = False) -> None:
    for flag in FLAGS:
        pairs = [(row, getattr(found, flag)) for row, found in labelled if row[flag] is not None]
        counts = accuracy(flag, [row[flag] for row, _ in pairs], [answer for _, answer in pairs])
        recall, precision = (share_in_words(counts["found"], counts[whole]) for whole in ("labelled", "flagged"))
        print(f"{flag}: recall {recall}, precision {precision}, of {len(pairs)} texts")
        print(f"  cannot tell {counts['unjudged']}, wrongly cleared {counts['wrongly_cleared']}")
        for row, answer in pairs:
            if errors and row[flag] != bool(answer):
                print(f"  {'missed' if row[flag] else 'false alarm'} {row['event_ticker']}")


def print_growth(rows: list[Row], size: int) -> None:
    # Screened for an event that it says nothing about, so that no early finding cuts the work short.
    row = next(row for row in rows if row["states_outcome"] is False)
    seconds = []
    for length in (size, 10 * size):
        text = (row["report"] * (length // len(row["report"]) + 1))[:length]
        started = time.process_time()
        screened(row, text)
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    screened(row, text[:size])
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{10 * size / seconds[1] / 1e6:.2f} million characters a second; peak {peak:.1f} MB for {size:,}")
    print(f"ten times the text takes {seconds[1] / seconds[0]:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--half", choices=("tuning", "held-out", "all"), default="tuning")
    parser.add_argument("--errors", action="store_true", help="list the mistakes; do this on the tuning half only")
    parser.add_argument("--size", type=int, default=100_000, help="characters in the shorter text that is timed")
    given = parser.parse_args()
    rows = half_of([json.loads(line) for line in given.file.read_text(encoding="utf-8").splitlines()], given.half)
    print(f"{given.half}: {len(rows)} snapshots of {len(set(map(group_of, rows)))} games and events; 95% intervals")
    print_accuracy([(row, screened(row)) for row in rows], given.errors)
    print_growth(rows, given.size)


if __name__ == "__main__":
    main()
