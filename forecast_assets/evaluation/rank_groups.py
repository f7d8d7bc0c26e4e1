"""Who may be ranked against whom: forecasters that shared cases link, on priced or on unpriced cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from forecast_assets.evaluation.panel import ROLES, Entrant, Panel
from forecast_assets.evaluation.question_types import Answers, Cases
from forecast_assets.evaluation.variance import groups
from forecast_assets.settings.backtest import EvaluationSettings

PRICED, UNPRICED = "priced", "unpriced"


@dataclass(frozen=True)
class Member:
    """A forecaster with its answers to one group's cases."""

    entrant: Entrant
    answers: Answers
    # Why it has no rank in the group.
    unranked: str | None

    @property
    def name(self) -> str:
        return self.entrant.name

    @property
    def is_baseline(self) -> bool:
        return self.entrant.role == "baseline"


@dataclass(frozen=True)
class LinkedGroup:
    """Linked forecasters and the baselines, in order of name. `at` holds the places of the cases that they answered."""

    kind: str
    members: list[Member]
    at: np.ndarray


def rank_groups(panel: Panel, settings: EvaluationSettings) -> list[LinkedGroup]:
    """The user's own groups come first, and of those the priced ones. A forecaster is in at most one of each kind."""
    kinds = case_kinds(panel.cases)
    found = [group for kind, wanted in kinds.items() for group in _groups(panel, kind, wanted, settings)]
    return sorted(found, key=_order)


def case_kinds(cases: Cases) -> dict[str, np.ndarray]:
    """Market questions and data series are different tasks, and what tells them apart is a price."""
    return {PRICED: cases.priced, UNPRICED: ~cases.priced}


def linked(answers: Sequence[Answers]) -> np.ndarray:
    """A label for each, which two have in common if a chain of shared cases joins them."""
    label = np.arange(len(answers))
    last_to_answer = np.full(answers[0].cases.size if answers else 0, -1)
    for place, own in enumerate(answers):
        met = last_to_answer[own.at]
        met = np.flatnonzero(np.bincount(met[met >= 0]))
        label[np.isin(label, label[met])] = place
        last_to_answer[own.at] = place
    return label


def losses_by_week(answers: Sequence[Answers]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Per week: who answered, which cases, and a matrix of their losses with NaN for no answer.

    Sums over every pair are products of these matrices. A week at a time, they stay small and nearly full.
    """
    cases = answers[0].cases
    who = np.repeat(np.arange(len(answers)), list(map(len, answers)))
    at, loss = np.concatenate([own.at for own in answers]), np.concatenate([own.loss for own in answers])
    for _, entries in groups(cases.week[at]):
        (rows, row), (columns, column) = _renumbered(who[entries]), _renumbered(at[entries])
        matrix = np.full((len(rows), len(columns)), np.nan)
        matrix[row, column] = loss[entries]
        yield rows, columns, matrix


def _renumbered(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What np.unique gives with its inverse, without the sort."""
    present = np.zeros(numbers.max() + 1, dtype=bool)
    present[numbers] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[numbers]


def _groups(panel: Panel, kind: str, wanted: np.ndarray, settings: EvaluationSettings) -> Iterator[LinkedGroup]:
    def members(entrants: Sequence[Entrant], mask: np.ndarray) -> list[Member]:
        answered = [(entrant, answers) for entrant in entrants if len(answers := entrant.scored.where(mask))]
        return [Member(entrant, answers, _unranked(entrant, answers, kind, settings)) for entrant, answers in answered]

    # Baselines answer everything, so they would link forecasters that share no cases.
    baselines = [entrant for entrant in panel.entrants if entrant.role == "baseline"]
    rivals = members([entrant for entrant in panel.entrants if entrant.role != "baseline"], wanted)
    sets = [[rivals[place] for place in places] for _, places in groups(linked([rival.answers for rival in rivals]))]
    for rival_set in sets:
        pool = _answered(panel, rival_set)
        everyone = sorted([*rival_set, *members(baselines, pool)], key=lambda member: member.name)
        yield LinkedGroup(kind, everyone, np.flatnonzero(pool))
    # Until somebody else has a rank, the baselines are ranked among themselves on all their cases.
    if all(rival.unranked for rival in rivals) and (alone := members(baselines, wanted)):
        pool = _answered(panel, alone)
        if not rivals or (pool & ~_answered(panel, rivals)).any():
            yield LinkedGroup(kind, alone, np.flatnonzero(pool))


def _answered(panel: Panel, members: Sequence[Member]) -> np.ndarray:
    pool = np.zeros(panel.cases.size, dtype=bool)
    for member in members:
        pool[member.answers.at] = True
    return pool


def _unranked(entrant: Entrant, answers: Answers, kind: str, settings: EvaluationSettings) -> str | None:
    few = f"only {answers.events} of the {settings.min_events} {kind} events that a rank needs"
    return entrant.too_many_failures(settings) or (few if answers.events < settings.min_events else None)


def _order(group: LinkedGroup) -> tuple[int, bool, bool, int, datetime]:
    rivals = [member for member in group.members if not member.is_baseline] or group.members
    return (
        min(ROLES.index(member.entrant.role) for member in rivals),
        all(member.unranked for member in rivals),
        group.kind != PRICED,
        -len(rivals),
        # So that a newcomer does not take the place of a group that is as large.
        min(member.entrant.about["recorded_at"] for member in rivals),
    )
