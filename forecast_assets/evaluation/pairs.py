"""The paired test of two sets of answers, on the cases that both hold."""

from dataclasses import replace

import numpy as np

from forecast_assets.evaluation.paired import PairedTest, paired_tests
from forecast_assets.evaluation.panel import Answers
from forecast_assets.settings.evaluation import EvaluationSettings


def shared_answers(a: Answers, b: Answers) -> tuple[Answers, Answers]:
    if len(a) == len(b) and np.array_equal(a.at, b.at):
        return a, b
    place = np.full(a.cases.size, -1, np.int32)
    place[a.at] = np.arange(len(a), dtype=np.int32)
    in_a = place[b.at]
    shared = in_a >= 0
    b = b if shared.all() else b[shared]
    return replace(a, at=b.at, probability=a.probability[in_a[shared]]), b


def paired_answers(a: Answers, b: Answers, settings: EvaluationSettings) -> PairedTest:
    """The test of a's loss minus b's, with the floor for long shots."""
    a, b = shared_answers(a, b)
    if not len(a):
        return PairedTest(0, 0, untestable="no shared cases")
    return paired_parts(a, b, np.zeros(1, np.intp), settings)[0]


def paired_parts(a: Answers, b: Answers, starts: np.ndarray, settings: EvaluationSettings) -> list[PairedTest]:
    """A test for each run of answers that begins at one of `starts`. Both sides hold the same cases."""
    cases = a.cases
    floors = a.floors(b, starts)
    asked = np.zeros((len(starts), cases.day.max() + 1), dtype=bool)
    asked[np.repeat(np.arange(len(starts)), np.diff(starts, append=len(a))), cases.day[a.at]] = True
    days = asked.sum(axis=1).tolist()
    return paired_tests(a.brier - b.brier, cases.cells[a.at], floors.tolist(), days, settings, starts)
