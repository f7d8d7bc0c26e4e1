"""The logical coherence of the answers to an event's cases at one as_of."""

import numpy as np

from forecast_assets.evaluation.jackknife import run_starts
from forecast_assets.evaluation.panel import Answers
from forecast_assets.evaluation.scoring import mean
from forecast_assets.store.schema import Row


def incoherence(answers: Answers) -> Row:
    """The mean breach of logic, over exclusive events and ladders of which two or more markets were answered."""
    cases = answers.cases
    breaches = np.concatenate(
        [_excess_over_one(answers.where(cases.exclusive)), _worst_rise(answers.where(~np.isnan(cases.rung)))]
    )
    return {"incoherence": mean(breaches.round(9)), "incoherence_n": len(breaches)}


def _sets(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Where each set of siblings starts, and each answer's set."""
    first = run_starts(answers.cases.siblings[answers.at])
    return np.flatnonzero(first), np.cumsum(first) - 1


def _excess_over_one(answers: Answers) -> np.ndarray:
    # A sum under 1 is no breach: at most one market is YES, and the winner may not be listed.
    _, member_of = _sets(answers)
    return np.maximum(np.bincount(member_of, answers.probability) - 1, 0)[np.bincount(member_of) > 1]


def _worst_rise(answers: Answers) -> np.ndarray:
    """Per ladder, the most by which a rung is thought likelier than a lower one."""
    starts, member_of = _sets(answers)
    # Equal rungs imply nothing about each other, so among them the probabilities are put in falling order.
    order = np.lexsort((-answers.probability, answers.cases.rung[answers.at], member_of))
    # Each ladder is shifted below the one before, so that one running minimum serves them all.
    shifted = answers.probability[order] - 2 * member_of
    return np.maximum.reduceat(shifted - np.minimum.accumulate(shifted), starts)[np.bincount(member_of) > 1]
