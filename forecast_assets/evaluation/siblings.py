"""Scores that look at an event's cases at one as_of together: logical coherence, and the return on bets."""

import numpy as np

from forecast_assets.evaluation.jackknife import run_starts
from forecast_assets.evaluation.panel import Answers
from forecast_assets.evaluation.scoring import Row, mean, mean_by_group


def incoherence(answers: Answers) -> Row:
    """The mean breach of logic, over exclusive events and ladders of which two or more markets were answered."""
    cases = answers.cases
    breaches = np.concatenate(
        [_excess_over_one(answers.where(cases.exclusive)), _worst_rise(answers.where(~np.isnan(cases.rung)))]
    )
    return {"incoherence": mean(breaches.round(9)), "incoherence_n": len(breaches)}


def returns(answers: Answers) -> Row:
    """What a risk-neutral bettor gets back for a stake of 1 per event: at the asks where known, and at the price."""
    cases = answers.cases
    priced = answers.where(cases.priced)
    if not len(priced):
        return {}
    price = cases.price[priced.at]
    at_price = np.column_stack([price, 1 - price])
    asks = np.column_stack([cases.ask[priced.at], 1 - cases.bid[priced.at]])
    quoted = ~np.isnan(asks)
    without_spread = _average_return(priced, at_price)
    return {
        "average_return": _average_return(priced, np.where(quoted, asks, at_price)) if quoted.any() else without_spread,
        "return_basis": "asks" if quoted.all() else "mixed" if quoted.any() else "prices",
        "average_return_at_price": without_spread,
    }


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


def _average_return(answers: Answers, cost: np.ndarray) -> float | None:
    """`cost` has a row per answer: what a YES and a NO contract cost."""
    starts, member_of = _sets(answers)
    belief = np.column_stack([answers.probability, 1 - answers.probability])
    pays = np.column_stack([answers.outcome, 1 - answers.outcome])
    # A cost of 0 means that nobody is selling.
    offered = cost > 0
    edge = np.divide(belief, cost, out=np.full(cost.shape, -1.0), where=offered)
    best = np.maximum.reduceat(np.maximum(edge[:, 0], edge[:, 1]), starts)
    # Equal edges get equally many contracts, so that whoever agrees with the price breaks even, whatever happens.
    bought = offered & (edge >= best[member_of, np.newaxis] * (1 - 1e-9))
    paid, won = (np.add.reduceat((values * bought).ravel(), 2 * starts) for values in (cost, pays))
    return mean_by_group((won[paid > 0] / paid[paid > 0]), answers.cases.event[answers.at[starts[paid > 0]]])
