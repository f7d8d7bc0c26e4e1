"""What a planned run could detect, judging by how stored pairs of forecasters differ."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from forecast_assets.evaluation.paired import (
    DIFFERENCE_OF_LOSSES,
    NEGLIGIBLE,
    PairedTest,
    from_variances,
)
from forecast_assets.evaluation.pairs import shared_answers
from forecast_assets.evaluation.panel import read_panel, shown_forecasters, types_in
from forecast_assets.evaluation.question_types import Answers, BinaryCases, Cases
from forecast_assets.evaluation.rank_groups import PRICED, UNPRICED, case_kinds
from forecast_assets.evaluation.variance import DURATIONS, PRIORS, Grouping, Variances, calendar_weeks, lasting_luck
from forecast_assets.home import Home
from forecast_assets.settings.backtest import EvaluationSettings

# Where weeks share no luck, the test still takes some of their chance differences for it. That adds the first of these
# to the variance, as a share, and the second divided by the number of weeks. Both were found by simulation.
_TAKEN_FOR_LUCK, _WITH_FEW_WEEKS = 0.25, 3
# The assumed correlation of the differences on one market that is asked twice. Few samples could measure it.
_WITHIN_MARKET = 0.9
# A small sample cannot rule out a little shared luck, which a large one would feel. More is expected only where the
# weeks so far differ by over this many standard errors. Both were chosen with benchmarks/weeks_needed.py.
_LEAST_WITHIN_WEEK, _LUCK_MUST_EXCEED = 0.0003, 1.5

_PLANNED = """
    SELECT dense_rank() OVER (ORDER BY event_id) AS event, as_of, {market} IS NOT NULL AS priced
    FROM {cases} SEMI JOIN planned USING (case_id) WHERE excluded IS NULL AND (matured OR ?)
"""
_TESTED_PAIRS = """
    SELECT a, b FROM {pairs} WHERE standard_error IS NOT NULL AND events >= ? AND coalesce(case_kind = ?, true)
    ORDER BY standard_error * sqrt(events), a, b
"""
# Anyone differs from a constant far more than two serious forecasters differ from each other.
_CONSTANT_KINDS = ("coin", "base-rate")


@dataclass(frozen=True)
class SampleShape:
    """How cases, or those that are expected, fall into events and weeks. Two that are added share no event."""

    # The calendar weeks that have cases, in order, and how many each has.
    weeks: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    events: float = 0
    # Ordered pairs of cases that are of one event and one week, and of one event.
    in_cell: float = 0
    in_event: float = 0
    # Of the latter, those of one market in two weeks. Only cases that are expected of an import keep these apart.
    repeats: float = 0

    @classmethod
    def of(cls, event: np.ndarray, week: np.ndarray) -> "SampleShape":
        events, cells = _sizes(event), _sizes(event * (week.max(initial=0) + 1) + week)
        return cls(*np.unique(week, return_counts=True), len(events), _pairs_within(cells), _pairs_within(events))

    def __add__(self, other: "SampleShape") -> "SampleShape":
        weeks = np.union1d(self.weeks, other.weeks)
        places = np.searchsorted(weeks, np.concatenate([self.weeks, other.weeks]))
        sums = (getattr(self, name) + getattr(other, name) for name in ("events", "in_cell", "in_event", "repeats"))
        return SampleShape(weeks, np.bincount(places, np.concatenate([self.sizes, other.sizes])), *sums)

    @property
    def cases(self) -> float:
        return float(self.sizes.sum())

    @property
    def dates(self) -> float:
        """The effective number of weeks."""
        return self.cases**2 / max(float(np.square(self.sizes).sum()), NEGLIGIBLE)


@dataclass(frozen=True)
class Noise:
    """How the differences of two forecasters' losses vary, and how alike they are within an event or a week."""

    spread: float
    within_event: float
    # For each of the durations that luck may have: the variance of a week's luck, times the chance of that duration.
    luck: tuple[float, ...] = (0, 0, 0)
    # The part of `luck` that is more than chance differences between the weeks.
    luck_shown: float = 1
    # The floor for long shots, as a multiple of the variance by event.
    floor: float = 0
    # The standard error of the variance by event, as a share of it.
    uncertainty: float = 0
    # The two forecasters that it was measured on, and their shared cases. None if it is assumed.
    measured_on: tuple[str, str, int] | None = None

    def for_history(self) -> "Noise":
        """What to expect of many more cases. Chance differences, taken for luck, would rule out any amount of them."""
        luck = self.luck_shown * np.array(self.luck) + _LEAST_WITHIN_WEEK * self.spread**2 * np.array(PRIORS)
        return replace(self, luck=tuple(luck), luck_shown=1)

    def expected_test(self, layout: SampleShape, settings: EvaluationSettings) -> PairedTest:
        """The paired test with the variances that it would typically find in such cases."""
        n, weeks, events = layout.cases, len(layout.weeks), round(layout.events)
        by_event, by_cell, luck = self.variances(layout)
        shown, by_chance = self.luck_shown * luck, (_TAKEN_FOR_LUCK + _WITH_FEW_WEEKS / layout.dates) * by_event
        found = Variances(
            Grouping(by_event, n**2 / (n + layout.in_event), events),
            Grouping(by_cell, layout.dates, weeks),
            Grouping(by_cell, n**2 / (n + layout.in_cell), events),
            by_cell + shown + max(luck - shown, by_chance),
        )
        return from_variances(round(n), 0.0, found, self.floor * by_event, weeks, None, settings, DIFFERENCE_OF_LOSSES)

    def variances(self, layout: SampleShape) -> tuple[float, float, float]:
        """Of the mean: by event, by event and week, and what the luck of the weeks adds to either."""
        n, alike = max(layout.cases, 1), self.within_event
        in_events = alike * layout.in_event + max(_WITHIN_MARKET - alike, 0) * layout.repeats
        apart, share = np.abs(np.subtract.outer(layout.weeks, layout.weeks)), layout.sizes / n
        kept = [share @ np.exp(-apart / max(duration, NEGLIGIBLE)) @ share for duration in DURATIONS]
        scale = (self.spread / n) ** 2
        return scale * (n + in_events), scale * (n + alike * layout.in_cell), float(np.dot(self.luck, kept))


# Of Brier scores on binary questions. How much the other losses vary depends on a question's options or range.
ASSUMED = Noise(spread=0.15, within_event=0.5)


@dataclass(frozen=True)
class PlannedTest:
    """A run's cases of one type that would be scored. Without a `noise` to go by, `test` is None."""

    question_type: str
    cases: int
    events: int
    noise: Noise | None
    test: PairedTest | None
    # priced or unpriced, if the run has enough of both for a verdict on each.
    case_kind: str | None = None


def planned_tests(home: Home, case_ids: Iterable[str]) -> list[PlannedTest]:
    """For each type and kind of question that has cases to score, the paired test that a run over them can expect."""
    planned = pa.table({"case_id": pa.array(list(case_ids), pa.string())})
    settings, found = home.settings.evaluation, []
    for kind in types_in(home):
        each = layouts(home, planned, kind)
        apart = min(each[PRICED].events, each[UNPRICED].events) >= settings.min_events
        for case_kind in (PRICED, UNPRICED) if apart else (None,):
            if (layout := each[case_kind]).cases:
                noise = usual_noise(home, kind, case_kind)
                test = noise.expected_test(layout, settings) if noise else None
                sizes = round(layout.cases), round(layout.events)
                found.append(PlannedTest(kind.question_type, *sizes, noise, test, case_kind))
    return found


def layouts(home: Home, planned: pa.Table, kind: type[Cases] = BinaryCases) -> dict[str | None, SampleShape]:
    """Of the `case_id`s which can be scored now: the priced, the unpriced, and under None all."""
    sql = _PLANNED.format(cases=kind.source_sql, market=kind.scoring.market)
    cases = home.store.query(sql, [home.settings.backtest.include_early], planned=planned)
    event, as_of, priced = (column.to_numpy() for column in cases.columns)
    masks = {PRICED: priced, UNPRICED: ~priced, None: np.ones_like(priced)}
    return {name: SampleShape.of(event[mask], calendar_weeks(as_of[mask])) for name, mask in masks.items()}


def usual_noise(home: Home, kind: type[Cases] = BinaryCases, case_kind: str | None = PRICED) -> Noise | None:
    """That of the median pair among those tested so far on such cases, or else the assumed one if the type has any."""
    least, assumed = home.settings.evaluation.min_events, ASSUMED if kind is BinaryCases else None
    serious = {name for name, row in home.store.current_forecasters().items() if row["kind"] not in _CONSTANT_KINDS}
    typed = f"(FROM typed_comparisons WHERE question_type = '{kind.question_type}')"
    binary = "comparisons_by_kind" if case_kind else "comparisons"
    stored = home.store.rows(_TESTED_PAIRS.format(pairs=binary if kind is BinaryCases else typed), [least, case_kind])
    tested = [(row["a"], row["b"]) for row in stored if {row["a"], row["b"]} <= serious]
    if not tested:
        return assumed
    names = tested[len(tested) // 2]
    versions = {name: row for name, row in shown_forecasters(home).items() if name in names}
    if len(versions) < 2:
        return assumed
    panel = read_panel(home, versions, kind=kind)
    a, b = (entrant.scored for entrant in panel.entrants)
    a, b = shared_answers(a.where(case_kinds(panel.cases)[case_kind]) if case_kind else a, b)
    return replace(noise, measured_on=(*names, len(a))) if (noise := noise_between(a, b, least)) else assumed


def noise_between(a: Answers, b: Answers, least_events: int) -> Noise | None:
    """From two sets of answers to the same cases. None if they are too few, or differ alike everywhere."""
    differences, event = a.loss - b.loss, a.cases.event[a.at]
    if a.events < least_events or (residuals := differences - differences.mean()).std() <= NEGLIGIBLE:
        return None
    return noise_of(residuals, event, a.cases.week[a.at], a.cases.floors(a, b, np.zeros(1, np.intp))[0])


def noise_of(residuals: np.ndarray, event: np.ndarray, week: np.ndarray, floor: float = 0) -> Noise:
    cell = np.unique(event * (week.max() + 1) + week, return_inverse=True)[1]
    asked, place, sizes = np.unique(week, return_inverse=True, return_counts=True)
    of_week, of_cell = (np.bincount(labels, residuals) / len(week) for labels in (place, cell))
    found = lasting_luck(asked, sizes / len(week), of_week, np.zeros(1, np.intp), np.square(of_cell).sum(keepdims=True))
    excess, by_chance = found.luck[0, 0] * (1 - np.square(sizes).sum() / len(week) ** 2), np.square(of_cell).sum()
    shown = max(1 - _LUCK_MUST_EXCEED**2 * 2 * (len(asked) - 1) * (by_chance / max(excess, NEGLIGIBLE)) ** 2, 0)
    of_event = np.square(np.bincount(np.unique(event, return_inverse=True)[1], residuals))
    noise = Noise(
        float(residuals.std(ddof=1)),
        _within_event(residuals, event),
        tuple(found.weights[:, 0] * found.luck[:, 0]),
        shown,
        uncertainty=float(of_event.std() * np.sqrt(len(of_event)) / max(of_event.sum(), NEGLIGIBLE**2)),
    )
    return replace(noise, floor=floor / noise.variances(SampleShape.of(event, week))[0])


def _within_event(residuals: np.ndarray, event: np.ndarray) -> float:
    """The correlation between two cases of one event."""
    if not (pairs := _pairs_within(_sizes(event))):
        return ASSUMED.within_event
    together, alone = np.square(np.bincount(event, residuals)).sum(), np.square(residuals)
    return float(np.clip((together - alone.sum()) / pairs / alone.mean(), 0, 1))


def _sizes(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_counts=True)[1]


def _pairs_within(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1)).sum())
