"""Figures of a set of answers: accuracy, skill against the market, and logical coherence."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from forecast_assets.evaluation.paired import NEGLIGIBLE
from forecast_assets.evaluation.pairs import paired_parts
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.evaluation.variance import mean, run_starts
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row

_NO_PRICES: Row = {"priced_n": 0, "priced_events": 0, "skill": None, "price_age_days": None, "sound_n": 0}


def summary(answers: Answers, settings: EvaluationSettings) -> Row:
    """Accuracy, and skill: the market's loss minus the forecaster's, on those of the cases that have a price."""
    if not len(answers):
        return {"n": 0, "events": 0, "loss": None} | _NO_PRICES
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
    new_event = first | run_starts(answers.cases.event[answers.at])
    # A mean PIT says nothing. One infinite score leaves its mean null, since a mean of the rest would flatter.
    scores = {name: values for name, values in answers.scores.items() if name != "pit"}
    for code, n, events, *sums in _totals(part, first, new_event, *scores.values()):
        yield code, {"n": n, "events": events} | {name: total / n for name, total in zip(scores, sums, strict=True)}


def _skills(answers: Answers, part: np.ndarray, settings: EvaluationSettings) -> Iterator[tuple[int, Row]]:
    cases, at, first = answers.cases, answers.at, run_starts(part)
    market, sound = cases.market_answers(at), ~cases.flagged[at]
    totals = _totals(part, first, market.loss, cases.price_age_days[at], sound, (market.loss - answers.loss) * sound)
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
            "market_loss": market_total / n,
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


def event_loss(answers: Answers) -> float | None:
    """The mean loss within each event, then across events."""
    event = answers.cases.event[answers.at]
    sizes = np.bincount(event)
    return mean(np.bincount(event, answers.loss)[sizes > 0] / sizes[sizes > 0])


def balanced_brier(answers: Answers) -> float | None:
    """Of binary answers: the mean of the Brier on YES cases and that on NO cases."""
    yes = answers.outcome == 1
    on_yes, on_no = mean(answers.loss[yes]), mean(answers.loss[~yes])
    return None if on_yes is None or on_no is None else (on_yes + on_no) / 2


def incoherence(answers: Answers) -> Row:
    """The mean breach of logic in binary answers, over exclusive events and ladders with two or more answered."""
    cases = answers.cases
    breaches = np.concatenate(
        [_excess_over_one(answers.where(cases.exclusive)), _worst_rise(answers.where(~np.isnan(cases.rung)))]
    )
    return {"incoherence": mean(breaches.round(9)), "incoherence_n": len(breaches)}


def _excess_over_one(answers: Answers) -> np.ndarray:
    # A sum under 1 is no breach: at most one market is YES, and the winner may not be listed.
    _, member_of = answers.sibling_sets()
    return np.maximum(np.bincount(member_of, answers.probability) - 1, 0)[np.bincount(member_of) > 1]


def _worst_rise(answers: Answers) -> np.ndarray:
    """Per ladder, the most by which a rung is thought likelier than a lower one."""
    starts, member_of = answers.sibling_sets()
    # Equal rungs imply nothing about each other, so among them the probabilities are put in falling order.
    order = np.lexsort((-answers.probability, answers.cases.rung[answers.at], member_of))
    # Each ladder is shifted below the one before, so that one running minimum serves them all.
    shifted = answers.probability[order] - 2 * member_of
    return np.maximum.reduceat(shifted - np.minimum.accumulate(shifted), starts)[np.bincount(member_of) > 1]
