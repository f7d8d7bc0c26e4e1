"""Whether the weeks of history that an undecided verdict asks for do settle it.

    python benchmarks/weeks_needed.py [--trials N]

Each trial invents an exchange's past two years, scores two forecasters on a first sample, and asks how much history
would settle their gap. It then draws that history as the import does, and applies the real test to all the cases. The
advice is for a true gap that equals the one seen, so the first sample is shifted to have it. The figures depend only on
the seed. It fails if advice that promises 80% comes true in under 70% of trials, or if half the weeks would have done,
except where the first sample is too small to show the luck.
"""

import argparse
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from forecast_assets.evaluation.history_needed import MOST_WEEKS, Outlook, Plan, Supply, history_needed
from forecast_assets.evaluation.paired import DEFAULTS, anytime_p, long_shot_floor, paired_test, winner
from forecast_assets.evaluation.power import SampleShape, noise_of
from forecast_assets.evaluation.variance import calendar_weeks
from forecast_assets.imports.history.weeks import WEEK

TODAY, LAST_MONDAY = date(2026, 10, 1), date(2026, 9, 28)
LONGEST_DAYS = 90
LEAST_KEPT = 0.7


@dataclass(frozen=True)
class Scenario:
    name: str
    # The worse forecaster's noise, beside the other's 0.7.
    worse: float = 0.95
    first_weeks: int = 10
    first_events: int = 15
    new_events_a_week: int = 300
    # The share of the variance of luck and errors that a week has in common, and its correlation with the next week's.
    within_week: float = 0.0
    persistence: float = 0.0
    family: int = 1
    weeks_since_release: int = MOST_WEEKS
    beyond_the_estimate: bool = False


SCENARIOS = (
    Scenario("10 weeks of 15 events"),
    Scenario("2 weeks of 100 events, so the next look is the first", first_weeks=2, first_events=100),
    Scenario("20 weeks of 60 events", first_weeks=20, first_events=60),
    Scenario("a smaller gap", worse=0.85),
    Scenario("one of 10 pairs", family=10),
    Scenario("few new events, which recur", worse=1.1, new_events_a_week=60),
    Scenario("released 12 weeks ago", worse=1.1, weeks_since_release=12, new_events_a_week=900),
    Scenario("weeks share 10% of their luck", within_week=0.1),
    Scenario("the same luck lasts a month", within_week=0.1, persistence=0.8, beyond_the_estimate=True),
)


@dataclass(frozen=True)
class Cases:
    a: np.ndarray
    b: np.ndarray
    differences: np.ndarray
    event: np.ndarray
    market: np.ndarray
    # Counted back from the last Monday.
    week: np.ndarray

    @property
    def as_of(self) -> np.ndarray:
        return np.datetime64(LAST_MONDAY) - 7 * self.week

    def __add__(self, other: "Cases") -> "Cases":
        return Cases(*(np.concatenate(both) for both in zip(vars(self).values(), vars(other).values(), strict=True)))


class Exchange:
    """Events of one to four markets, which open evenly over time and last from a day to three months."""

    def __init__(self, scenario: Scenario, random: np.random.Generator, weeks: int = MOST_WEEKS + 30) -> None:
        self.scenario, self.random, count = scenario, random, scenario.new_events_a_week * weeks
        # In days before the last Monday.
        self.opens = random.uniform(0, 7 * weeks, count)
        self.closes = self.opens - np.exp(random.uniform(0, np.log(LONGEST_DAYS), count))
        self.markets = random.choice([1, 1, 2, 4], count)
        # For the chance, the outcome and each forecaster's error.
        self.of_event, self.of_market = random.normal(size=(4, count)), random.normal(size=(4, count, 4))
        fresh = random.normal(size=(4, 2 * weeks)) * np.sqrt(1 - scenario.persistence**2)
        self.of_week = lfilter([1], [1, -scenario.persistence], fresh)[:, weeks:]

    def open_at(self, week: int) -> np.ndarray:
        return np.flatnonzero((self.opens > 7 * week) & (self.closes < 7 * week))

    def supply(self) -> Supply:
        sample = self.random.permutation(pool := self.open_at(20))[:300]
        return Supply(len(pool), 7 * 20 - self.closes[sample], self.markets[sample], 1, {})

    def cases(self, weeks: list[int], events_a_week: int) -> Cases:
        """The matured ones of each week's draw."""
        drawn = [self.random.permutation(self.open_at(week))[:events_a_week] for week in weeks]
        event, week = np.concatenate(drawn), np.repeat(weeks, list(map(len, drawn)))
        matured = self.closes[event] >= (LAST_MONDAY - TODAY).days
        event, week = event[matured], week[matured]
        sizes = self.markets[event]
        sibling = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        event, week, shared = np.repeat(event, sizes), np.repeat(week, sizes), self.scenario.within_week
        closing = np.maximum(self.closes[event] // 7, 0).astype(int)
        own = np.sqrt(0.4) * self.of_event[:, event] + np.sqrt(0.6 - shared) * self.of_market[:, event, sibling]
        chance, luck = own[:2] + np.sqrt(shared) * self.of_week[:2, closing]
        errors = own[2:] + np.sqrt(shared) * self.of_week[2:, week]
        a, b = expit(1.2 * chance - 0.5 + np.array([[0.7], [self.scenario.worse]]) * errors)
        outcome = ndtr(luck) < expit(1.2 * chance - 0.5)
        return Cases(a, b, (a - outcome) ** 2 - (b - outcome) ** 2, event, 4 * event + sibling, week)


def true_gap(scenario: Scenario) -> float:
    random = np.random.default_rng(0)
    chance, errors = 1.2 * random.normal(size=10**6) - 0.5, random.normal(size=10**6)
    better, worse = (np.mean((expit(chance + noise * errors) - expit(chance)) ** 2) for noise in (0.7, scenario.worse))
    return float(worse - better)


def trial(scenario: Scenario, gap: float, random: np.random.Generator) -> tuple[Plan, bool, bool] | None:
    """The advice, and whether all its weeks and half of them settle the pair. None if no promise is made."""
    exchange = Exchange(scenario, random)
    # Of other events, as ForecastBench's rounds are.
    first = Exchange(scenario, random, 40)
    first.of_week = exchange.of_week
    seen = first.cases([4 + week for week in range(scenario.first_weeks)], scenario.first_events)
    seen = replace(seen, differences=seen.differences - seen.differences.mean() - gap)
    event, week = np.unique(seen.event, return_inverse=True)[1], calendar_weeks(seen.as_of)
    layout = SampleShape.of(event, week)
    noise = noise_of(seen.differences + gap, event, week, long_shot_floor(seen.a, seen.b, seen.market))
    so_far = paired_test(seen.differences, event, seen.as_of, floor=long_shot_floor(seen.a, seen.b, seen.market))
    if winner("a", "b", so_far, scenario.family * (so_far.p_value or 0)):
        return None
    sequential = not so_far.few_dates
    outlook = Outlook(noise, gap, DEFAULTS, sequential, scenario.family, layout)
    released = np.datetime64(TODAY - scenario.weeks_since_release * WEEK, "us").item()
    plan = history_needed(outlook, {"invented": exchange.supply()}, released, TODAY)
    if not plan or plan.chance < DEFAULTS.power:
        return None

    def settles(days: list[date]) -> bool:
        more = exchange.cases([(LAST_MONDAY - day) // WEEK for day in days], plan.events_per_week)
        both = replace(seen, event=-1 - seen.event, market=-1 - seen.market) + more
        test = paired_test(both.differences, both.event, both.as_of, floor=long_shot_floor(both.a, both.b, both.market))
        assert test.p_value is not None
        p = anytime_p(test.p_value, test.events) if sequential else test.p_value
        return winner("a", "b", test, scenario.family * p) == "a"

    return plan, settles(list(plan.days)), settles(list(plan.days[: (len(plan.days) + 1) // 2]))


def kept(scenario: Scenario, trials: int) -> tuple[list[Plan], float, float]:
    """The plans that were offered, the share that settled the pair, and the share that half their weeks did."""
    random, gap = np.random.default_rng(0), true_gap(scenario)
    plans, whole, half = zip(*filter(None, (trial(scenario, gap, random) for _ in range(trials))), strict=True)
    return list(plans), float(np.mean(whole)), float(np.mean(half))


def main(trials: int) -> None:
    print("| first sample | true gap | advice given | median weeks | events a week | settled | by half the weeks |")
    print("|---" * 7 + "|")
    failed = []
    for scenario in SCENARIOS:
        plans, whole, half = kept(scenario, trials)
        weeks, size = np.median([(len(plan.days), plan.events_per_week) for plan in plans], axis=0)
        figures = f"{len(plans) / trials:.0%} | {weeks:.0f} | {size:,.0f} | {whole:.0%} | {half:.0%}"
        print(f"| {scenario.name} | {true_gap(scenario):.3f} | {figures} |", flush=True)
        if not scenario.beyond_the_estimate and (whole < LEAST_KEPT or half >= DEFAULTS.power):
            failed.append(scenario.name)
    if failed:
        raise SystemExit(f"The advice is wrong for: {'; '.join(failed)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=200)
    main(parser.parse_args().trials)
