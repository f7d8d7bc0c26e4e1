"""What a planned run could detect, before any money is spent on it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from forecast_assets.evaluation.jackknife import Grouping, Variances, weeks
from forecast_assets.evaluation.paired import PairedTest, from_variances
from forecast_assets.evaluation.pairs import shared_answers
from forecast_assets.evaluation.panel import CURRENT, read_panel
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings

ASSUMED_SPREAD = 0.15
ASSUMED_CORRELATION = 0.5

_PLANNED = """
    SELECT dense_rank() OVER (ORDER BY event_id) AS event, as_of FROM case_outcomes SEMI JOIN planned USING (case_id)
    WHERE excluded IS NULL AND (matured OR ?)
"""
# Anyone differs from a constant far more than two serious forecasters differ from each other.
_TESTED_PAIRS = """
    WITH serious AS (SELECT forecaster FROM current_forecasters WHERE kind NOT IN ('coin', 'base-rate'))
    SELECT a, b FROM comparisons
    WHERE a IN (FROM serious) AND b IN (FROM serious) AND standard_error IS NOT NULL AND events >= ?
    ORDER BY standard_error * sqrt(events), a, b
"""


@dataclass(frozen=True)
class Noise:
    """How the Brier differences of two forecasters vary, and how alike they are within an event or a week."""

    spread: float
    within_event: float
    within_date: float
    basis: str

    def expected_test(self, event: np.ndarray, week: np.ndarray, settings: EvaluationSettings) -> PairedTest:
        """The paired test with the variances that cases in these events and weeks would have on average."""
        events, dates, cells = map(_sizes, (event, week, event * (week.max() + 1) + week))
        # An event's cases are at least as alike as any others of their week.
        alike = max(self.within_event, self.within_date)
        in_week = alike * _pairs_within(cells) + self.within_date * (_pairs_within(dates) - _pairs_within(cells))
        found = Variances(
            self._grouping(events, alike * _pairs_within(events)),
            self._grouping(dates, in_week),
            self._grouping(cells, alike * _pairs_within(cells)),
        )
        return from_variances(len(event), 0.0, found, 0.0, len(dates), None, settings)

    def _grouping(self, sizes: np.ndarray, correlations: float) -> Grouping:
        cases = int(sizes.sum())
        variance = self.spread**2 * (cases + correlations) / cases**2
        return Grouping(variance, cases**2 / int(np.square(sizes).sum()), len(sizes))


ASSUMED = Noise(
    ASSUMED_SPREAD,
    ASSUMED_CORRELATION,
    0,
    f"assuming that per-case differences have a standard deviation of {ASSUMED_SPREAD} and a correlation of "
    f"{ASSUMED_CORRELATION} within an event",
)


def planned_effect(home: Home, case_ids: Iterable[str]) -> str:
    """A sentence or two on the smallest Brier difference that a run over these cases could detect."""
    settings, include_early = home.settings.evaluation, home.settings.backtest.include_early
    planned = pa.table({"case_id": pa.array(list(case_ids), pa.string())})
    cases = home.store.query(_PLANNED, [include_early], planned=planned)
    event = cases["event"].to_numpy()
    events, kind = len(_sizes(event)), "settled" if include_early else "matured"
    if not events and home.store.value(
        "SELECT 1 FROM typed_outcomes SEMI JOIN planned USING (case_id)", planned=planned
    ):
        return "What a run can detect is estimated only for binary cases, and this one has none."
    if not events:
        return f"The run has no {kind} case, so it cannot detect any difference yet."
    noise = _stored_noise(home) or ASSUMED
    test = noise.expected_test(event, weeks(cases["as_of"].to_numpy()), settings)
    if test.detectable is None:
        most = "The" if events == 1 else "Nearly all of the"
        return f"{most} run's {kind} cases belong to one event, which is too few to detect any difference."
    too_few = f", but a rank or a verdict needs {settings.min_events} events" if events < settings.min_events else ""
    return (
        f"With {cases.num_rows:,} {kind} cases in {events:,} events, one paired test could detect a Brier difference "
        f"of about {test.detectable:.2g} ({100 * settings.power:g}% power, {noise.basis}){too_few}."
        + " Its cases fall mostly in one or two weeks, so it could only say who did better on those dates."
        * test.few_dates
    )


def _stored_noise(home: Home) -> Noise | None:
    """That of the median pair among those tested so far."""
    settings = home.settings.evaluation
    tested = home.store.rows(_TESTED_PAIRS, [settings.min_events])
    if not tested:
        return None
    names = list(tested[len(tested) // 2].values())
    panel = read_panel(home, [row for row in home.store.rows(CURRENT) if row["forecaster"] in names])
    if len(panel.entrants) < 2:
        return None
    a, b = shared_answers(*(entrant.scored for entrant in panel.entrants))
    differences = a.brier - b.brier
    if len(a) < settings.min_events or not (residuals := differences - differences.mean()).any():
        return None
    event, week = panel.cases.event[a.at], panel.cases.week[a.at]
    return Noise(
        float(residuals.std(ddof=1)),
        _correlation(residuals, event, np.arange(len(a)), ASSUMED.within_event),
        _correlation(residuals, week, panel.cases.cells.of_case[a.at], ASSUMED.within_date),
        f"judging by how {names[0]} and {names[1]} differ on {len(a):,} stored cases",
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
