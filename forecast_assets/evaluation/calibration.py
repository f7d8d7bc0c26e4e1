"""Whether what a forecaster calls 70% likely happens 70% of the time, and whether its intervals hold their share."""

import numpy as np

from forecast_assets.evaluation.paired import paired_test
from forecast_assets.evaluation.question_types import Answers, ChoiceCases, NumericCases
from forecast_assets.evaluation.variance import mean
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row

BINS = 10
# The share of outcomes that should fall between a forecast's 0.1 and 0.9 quantiles.
COVERAGE = 0.8


def calibration_bins(answers: Answers) -> list[Row]:
    """The occupied bins of the reliability curve, or for CDFs every bin of the PIT's histogram."""
    if not len(answers):
        return []
    if not isinstance(answers.cases, NumericCases):
        return reliability_bins(*said_and_happened(answers))
    counts = np.bincount(_bin_of(answers.scores["pit"]), minlength=BINS).tolist()
    return [{"bin": k, "n": n, "share": n / len(answers)} for k, n in enumerate(counts)]


def said_and_happened(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Each probability that was given, to YES or to an option, and 1 where that came true."""
    if not isinstance(answers.cases, ChoiceCases):
        return answers.probability, answers.outcome
    row, column = answers.cases.listed(answers.at)
    return answers.probability[row, column], (column == answers.outcome[row]).astype(float)


def coverage(answers: Answers, settings: EvaluationSettings) -> Row:
    """Whether the central interval holds its share of outcomes. Unlike Kolmogorov-Smirnov, this allows for events."""
    inside, cases = np.abs(answers.scores["pit"] - 0.5) < COVERAGE / 2, answers.cases
    floor = COVERAGE * (1 - COVERAGE) / len(answers)
    test = paired_test(inside - COVERAGE, cases.event[answers.at], cases.as_of[answers.at], settings, floor=floor)
    verdict = "undecided"
    if test.p_value is not None and test.p_value < settings.alpha and test.events >= settings.min_events:
        verdict = "too narrow" if inside.mean() < COVERAGE else "too wide"
        if test.few_dates:
            verdict += " on these dates"
    return {
        "coverage": mean(inside),
        "coverage_low": None if test.low is None else max(COVERAGE + test.low, 0),
        "coverage_high": None if test.high is None else min(COVERAGE + test.high, 1),
        "coverage_p": test.p_value,
        "coverage_verdict": verdict,
    }


def reliability_bins(probability: np.ndarray, outcome: np.ndarray) -> list[Row]:
    _, sizes, said, happened = _binned(probability, outcome)
    return [
        {"bin": k, "n": int(sizes[k]), "mean_probability": float(said[k]), "yes_rate": float(happened[k])}
        for k in np.flatnonzero(sizes).tolist()
    ]


def calibration(probability: np.ndarray, outcome: np.ndarray) -> Row:
    """ECE, and the five terms of Murphy's decomposition, which give the mean Brier exactly."""
    if not len(outcome):
        return {}
    bins, sizes, said, happened = _binned(probability, outcome)
    shares, rate = sizes / len(outcome), float(outcome.mean())
    within = probability - said[bins]
    return {
        "ece": float(shares @ np.abs(said - happened)),
        "murphy_reliability": float(shares @ (said - happened) ** 2),
        "murphy_resolution": float(shares @ (happened - rate) ** 2),
        "murphy_uncertainty": rate * (1 - rate),
        "murphy_wbv": mean(within**2),
        "murphy_wbc": mean(2 * within * (outcome - happened[bins])),
    }


def _binned(probability: np.ndarray, outcome: np.ndarray) -> tuple[np.ndarray, ...]:
    bins = _bin_of(probability)
    sizes = np.bincount(bins, minlength=BINS)
    said, happened = (np.bincount(bins, values, BINS) / np.maximum(sizes, 1) for values in (probability, outcome))
    return bins, sizes, said, happened


def _bin_of(shares: np.ndarray) -> np.ndarray:
    # Rounded first, so that a computed 0.29999999999999993 lands in the bin of 0.3.
    return np.minimum(np.round(BINS * shares, 9).astype(np.intp), BINS - 1)
