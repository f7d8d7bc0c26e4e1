"""How often the best of 50 equally good prompts "beats" the prompt that it was meant to improve on.

    python benchmarks/best_of_many.py [--trials 1000]

600 events of three markets are asked over 40 weeks, and split by the view `cases`. An event's markets share their luck,
as do a week's, and so do each prompt's errors. The figures depend only on the seed. It fails above 5% with --split.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtr

from forecast_assets.cases.building import refresh_cases
from forecast_assets.evaluation.paired import holm, long_shot_floor, paired_test, winner
from forecast_assets.home import Home
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import MARKETS, RESOLUTIONS

PROMPTS, EVENTS, MARKETS_EACH, WEEKS = 50, 600, 3, 40
NOISE, BETTER_NOISE = 0.9, 0.4
WITHIN_EVENT, WITHIN_WEEK = 0.4, 0.1
MOST_FALSE_WINS = 0.05
SPLIT, SAME, PEEKED = "chosen on dev, tested on test", "chosen and tested on all cases", "all 50 tried on the test"


@dataclass(frozen=True)
class Design:
    event: np.ndarray
    week: np.ndarray
    as_of: np.ndarray
    split: np.ndarray


def design(folder: Path) -> Design:
    """Stores the questions, which last up to four weeks, and reads back their sides of the split."""
    home, random, start = Home(folder), np.random.default_rng(0), datetime(2025, 1, 6, tzinfo=UTC)
    markets, times, resolutions = [], [], []
    for event in range(EVENTS):
        asked = start + timedelta(weeks=event % WEEKS, days=int(random.integers(7)))
        closed = asked + timedelta(days=int(random.integers(1, 29)))
        for market in range(MARKETS_EACH):
            own = {"market_id": f"made:{event}-{market}", "origin": "user"}
            about = {"event_id": f"made:{event}", "source": "made", "domain": "Other", "question": "Will it?"}
            markets.append(own | about | {"close_at": closed, "known_at": asked})
            times.append(own | {"as_of": asked, "active": True})
            resolutions.append(own | {"status": "no", "resolved_at": closed, "known_at": closed})
    for table, rows in ((MARKETS, markets), (CASE_TIMES, times), (RESOLUTIONS, resolutions)):
        home.store.append(table, rows)
    refresh_cases(home)
    cases = home.store.query("SELECT event_id[6:]::INT AS event, as_of, split FROM cases ORDER BY case_id")
    event, as_of, split = (cases[name].to_numpy() for name in ("event", "as_of", "split"))
    return Design(event, event % WEEKS, as_of, split)


def trial(cases: Design, random: np.random.Generator, one_is_better: bool = False) -> dict[str, bool]:
    """Per way of working, whether the chosen prompt is declared better than the one to beat."""

    def correlated(rows: int) -> np.ndarray:
        return (
            np.sqrt(WITHIN_EVENT) * random.normal(size=(rows, EVENTS))[:, cases.event]
            + np.sqrt(WITHIN_WEEK) * random.normal(size=(rows, WEEKS))[:, cases.week]
            + np.sqrt(1 - WITHIN_EVENT - WITHIN_WEEK) * random.normal(size=(rows, len(cases.event)))
        )

    signal, luck = correlated(2)
    outcome = ndtr(luck) < expit(1.2 * signal - 0.5)
    noise = np.full((PROMPTS + 1, 1), NOISE)
    noise[1] = BETTER_NOISE if one_is_better else NOISE
    # Row 0 is the prompt to beat.
    said = expit(1.2 * signal - 0.5 + noise * correlated(PROMPTS + 1))
    loss = (said - outcome) ** 2

    def wins(chosen_on: np.ndarray, tested_on: np.ndarray, others_seen: int = 0) -> bool:
        best, at = 1 + loss[1:, chosen_on].mean(axis=1).argmin(), tested_on
        floor = long_shot_floor(said[best, at], said[0, at])
        test = paired_test(loss[best, at] - loss[0, at], cases.event[at], cases.as_of[at], floor=floor)
        return winner("new", "old", test, holm([test.p_value], others_seen)[0]) == "new"

    dev, test, every = cases.split == "dev", cases.split == "test", np.ones(len(cases.split), bool)
    return {SPLIT: wins(dev, test), SAME: wins(every, every), PEEKED: wins(test, test, PROMPTS - 1)}


def win_rates(cases: Design, trials: int, one_is_better: bool = False) -> dict[str, float]:
    random, wins = np.random.default_rng(1), Counter[str]()
    for _ in range(trials):
        wins.update({way: int(won) for way, won in trial(cases, random, one_is_better).items()})
    return {way: count / trials for way, count in wins.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as scratch:
        cases = design(Path(scratch))
    print(
        ", ".join(f"{count // MARKETS_EACH} {side}" for side, count in sorted(Counter(cases.split).items())), "events"
    )
    false_wins, power = win_rates(cases, trials), win_rates(cases, trials, one_is_better=True)
    for way in false_wins:
        print(f"{way:32} false wins {false_wins[way]:5.1%}   wins when one prompt is better {power[way]:5.1%}")
    if max(false_wins[SPLIT], false_wins[PEEKED]) > MOST_FALSE_WINS:
        raise SystemExit("Too many false wins.")


if __name__ == "__main__":
    main()
