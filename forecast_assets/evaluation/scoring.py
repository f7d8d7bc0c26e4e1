"""Scores of a set of answers: accuracy, skill against the market, and calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from forecast_assets.evaluation.jackknife import run_starts
from forecast_assets.evaluation.paired import NEGLIGIBLE
from forecast_assets.evaluation.pairs import paired_parts
from forecast_assets.evaluation.panel import Answers
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.views.scores import LOG_SCORE_CLIP

BINS = 10


_NO_PRICES: Row = {"priced_n": 0, "priced_events": 0, "skill": None, "price_age_days": None, "sound_n": 0}


def mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def mean_by_group(values: np.ndarray, group: np.ndarray) -> float | None:
    """The mean within each group, then across groups."""
    sizes = np.bincount(group)
    return mean(np.bincount(group, values)[sizes > 0] / sizes[sizes > 0])


def summary(answers: Answers, settings: EvaluationSettings) -> Row:
    """Accuracy, and skill: the market's Brier minus the forecaster's, on those of the cases that have a price."""
    if not len(answers):
        return {"n": 0, "events": 0, "brier": None, "log_score": None} | _NO_PRICES
    return summaries(answers, np.zeros(len(answers), np.int8), settings)[0]


def summaries(answers: Answers, part: np.ndarray, settings: EvaluationSettings) -> dict[int, Row]:
    """The `summary` of each part, all in one pass. `part` holds a small whole number per answer."""
    if part.min() < part.max():
        order = np.argsort(part, kind="stable")
        answers, part = answers[order], part[order]
    rows = dict(_accuracies(answers, part))
    priced = answers.cases.priced[answers.at]
    if not priced.all():
        answers, part = answers[priced], part[priced]
    skills = dict(_skills(answers, part, settings)) if len(answers) else {}
    return {code: row | skills.get(code, _NO_PRICES) for code, row in rows.items()}


def _accuracies(answers: Answers, part: np.ndarray) -> Iterator[tuple[int, Row]]:
    first = run_starts(part)
    # The Brier is the square of the probability that was given to the wrong outcome.
    given_to_outcome = (1 - np.sqrt(answers.brier)).clip(LOG_SCORE_CLIP, 1 - LOG_SCORE_CLIP)
    new_event = first | run_starts(answers.cases.event[answers.at])
    for code, n, events, brier, log in _totals(part, first, new_event, answers.brier, np.log(given_to_outcome)):
        yield code, {"n": n, "events": events, "brier": brier / n, "log_score": -log / n}


def _skills(answers: Answers, part: np.ndarray, settings: EvaluationSettings) -> Iterator[tuple[int, Row]]:
    cases, at, first = answers.cases, answers.at, run_starts(part)
    market, sound = Answers(cases, at, cases.price[at]), ~cases.flagged[at]
    totals = _totals(part, first, market.brier, cases.price_age_days[at], sound, (market.brier - answers.brier) * sound)
    tests = paired_parts(market, answers, np.flatnonzero(first), settings)
    for (code, n, market_total, age, sound_n, sound_gain), test in zip(totals, tests, strict=True):
        row = {
            "priced_n": n,
            "priced_events": test.events,
            "priced_dates": test.dates,
            "skill": test.difference,
            # Whoever repeats the price has no skill, and that is no estimate.
            "skill_low": 0.0 if test.identical else test.low,
            "skill_high": 0.0 if test.identical else test.high,
            "clustered_by": test.clustered_by,
            "market_brier": market_total / n,
            "skill_ratio": (test.difference or 0) * n / market_total if market_total > n * NEGLIGIBLE else None,
            "price_age_days": age / n,
            "sound_n": sound_n,
            "sound_skill": sound_gain / sound_n if sound_n else None,
        }
        yield code, row


def _totals(part: np.ndarray, first: np.ndarray, *columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Per run of a part: its number, its length, and the sum of each column."""
    starts = np.flatnonzero(first)
    sums = (np.add.reduceat(column, starts).tolist() for column in columns)
    return zip(part[starts].tolist(), np.diff(starts, append=len(part)).tolist(), *sums, strict=True)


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
    ascending = np.sort(list(scores.values()))
    not_above = np.searchsorted(ascending, np.array(list(scores.values())) + NEGLIGIBLE, side="right")
    return dict(zip(scores, (1 + len(scores) - not_above).tolist(), strict=True))
