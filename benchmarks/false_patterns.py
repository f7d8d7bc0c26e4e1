"""How often `forecast errors` names a pattern in the loss of a forecaster that has no fault.

    python -m benchmarks.false_patterns [--trials N]

The forecaster is calibrated, and the market knows more than it does, alike in every source, domain and horizon. The
figures depend only on the seed. It fails if a pattern is named in over 7.5% of a scenario's trials. One that is said
to rest on only a few dates is counted apart.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from benchmarks.false_wins import MONTH_LONG, MOST_FALSE_WINS, Scenario
from forecast_assets.evaluation.paired import DEFAULTS
from forecast_assets.evaluation.patterns import Pattern, find_patterns
from forecast_assets_tests.evaluation.panels import answers_to, cases_of

SCENARIOS = (
    Scenario("20 dates that share no luck", dates=20, within_date=0),
    Scenario("20 dates", dates=20),
    Scenario("5 dates", dates=5),
    Scenario("2 dates", dates=2),
    Scenario("20 dates, 40 events", 40, dates=20),
    Scenario("20 dates, mostly long shots", dates=20, long_shots=True),
    Scenario("5 dates, mostly long shots", dates=5, long_shots=True),
    Scenario("26 weeks, month-long luck", dates=26, persistence=MONTH_LONG**7),
    Scenario("the same, mostly long shots", dates=26, persistence=MONTH_LONG**7, long_shots=True),
)


def named(scenario: Scenario, random: np.random.Generator) -> list[Pattern]:
    events = scenario.events
    event = np.repeat(np.arange(events), random.integers(*scenario.markets, events, endpoint=True))
    date, own = event % scenario.dates, 1 - scenario.within_event - scenario.within_date

    def correlated() -> np.ndarray:
        news = random.normal(size=scenario.dates)
        news[1:] *= np.sqrt(1 - scenario.persistence**2)
        return (
            np.sqrt(scenario.within_event) * random.normal(size=events)[event]
            + np.sqrt(scenario.within_date) * lfilter([1], [1, -scenario.persistence], news)[date]
            + np.sqrt(own) * random.normal(size=len(event))
        )

    known = 0.8 * correlated() - (2 if scenario.long_shots else 0.3)
    priced_in = known + 0.5 * correlated()
    cases = cases_of(
        priced_in + np.sqrt(0.75) * correlated() > 0,
        event,
        7 * date,
        price=ndtr(priced_in / np.sqrt(0.75)),
        source=random.choice(list("abc"), events)[event],
        domain=random.choice(list("uvwxyz"), events)[event],
        horizon_days=random.choice([3.0, 20.0, 60.0], events)[event],
    )
    return find_patterns([(answers_to(cases, ndtr(known)), None)], DEFAULTS).patterns


def blamed(scenario: Scenario, trials: int) -> Counter[str]:
    """The trials with a pattern `outright`, and those with one only `on few dates`."""
    random = np.random.default_rng(0)
    found = filter(None, (named(scenario, random) for _ in range(trials)))
    return Counter("on few dates" if all(one.few_dates for one in own) else "outright" for own in found)


def main(trials: int) -> None:
    print("| scenario | a pattern is named | only as one of a few dates |\n|---|---|---|")
    failed = []
    for scenario in SCENARIOS:
        counts = blamed(scenario, trials)
        outright, qualified = counts["outright"] / trials, counts["on few dates"] / trials
        print(f"| {scenario.name} | {outright:.1%} | {qualified:.1%} |", flush=True)
        if outright > MOST_FALSE_WINS:
            failed.append(scenario.name)
    if failed:
        raise SystemExit(f"Too many false patterns for: {'; '.join(failed)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=500)
    main(parser.parse_args().trials)
