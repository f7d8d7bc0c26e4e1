"""Scores of a set of answers: accuracy, skill against the market, and calibration."""

from typing import Any

import numpy as np

from forecast_assets.evaluation.paired import NEGLIGIBLE
from forecast_assets.evaluation.pairs import paired_answers
from forecast_assets.evaluation.panel import Answers
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.views.scores import LOG_SCORE_CLIP

BINS = 10

Row = dict[str, Any]


def mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def mean_by_group(values: np.ndarray, group: np.ndarray) -> float | None:
    """The mean within each group, then across groups."""
    sizes = np.bincount(group)
    return mean(np.bincount(group, values)[sizes > 0] / sizes[sizes > 0])


def accuracy(answers: Answers) -> Row:
    given_to_outcome = np.abs(1 - answers.outcome - answers.probability)
    return {
        "n": len(answers),
        "events": answers.events,
        "brier": mean(answers.brier),
        "log_score": mean(-np.log(given_to_outcome.clip(LOG_SCORE_CLIP, 1 - LOG_SCORE_CLIP))),
    }


def skill(answers: Answers, settings: EvaluationSettings) -> Row:
    """The market's Brier minus the forecaster's, on those of the cases that have a price."""
    cases = answers.cases
    priced = answers.where(cases.priced)
    market = cases.market_brier[priced.at]
    gains = market - priced.brier
    test = paired_answers(Answers(cases, priced.at, cases.price[priced.at]), priced, settings)
    market_brier = mean(market)
    sound = gains[~cases.flagged[priced.at]]
    return {
        "priced_n": test.n,
        "priced_events": test.events,
        "skill": test.difference,
        # Whoever repeats the price has no skill, and that is no estimate.
        "skill_low": 0.0 if test.identical else test.low,
        "skill_high": 0.0 if test.identical else test.high,
        "clustered_by": test.clustered_by,
        "market_brier": market_brier,
        "skill_ratio": (test.difference or 0) / market_brier if market_brier and market_brier > NEGLIGIBLE else None,
        "price_age_days": mean(cases.price_age_days[priced.at]),
        "sound_n": len(sound),
        "sound_skill": mean(sound),
    }


def reweighted_briers(answers: Answers) -> Row:
    yes = answers.outcome == 1
    on_yes, on_no = mean(answers.brier[yes]), mean(answers.brier[~yes])
    return {
        "event_brier": mean_by_group(answers.brier, answers.cases.event[answers.at]),
        "balanced_brier": None if on_yes is None or on_no is None else (on_yes + on_no) / 2,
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
    # Rounded first, so that a computed 0.29999999999999993 lands in the bin of 0.3.
    bins = np.minimum(np.round(BINS * probability, 9).astype(np.intp), BINS - 1)
    sizes = np.bincount(bins, minlength=BINS)
    said, happened = (np.bincount(bins, values, BINS) / np.maximum(sizes, 1) for values in (probability, outcome))
    return bins, sizes, said, happened


def places(scores: dict[str, float]) -> dict[str, int]:
    """Ranks with the highest score first. Equal scores share a place."""
    return {name: 1 + sum(other > score + NEGLIGIBLE for other in scores.values()) for name, score in scores.items()}
