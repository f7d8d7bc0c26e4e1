"""How often two equally good forecasters on correlated markets are told apart, by our test and by the naive one.

    python benchmarks/false_wins.py [--trials N]

An event's markets share their luck, and each forecaster's errors are alike within an event, and in some scenarios
within a date too. The naive test is the paired t-test over rows. The figures depend only on the seed.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from forecast_assets.evaluation.paired import paired_test


@dataclass(frozen=True)
class Scenario:
    name: str
    events: int
    markets: tuple[int, int] = (3, 5)
    # The shares of the variance of luck and of errors that an event, and a date, have in common.
    within_event: float = 0.7
    within_date: float = 0.0
    dates: int = 1


@dataclass(frozen=True)
class Rates:
    false_wins: float
    coverage: float
    naive_false_wins: float


SCENARIOS = (
    Scenario("200 events of 1 market", 200, markets=(1, 1)),
    Scenario("30 events of 3 to 5 markets", 30),
    Scenario("200 events of 3 to 5 markets", 200),
    Scenario("200 events of 1 to 20 markets", 200, markets=(1, 20)),
    Scenario("400 events on 20 dates, unrelated within a date", 400, dates=20),
    Scenario("400 events on 20 dates, related within a date", 400, within_event=0.4, within_date=0.3, dates=20),
    Scenario("400 events on 5 dates, related within a date", 400, within_event=0.4, within_date=0.3, dates=5),
)


def draw(scenario: Scenario, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per case: the difference in Brier, whose true mean is 0, its event and its date."""
    event = np.repeat(np.arange(scenario.events), random.integers(*scenario.markets, scenario.events, endpoint=True))
    date = event % scenario.dates

    def correlated() -> np.ndarray:
        return (
            np.sqrt(scenario.within_event) * random.normal(size=scenario.events)[event]
            + np.sqrt(scenario.within_date) * random.normal(size=scenario.dates)[date]
            + np.sqrt(1 - scenario.within_event - scenario.within_date) * random.normal(size=len(event))
        )

    log_odds = 1.2 * correlated() - 0.5
    outcome = ndtr(correlated()) < expit(log_odds)
    a, b = (expit(log_odds + 0.7 * correlated()) for _ in range(2))
    return (a - outcome) ** 2 - (b - outcome) ** 2, event, date


def simulate(scenario: Scenario, trials: int, seed: int = 0) -> Rates:
    random = np.random.default_rng(seed)
    results = []
    for _ in range(trials):
        differences, event, date = draw(scenario, random)
        test = paired_test(differences, event, date)
        naive = paired_test(differences, np.arange(len(differences)))
        results.append((test.p_value < 0.05, test.low <= 0 <= test.high, naive.p_value < 0.05))
    return Rates(*np.mean(results, axis=0).tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| scenario | false wins | 95% interval covers | naive test's false wins |\n|---|---|---|---|")
    for scenario in SCENARIOS:
        rates = simulate(scenario, trials)
        print(f"| {scenario.name} | {rates.false_wins:.1%} | {rates.coverage:.1%} | {rates.naive_false_wins:.1%} |")
