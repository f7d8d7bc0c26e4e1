"""Which of a rank group's pairs are tested. 500 forecasters make 125,000 pairs, and few of those decide anything."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtr, stdtr

from forecast_assets.evaluation.paired import MIN_DATES, NEGLIGIBLE
from forecast_assets.evaluation.panel import ROLES
from forecast_assets.evaluation.rank_groups import Member, losses_by_week
from forecast_assets.settings.evaluation import EvaluationSettings

ALL_PAIRS_UP_TO = 60
LEADERS = 25
CHALLENGERS = 3


def choose_pairs(
    members: Sequence[Member], edges: np.ndarray, won: Iterable[tuple[int, int]], settings: EvaluationSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Two symmetric masks over pairs: those to test, and those left untested although they might be testable.

    The second kind still count in every correction, so choosing pairs by their scores makes no verdict easier to win.
    `won` are the pairs that had a winner at the last look.
    """
    role = np.array([ROLES.index(member.entrant.role) for member in members])
    baseline, others = role == ROLES.index("baseline"), ~np.eye(len(members), dtype=bool)
    if np.count_nonzero(~baseline) <= ALL_PAIRS_UP_TO:
        return others, np.zeros_like(others)
    ranked = np.array([not member.unranked for member in members])
    # The user's own forecasters meet each other whatever else was imported.
    core = np.count_nonzero(role[:, np.newaxis] >= role, axis=1) <= ALL_PAIRS_UP_TO
    core[np.lexsort((-edges, ~ranked))[:LEADERS]] = True
    chosen = np.outer(core, core) | baseline

    shared, p_worse = _screen(members)
    possible = (shared >= settings.min_events) & others
    p_worse[~(possible & ranked & ranked[:, np.newaxis])] = 1
    # The rivals that are likeliest to rule each one out of the best.
    loser, rival = np.arange(len(members))[:, np.newaxis], np.argsort(p_worse, axis=1, kind="stable")[:, :CHALLENGERS]
    chosen[loser, rival] |= p_worse[loser, rival] < settings.alpha
    # Wins against the order of the edges, which change ranks.
    chosen |= (edges[:, np.newaxis] > edges) & (p_worse * possible.sum() / 2 < settings.alpha)
    for pair in won:
        chosen[pair] = True
    chosen = (chosen | chosen.T) & (shared > 0) & others
    return chosen, possible & ~chosen


def _screen(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """For every pair: the shared cases, and a rough p-value that the row's forecaster is worse than the column's.

    It allows for weeks but not for events or long shots, which matrix products cannot do. It decides no verdict.
    """
    totals = np.zeros((6, len(members), len(members)))
    for rows, _, losses in losses_by_week([member.answers for member in members]):
        answered = ~np.isnan(losses)
        loss, present = np.where(answered, losses, 0), answered.astype(float)
        count, own = present @ present.T, loss @ present.T
        gap, squares = own - own.T, (loss * loss) @ present.T - loss @ loss.T
        both = np.s_[:, :] if len(rows) == len(members) else np.ix_(rows, rows)
        for total, terms in zip(totals, (count, gap, squares, count * count, count * gap, gap * gap), strict=True):
            total[both] += terms
    totals[2] += totals[2].T
    worse = totals[1] > NEGLIGIBLE
    n, gap, squares, n_n, n_gap, gap_gap = totals[:, worse]
    mean, dates = gap / n, n * n / n_n
    p = 2 * ndtr(-gap / np.sqrt(np.maximum(squares - gap * mean, NEGLIGIBLE)))
    by_week = np.maximum(gap_gap - 2 * mean * n_gap + mean * mean * n_n, NEGLIGIBLE)
    freedom = np.maximum(dates - 1, 1)
    p_by_week = 2 * stdtr(freedom, -gap / np.sqrt(by_week * dates / freedom))
    p_worse = np.ones(worse.shape)
    # A lead on one or two dates rules out only a forecaster that has no more dates than that.
    many = np.array([member.answers.dates >= MIN_DATES for member in members])[np.nonzero(worse)[0]]
    p_worse[worse] = np.where(dates >= MIN_DATES, np.maximum(p, p_by_week), np.where(many, 1, p))
    return totals[0], p_worse
