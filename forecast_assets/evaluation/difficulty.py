"""How hard each case is, which orders a rank group's forecasters across different cases, and the Brier Index.

A priced case is as hard as the market's loss on it. An unpriced one is as hard as its effect in the least-squares
fit `loss = forecaster + case`. Only binary questions have an Index, since its scale is what a coin scores on them.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from forecast_assets.evaluation.paired import NEGLIGIBLE, PairedTest, from_variances
from forecast_assets.evaluation.question_types import Answers
from forecast_assets.evaluation.rank_groups import PRICED, UNPRICED, LinkedGroup, Member, losses_by_week
from forecast_assets.evaluation.variance import variances
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row


@dataclass(frozen=True)
class Difficulty:
    """How hard one group's cases are. Arrays cover every case, and mean nothing outside the group."""

    group: LinkedGroup
    of_case: np.ndarray
    # How a change in one member's residuals (row) moves each member's score (column) by way of the fit.
    feedback: np.ndarray | None = None
    # Per member, how many shared cases its score hangs on, by way of the fit.
    links: np.ndarray | None = None

    @classmethod
    def of(cls, group: LinkedGroup) -> "Difficulty":
        cases = group.members[0].answers.cases
        return cls(group, cases.market_loss) if group.kind == PRICED else _fit(group)

    def consensus(self) -> np.ndarray:
        """The price, or else the mean forecast."""
        members = self.group.members
        cases = members[0].answers.cases
        if self.group.kind == PRICED:
            return cases.price
        fitted = [member.answers for member in members if not member.is_baseline] or [m.answers for m in members]
        at, said = np.concatenate([own.at for own in fitted]), np.concatenate([own.probability for own in fitted])
        return (np.bincount(at, said, cases.size) / np.maximum(np.bincount(at, minlength=cases.size), 1)).clip(0, 1)

    def edges(self) -> np.ndarray:
        """Per member, by how much its loss is below the difficulty of its cases. On priced cases this is skill."""
        return np.array([(self.of_case[m.answers.at] - m.answers.loss).mean() for m in self.group.members])


@dataclass(frozen=True)
class _Score:
    """An adjusted Brier, with what its interval needs."""

    member: Member
    parts: tuple[Answers, ...]
    value: float
    # The group's cells, and each one's first-order effect on the value.
    cell: np.ndarray
    influence: np.ndarray
    floor: float
    # As `Difficulty.links`, but in events.
    links: float


def adjusted_scores(difficulties: Sequence[Difficulty], settings: EvaluationSettings) -> list[Row]:
    """A row per forecaster and index group: `priced`, `priced 2`, `unpriced 1` and so on, and `overall N`."""
    scores = [(difficulty.group.kind, _scores(difficulty)) for difficulty in difficulties]
    priced, unpriced = ([found for kind, found in scores if kind == wanted] for wanted in (PRICED, UNPRICED))
    scores += [("overall", both) for one in priced for other in unpriced if (both := _overall(one, other))]
    rows: list[Row] = []
    seen: Counter[str] = Counter()
    for kind, found in scores:
        seen[kind] += 1
        rows += _rows(kind if (kind, seen[kind]) == (PRICED, 1) else f"{kind} {seen[kind]}", found, settings)
    return rows


def broadest(rows: Sequence[Row], settings: EvaluationSettings) -> dict[str, Row]:
    """Per forecaster, the index group with most cases, preferring those with enough events for a rank."""
    # A baseline is in many groups. Only the first of each kind is considered, where the user's own forecasters are.
    firsts = {(row["forecaster"], row["index_group"].split()[0]): row for row in reversed(rows)}
    best_last = sorted(firsts.values(), key=lambda row: (row["events"] >= settings.min_events, row["n"]))
    return {row["forecaster"]: row for row in best_last}


def _fit(group: LinkedGroup) -> Difficulty:
    """With the case effects eliminated, the normal equations have only a row per forecaster."""
    members = [member.answers for member in group.members]
    # Baselines say little about difficulty, so they are fitted only where there is nobody else.
    is_fitted = np.array([not member.is_baseline for member in group.members])
    is_fitted |= not is_fitted.any()
    fitted = [members[place] for place in np.flatnonzero(is_fitted)]
    at, size = np.concatenate([answers.at for answers in fitted]), members[0].cases.size
    share = 1 / np.maximum(np.bincount(at, minlength=size), 1)

    def case_means(values: Sequence[np.ndarray]) -> np.ndarray:
        return np.bincount(at, np.concatenate(values), size) * share

    # overlap[i, k]: the weight that fitted forecaster k has in the difficulties of member i's cases.
    overlap = np.zeros((len(members), len(members)))
    for rows, columns, losses in losses_by_week(members):
        weights = ~np.isnan(losses) * np.sqrt(share[columns])
        overlap[np.s_[:, :] if len(rows) == len(members) else np.ix_(rows, rows)] += weights @ weights.T
    overlap = overlap[:, is_fitted]
    sizes = np.array(list(map(len, members)))
    # The effects are fixed only up to a constant. Adding 1 to every entry picks those that sum to 0.
    inverse = np.linalg.pinv(np.diag(sizes[is_fitted]) - overlap[is_fitted] + 1, hermitian=True)
    plain = case_means([answers.loss for answers in fitted])
    effects = inverse @ [(answers.loss - plain[answers.at]).sum() for answers in fitted]

    overall_weight = np.array([share[answers.at].sum() for answers in fitted]) / len(group.at)
    feedback = np.zeros((len(members), len(members)))
    contrasts = (overlap / sizes[:, np.newaxis] - overall_weight).T
    feedback[is_fitted] = inverse @ contrasts
    # Two forecasters that share m cases differ with a variance of 2 / m. A link that hardly moves a score counts more.
    variance = np.maximum((contrasts * feedback[is_fitted]).sum(axis=0), NEGLIGIBLE)
    links = np.square(np.maximum(np.abs(contrasts).sum(axis=0), 1)) / (2 * variance)
    of_case = case_means([answers.loss - effect for answers, effect in zip(fitted, effects, strict=True)])
    return Difficulty(group, of_case, feedback, links)


def _scores(difficulty: Difficulty) -> dict[str, _Score]:
    group = difficulty.group
    cases, hardness = group.members[0].answers.cases, difficulty.of_case[group.at]
    cell, level = np.unique(cases.cells.of_case[group.at]), hardness.mean()
    column = np.searchsorted(cell, cases.cells.of_case)
    edges = difficulty.edges()
    own = np.empty((len(edges), len(cell)))
    for row, (member, edge) in enumerate(zip(group.members, edges, strict=True)):
        at = member.answers.at
        own[row] = np.bincount(column[at], member.answers.loss - difficulty.of_case[at] + edge, len(cell))
    influence = own / np.array([[len(member.answers)] for member in group.members])
    influence += np.bincount(column[group.at], hardness - level) / len(hardness)
    if difficulty.feedback is not None:
        influence += difficulty.feedback.T @ own
    links = np.full(len(edges), np.inf) if difficulty.links is None else difficulty.links
    links = links * [member.answers.events / len(member.answers) for member in group.members]
    each = zip(group.members, edges, influence, _floors(difficulty), links, strict=True)
    return {
        member.name: _Score(member, (member.answers,), float(level - edge), cell, moves, floor, link)
        for member, edge, moves, floor, link in each
    }


def _floors(difficulty: Difficulty) -> Iterator[float]:
    """Each member's variance if the truth lay midway between its forecasts and the consensus."""
    pool, consensus = difficulty.group.at, difficulty.consensus()
    market = difficulty.group.members[0].answers.cases.market
    # A slope says how far the score moves if a case comes out YES instead of NO. Every case moves the group's level.
    level_slope = (1 - 2 * consensus) / len(pool)
    unanswered = level_slope * np.sqrt(consensus * (1 - consensus))
    by_market = np.bincount(market[pool], unanswered[pool])
    for member in difficulty.group.members:
        at, said = member.answers.at, member.answers.probability
        common = consensus[at]
        truth = (said + common) / 2
        answered = (level_slope[at] + 2 * (common - said) / len(at)) * np.sqrt(truth * (1 - truth))
        yield float(np.square(by_market + np.bincount(market[at], answered - unanswered[at], len(by_market))).sum())


def _overall(priced: dict[str, _Score], unpriced: dict[str, _Score]) -> dict[str, _Score]:
    """The plain mean of the two, for those in both groups. Empty if only baselines would join the groups."""
    both = [(score, unpriced[name]) for name, score in priced.items() if name in unpriced]
    only_baselines = all(score.member.is_baseline for score in (*priced.values(), *unpriced.values()))
    if not both or (all(score.member.is_baseline for score, _ in both) and not only_baselines):
        return {}
    cell, column = np.unique(np.concatenate([score.cell for score in both[0]]), return_inverse=True)
    return {
        one.member.name: _Score(
            other.member if other.member.unranked else one.member,
            one.parts + other.parts,
            (one.value + other.value) / 2,
            cell,
            np.bincount(column, np.concatenate([one.influence, other.influence])) / 2,
            (one.floor + other.floor) / 4,
            min(one.links, other.links),
        )
        for one, other in both
    }


def _test(score: _Score, settings: EvaluationSettings) -> PairedTest:
    """The paired test's interval, with events and weeks counted by the forecaster's own cases."""
    cells = score.parts[0].cases.cells
    share = sum(np.bincount(cells.of_case[part.at], minlength=len(cells.event)) / len(part) for part in score.parts)
    found = variances(cells, score.cell, np.asarray(share)[score.cell] / len(score.parts), score.influence)[0]
    found = found._replace(by_event=found.by_event._replace(effective=min(found.by_event.effective, score.links)))
    n = sum(map(len, score.parts))
    return from_variances(n, score.value, found, score.floor, found.by_block.groups, None, settings, (0, 1))


def _rows(index_group: str, scores: dict[str, _Score], settings: EvaluationSettings) -> Iterator[Row]:
    ranks = places({name: -score.value for name, score in scores.items() if not score.member.unranked})
    for name, score in scores.items():
        test = _test(score, settings)
        yield {
            "forecaster": name,
            "index_group": index_group,
            "index_rank": ranks.get(name) if len(scores) > 1 else None,
            "brier_index": 100 * (1 - math.sqrt(max(score.value, 0))),
            "adjusted_brier": max(score.value, 0.0),
            "adjusted_low": test.low and max(test.low, 0.0),
            "adjusted_high": test.high and max(test.high, 0.0),
            "adjusted_floored": score.value < -NEGLIGIBLE,
            "n": test.n,
            "events": min(part.events for part in score.parts),
        }


def places(scores: dict[str, float]) -> dict[str, int]:
    """Ranks with the highest score first. Equal scores share a place."""
    ascending = np.sort(list(scores.values()))
    not_above = np.searchsorted(ascending, np.array(list(scores.values())) + NEGLIGIBLE, side="right")
    return dict(zip(scores, (1 + len(scores) - not_above).tolist(), strict=True))
