"""What a planned run could detect, before any money is spent on it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from forecast_assets.evaluation.paired import DIFFERENCE_OF_LOSSES, NEGLIGIBLE, PairedTest, from_variances
from forecast_assets.evaluation.pairs import shared_answers
from forecast_assets.evaluation.panel import read_panel, shown_forecasters, types_in
from forecast_assets.evaluation.question_types import BinaryCases, Cases
from forecast_assets.evaluation.variance import DURATIONS, Grouping, Variances, lasting_luck, weeks
from forecast_assets.home import Home
from forecast_assets.settings.backtest import EvaluationSettings

_DRAWS = 1000

_PLANNED = """
    SELECT dense_rank() OVER (ORDER BY event_id) AS event, as_of FROM {cases} SEMI JOIN planned USING (case_id)
    WHERE excluded IS NULL AND (matured OR ?)
"""
_TESTED_PAIRS = """
    SELECT a, b FROM {pairs} WHERE standard_error IS NOT NULL AND events >= ?
    ORDER BY standard_error * sqrt(events), a, b
"""
# Anyone differs from a constant far more than two serious forecasters differ from each other.
_CONSTANT_KINDS = ("coin", "base-rate")


@dataclass(frozen=True)
class Noise:
    """How the differences of two forecasters' losses vary, and how alike they are within an event or a week."""

    spread: float
    within_event: float
    within_date: float
    # For each of the durations that luck may have: its chance, and the variance of a week's luck.
    lasts: tuple[float, ...] = (1, 0, 0)
    luck: tuple[float, ...] = (0, 0, 0)
    # The two forecasters that it was measured on, and their shared cases. None if it is assumed.
    measured_on: tuple[str, str, int] | None = None

    def expected_test(self, event: np.ndarray, week: np.ndarray, settings: EvaluationSettings) -> PairedTest:
        """The paired test with the variances that cases in these events and weeks would have on average."""
        events, dates, cells = map(_sizes, (event, week, event * (week.max() + 1) + week))
        # An event's cases are at least as alike as any others of their week.
        alike = max(self.within_event, self.within_date)
        in_week = alike * _pairs_within(cells) + self.within_date * (_pairs_within(dates) - _pairs_within(cells))
        by_cell = self._grouping(cells, alike * _pairs_within(cells))
        found = Variances(
            self._grouping(events, alike * _pairs_within(events)),
            self._grouping(dates, in_week),
            by_cell,
            self._lasting(np.unique(week), dates / len(week), by_cell.variance),
        )
        return from_variances(len(event), 0.0, found, 0.0, len(dates), None, settings, DIFFERENCE_OF_LOSSES)

    def _lasting(self, week: np.ndarray, share: np.ndarray, noise: float) -> float:
        """The mean of what the test would find for lasting luck. It has no formula, so it is drawn, with a seed."""
        random, shape = np.random.default_rng(0), (_DRAWS, len(week))
        duration = random.choice(len(DURATIONS), _DRAWS, p=self.lasts)
        luck, lasts = random.normal(size=shape), np.maximum(DURATIONS[duration], NEGLIGIBLE)
        for place, apart in enumerate(np.diff(week), 1):
            kept = np.exp(-apart / lasts)
            luck[:, place] = kept * luck[:, place - 1] + np.sqrt(1 - kept * kept) * luck[:, place]
        luck *= np.sqrt(self.luck)[duration, np.newaxis]
        influence = share * luck + np.sqrt(share * noise) * random.normal(size=shape)
        entries = np.tile(week, _DRAWS), np.tile(share, _DRAWS), influence.ravel()
        return float(lasting_luck(*entries, len(week) * np.arange(_DRAWS), np.full(_DRAWS, noise)).variance.mean())

    def _grouping(self, sizes: np.ndarray, correlations: float) -> Grouping:
        cases = int(sizes.sum())
        variance = self.spread**2 * (cases + correlations) / cases**2
        return Grouping(variance, cases**2 / int(np.square(sizes).sum()), len(sizes))


# Of Brier scores on binary questions. How much the other losses vary depends on a question's options or range.
ASSUMED = Noise(spread=0.15, within_event=0.5, within_date=0)


@dataclass(frozen=True)
class PlannedTest:
    """A run's cases of one type that would be scored. Without a `noise` to go by, `test` is None."""

    question_type: str
    cases: int
    events: int
    noise: Noise | None
    test: PairedTest | None


def planned_tests(home: Home, case_ids: Iterable[str]) -> list[PlannedTest]:
    """For each type of question that has cases to score, the paired test that a run over them can expect."""
    settings, include_early = home.settings.evaluation, home.settings.backtest.include_early
    planned = pa.table({"case_id": pa.array(list(case_ids), pa.string())})
    found = []
    for kind in types_in(home):
        cases = home.store.query(_PLANNED.format(cases=kind.source_sql), [include_early], planned=planned)
        if cases.num_rows:
            event, noise = cases["event"].to_numpy(), _noise(home, kind)
            test = noise.expected_test(event, weeks(cases["as_of"].to_numpy()), settings) if noise else None
            found.append(PlannedTest(kind.question_type, cases.num_rows, len(_sizes(event)), noise, test))
    return found


def _noise(home: Home, kind: type[Cases]) -> Noise | None:
    """That of the median pair among those tested so far, or else the assumed one if the type has any."""
    least, assumed = home.settings.evaluation.min_events, ASSUMED if kind is BinaryCases else None
    serious = {name for name, row in home.store.current_forecasters().items() if row["kind"] not in _CONSTANT_KINDS}
    typed = f"(FROM typed_comparisons WHERE question_type = '{kind.question_type}')"
    stored = home.store.rows(_TESTED_PAIRS.format(pairs="comparisons" if kind is BinaryCases else typed), [least])
    tested = [(row["a"], row["b"]) for row in stored if {row["a"], row["b"]} <= serious]
    if not tested:
        return assumed
    names = tested[len(tested) // 2]
    versions = {name: row for name, row in shown_forecasters(home).items() if name in names}
    if len(versions) < 2:
        return assumed
    panel = read_panel(home, versions, kind=kind)
    a, b = shared_answers(*(entrant.scored for entrant in panel.entrants))
    differences = a.loss - b.loss
    if len(a) < least or not (residuals := differences - differences.mean()).any():
        return assumed
    noise = noise_of(residuals, panel.cases.event[a.at], panel.cases.week[a.at])
    return replace(noise, measured_on=(*names, len(a)))


def noise_of(residuals: np.ndarray, event: np.ndarray, week: np.ndarray) -> Noise:
    cell = np.unique(event * (week.max() + 1) + week, return_inverse=True)[1]
    asked, place, sizes = np.unique(week, return_inverse=True, return_counts=True)
    of_week, of_cell = (np.bincount(labels, residuals) / len(week) for labels in (place, cell))
    found = lasting_luck(asked, sizes / len(week), of_week, np.zeros(1, np.intp), np.square(of_cell).sum(keepdims=True))
    return Noise(
        float(residuals.std(ddof=1)),
        _correlation(residuals, event, np.arange(len(week)), ASSUMED.within_event),
        _correlation(residuals, week, cell, ASSUMED.within_date),
        tuple(found.weights[:, 0]),
        tuple(found.luck[:, 0]),
    )


def _correlation(residuals: np.ndarray, cluster: np.ndarray, part: np.ndarray, unknown: float) -> float:
    """Between two cases of one cluster that lie in different parts of it."""
    pairs = _pairs_within(_sizes(cluster)) - _pairs_within(_sizes(part))
    if not pairs or len(_sizes(cluster)) < 2:
        return unknown
    whole, parts = (np.square(np.bincount(labels, residuals)).sum() for labels in (cluster, part))
    return float(np.clip((whole - parts) / pairs / np.square(residuals).mean(), 0, 1))


def _sizes(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_counts=True)[1]


def _pairs_within(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1)).sum())
