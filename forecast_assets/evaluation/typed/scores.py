"""The scores of many answers at once, a row each. The views `choice_scores` and `numeric_scores` hold the same."""

from typing import NamedTuple

import numpy as np

from forecast_assets.questions.numeric_range import BINS, TAIL
from forecast_assets.store.views.scores import LOG_SCORE_CLIP

_POINTS = np.arange(BINS + 1)


class ChoiceScores(NamedTuple):
    brier: np.ndarray
    log_score: np.ndarray
    baseline_score: np.ndarray


class NumericScores(NamedTuple):
    crps: np.ndarray
    baseline_score: np.ndarray
    pit: np.ndarray


def choice_scores(probabilities: np.ndarray, winner: np.ndarray, options: np.ndarray) -> ChoiceScores:
    """`winner` is the column that came true. A row with fewer `options` than columns has zeros in the rest."""
    given = probabilities[np.arange(len(winner)), winner]
    log_score = -np.log(np.maximum(given, LOG_SCORE_CLIP))
    brier = np.maximum(np.einsum("ij,ij->i", probabilities, probabilities) - 2 * given + 1, 0) / 2
    return ChoiceScores(brier, log_score, 100 * (1 - log_score / np.log(options)))


def numeric_scores(cdf: np.ndarray, position: np.ndarray, open_bounds: np.ndarray, draw: np.ndarray) -> NumericScores:
    """`position` is the outcome on the range's scale. `draw`, from 0 to 1, places the PIT of one beyond the range."""
    rows, under, over = np.arange(len(cdf)), position < 0, position > 1
    bin_ = first_point_reached(position).clip(1, BINS)
    below = np.select([under, over], [0, cdf[:, -1]], cdf[rows, bin_ - 1])
    mass = np.select([under, over], [cdf[:, 0], 1], cdf[rows, bin_]) - below
    uniform = np.where(under | over, TAIL, (1 - TAIL * open_bounds) / BINS)
    pit = below + mass * np.where(under | over, draw, BINS * position - bin_ + 1)
    return NumericScores(crps(cdf, position), 50 * np.log(np.where(mass > 0, mass, np.nan) / uniform), pit)


def crps(cdf: np.ndarray, position: np.ndarray) -> np.ndarray:
    """The mean over the grid of (F - 1[outcome <= point]) squared, multiplied out so that no matrix is copied."""
    reached = first_point_reached(position)
    after = np.einsum("ij,ij->i", cdf, reached[:, np.newaxis] <= _POINTS)
    return np.maximum(np.einsum("ij,ij->i", cdf, cdf) - 2 * after + BINS + 1 - reached, 0) / (BINS + 1)


def first_point_reached(position: np.ndarray) -> np.ndarray:
    """The first grid point at or above each outcome: 0 below the range, and one past the last above it."""
    # Rounded first, so that a computed 0.35000000000000003 is on the point 0.35.
    return np.ceil(np.round(BINS * position, 9)).clip(0, BINS + 1).astype(np.intp)


def choice_gaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per possible outcome: its chance midway between a and b, and a's loss minus b's, up to a constant per row."""
    return (a + b) / 2, b - a


def numeric_gaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for CDFs, whose possible outcomes are the values of `first_point_reached`."""
    gap = np.zeros((len(a), BINS + 2))
    np.cumsum((a - b) * (2 / (BINS + 1)), axis=1, out=gap[:, 1:])
    return np.diff((a + b) / 2, axis=1, prepend=0, append=1).clip(0), gap


def market_variance(chance: np.ndarray, gap: np.ndarray, market: np.ndarray) -> float:
    """The variance of the sum of the gaps, if each market's outcome is drawn once. `market` is sorted."""
    terms = np.sqrt(chance) * (gap - np.einsum("ij,ij->i", chance, gap)[:, np.newaxis])
    starts = np.flatnonzero(np.diff(market, prepend=-1))
    by_market = terms if len(starts) == len(market) else np.add.reduceat(terms, starts)
    return float(np.einsum("ij,ij->", by_market, by_market))
