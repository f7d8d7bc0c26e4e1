"""The difficulty-adjusted Brier and its Index, which order forecasters who answered different cases.

A priced case is as hard as the market's Brier on it. An unpriced one is as hard as its effect in the least-squares
fit `brier = forecaster + case`, which can compare only those forecasters whom shared cases connect.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from forecast_assets.evaluation.paired import NEGLIGIBLE
from forecast_assets.evaluation.panel import BASELINES, Answers, Cases, Entrant, Panel
from forecast_assets.evaluation.resampling import Resampler
from forecast_assets.evaluation.scoring import Row, places
from forecast_assets.settings.evaluation import EvaluationSettings

PRICED = "priced"


@dataclass(frozen=True)
class _Group:
    name: str
    members: dict[str, Answers]
    # Per case of the archive, and NaN outside the group.
    difficulty: np.ndarray
    # How a change in one member's residuals (row) moves each member's score (column) by way of the fit.
    feedback: np.ndarray


@dataclass(frozen=True)
class _Score:
    value: float
    shifts: np.ndarray
    n: int
    events: int


def adjusted_scores(panel: Panel, settings: EvaluationSettings) -> list[Row]:
    """A row per forecaster and group: `priced`, each `unpriced N`, and their mean `overall N`."""
    groups = chain(_priced_group(panel), _unpriced_groups(panel))
    scores = {group.name: _scores(panel.cases, group, settings, stream) for stream, group in enumerate(groups)}
    priced = scores.get(PRICED, {})
    for name, unpriced in list(scores.items()):
        if name != PRICED:
            both = {who: _overall(priced[who], score) for who, score in unpriced.items() if who in priced}
            scores[name.replace("unpriced", "overall")] = both
    reliable = {entrant.name for entrant in panel.entrants if entrant.failure_rate <= settings.max_failure_rate}
    return [row for name, group in scores.items() for row in _rows(name, group, reliable, settings)]


def broadest(rows: Sequence[Row], settings: EvaluationSettings) -> dict[str, Row]:
    """Per forecaster, the group with most cases, preferring those with enough events for a rank."""
    best_last = sorted(rows, key=lambda row: (row["events"] >= settings.min_events, row["n"]))
    return {row["forecaster"]: row for row in best_last}


def _priced_group(panel: Panel) -> Iterator[_Group]:
    if members := _answers_on(panel.entrants, panel.cases.priced):
        asked = _answered_by(panel.cases, list(members.values())) > 0
        yield _Group(PRICED, members, np.where(asked, panel.cases.market_brier, np.nan), np.zeros((len(members),) * 2))


def _unpriced_groups(panel: Panel) -> Iterator[_Group]:
    # Baselines answer everything and say little about difficulty, so they would connect strangers.
    serious = [entrant for entrant in panel.entrants if entrant.about["kind"] not in BASELINES]
    fitted = _answers_on(serious, ~panel.cases.priced) or _answers_on(panel.entrants, ~panel.cases.priced)
    for number, (names, pool) in enumerate(_connected(panel.cases, fitted), 1):
        yield _fit(panel.cases, f"unpriced {number}", _answers_on(panel.entrants, pool), names)


def _answers_on(entrants: Sequence[Entrant], wanted: np.ndarray) -> dict[str, Answers]:
    return {entrant.name: answers for entrant in entrants if len(answers := entrant.scored.where(wanted))}


def _answered_by(cases: Cases, members: Sequence[Answers]) -> np.ndarray:
    counts = np.zeros(cases.size)
    for answers in members:
        counts[answers.at] += 1
    return counts


def _connected(cases: Cases, members: dict[str, Answers]) -> Iterator[tuple[set[str], np.ndarray]]:
    """Forecasters whom shared cases connect, with a mask of their cases. The one with most answers comes first."""
    left = dict(sorted(members.items(), key=lambda member: -len(member[1])))
    while left:
        names, pool, joining = set(), np.zeros(cases.size, dtype=bool), [next(iter(left))]
        while joining:
            names.update(joining)
            for name in joining:
                pool[left.pop(name).at] = True
            joining = [name for name, answers in left.items() if pool[answers.at].any()]
        yield names, pool


def _fit(cases: Cases, name: str, members: dict[str, Answers], fitted_names: set[str]) -> _Group:
    """With the case effects eliminated, the normal equations have only a row per forecaster."""
    fitted = [answers for who, answers in members.items() if who in fitted_names]
    is_fitted = np.array([who in fitted_names for who in members])
    counts = _answered_by(cases, fitted)
    share = np.divide(1, counts, out=np.full(cases.size, np.nan), where=counts > 0)

    def case_means(effects: np.ndarray) -> np.ndarray:
        sums = np.zeros(cases.size)
        for answers, effect in zip(fitted, effects, strict=True):
            sums[answers.at] += answers.brier - effect
        return sums * share

    # overlap[i, k]: the weight that fitted forecaster k has in the difficulties of member i's cases.
    overlap = np.empty((len(members), len(fitted)))
    for column, answers in enumerate(fitted):
        weight = np.zeros(cases.size)
        weight[answers.at] = share[answers.at]
        overlap[:, column] = [weight[other.at].sum() for other in members.values()]
    sizes = np.array([len(answers) for answers in members.values()])
    # The effects are fixed only up to a constant. Adding 1 to every entry picks those that sum to 0.
    inverse = np.linalg.inv(np.diag(sizes[is_fitted]) - overlap[is_fitted] + 1)
    plain = case_means(np.zeros(len(fitted)))
    effects = inverse @ [(answers.brier - plain[answers.at]).sum() for answers in fitted]

    overall_weight = np.array([share[answers.at].sum() for answers in fitted]) / np.count_nonzero(counts)
    feedback = np.zeros((len(members), len(members)))
    feedback[is_fitted] = inverse @ (overlap / sizes[:, np.newaxis] - overall_weight).T
    return _Group(name, members, case_means(effects), feedback)


def _scores(cases: Cases, group: _Group, settings: EvaluationSettings, stream: int) -> dict[str, _Score]:
    pool = np.flatnonzero(~np.isnan(group.difficulty))
    level = group.difficulty[pool].mean()
    resampler = Resampler(cases, pool)
    values, residuals = [], []
    for answers in group.members.values():
        excess = answers.brier - group.difficulty[answers.at]
        values.append(float(level + excess.mean()))
        residuals.append(resampler.totals(answers.at, excess - excess.mean()))
    # Each event's first-order effect on each score, the fit included, so that no resample needs a fit of its own.
    own = np.column_stack(residuals)
    influence = own / [len(answers) for answers in group.members.values()] + own @ group.feedback
    influence += resampler.totals(pool, (group.difficulty[pool] - level) / len(pool))[:, np.newaxis]
    shifts = resampler.shifts(influence, settings.resamples, stream)
    return {
        who: _Score(values[column], shifts[:, column], len(answers), answers.events)
        for column, (who, answers) in enumerate(group.members.items())
    }


def _overall(one: _Score, other: _Score) -> _Score:
    value, shifts = (one.value + other.value) / 2, (one.shifts + other.shifts) / 2
    return _Score(value, shifts, one.n + other.n, min(one.events, other.events))


def _rows(group: str, scores: dict[str, _Score], reliable: set[str], settings: EvaluationSettings) -> Iterator[Row]:
    ranks = places({who: -s.value for who, s in scores.items() if who in reliable and s.events >= settings.min_events})
    for who, score in scores.items():
        low, high = score.value + np.quantile(score.shifts, [settings.alpha / 2, 1 - settings.alpha / 2])
        varies = score.events > 1 and high - low > NEGLIGIBLE
        yield {
            "forecaster": who,
            "index_group": group,
            "index_rank": ranks.get(who) if len(scores) > 1 else None,
            "brier_index": 100 * (1 - math.sqrt(max(score.value, 0))),
            "adjusted_brier": max(score.value, 0.0),
            "adjusted_low": max(float(low), 0.0) if varies else None,
            "adjusted_high": max(float(high), 0.0) if varies else None,
            "adjusted_floored": score.value < -NEGLIGIBLE,
            "n": score.n,
            "events": score.events,
        }
