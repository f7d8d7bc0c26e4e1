"""What a planned run could detect, before any money is spent on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from forecast_assets.evaluation.comparisons import shared_briers
from forecast_assets.evaluation.paired import dates_are_clusters, detectable_effect
from forecast_assets.evaluation.panel import CURRENT, read_panel
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings

ASSUMED_SPREAD = 0.15
ASSUMED_CORRELATION = 0.5

_PLANNED = """
    SELECT event_id, as_of FROM case_outcomes SEMI JOIN planned USING (case_id)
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
    """How the Brier differences of two forecasters vary, and how alike they are within an event or a date."""

    spread: float
    within_event: float
    within_date: float
    basis: str

    def detectable(self, event_sizes: np.ndarray, date_sizes: np.ndarray, settings: EvaluationSettings) -> float:
        clusterings = [(event_sizes, self.within_event)]
        if dates_are_clusters(date_sizes):
            clusterings.append((date_sizes, self.within_date))
        return max(detectable_effect(self._error(sizes, alike), len(sizes), settings) for sizes, alike in clusterings)

    def _error(self, sizes: np.ndarray, correlation: float) -> float:
        cases = int(sizes.sum())
        return self.spread * math.sqrt(cases + correlation * _pairs_within(sizes)) / cases


ASSUMED = Noise(
    ASSUMED_SPREAD,
    ASSUMED_CORRELATION,
    0,
    f"assuming that per-case differences have a standard deviation of {ASSUMED_SPREAD} and a correlation of "
    f"{ASSUMED_CORRELATION} within an event",
)


def planned_effect(home: Home, case_ids: Iterable[str]) -> str:
    """One sentence on the smallest Brier difference that a run over these cases could detect."""
    settings, include_early = home.settings.evaluation, home.settings.backtest.include_early
    planned = pa.table({"case_id": pa.array(list(case_ids), pa.string())})
    cases = home.store.query(_PLANNED, [include_early], planned=planned)
    event_sizes, date_sizes = (column.value_counts().field("counts").to_numpy() for column in cases.columns)
    events, kind = len(event_sizes), "settled" if include_early else "matured"
    if not events:
        return f"The run has no {kind} case, so it cannot detect any difference yet."
    if events == 1:
        return f"The run's {kind} cases belong to one event, which is too few to detect any difference."
    noise = _stored_noise(home) or ASSUMED
    effect = noise.detectable(event_sizes, date_sizes, settings)
    too_few = f", but a rank or a verdict needs {settings.min_events} events" if events < settings.min_events else ""
    return (
        f"With {cases.num_rows:,} {kind} cases in {events:,} events, one paired test could detect a Brier difference "
        f"of about {effect:.2g} ({100 * settings.power:g}% power, {noise.basis}){too_few}."
    )


def _stored_noise(home: Home) -> Noise | None:
    """That of the median pair among those tested so far."""
    settings = home.settings.evaluation
    tested = home.store.rows(_TESTED_PAIRS, [settings.min_events])
    if not tested:
        return None
    names = list(tested[len(tested) // 2].values())
    panel = read_panel(home, [row for row in home.store.rows(CURRENT) if row["forecaster"] in names])
    for a, b, at, of_a, of_b in shared_briers(panel.entrants):
        residuals = (of_a - of_b) - (of_a - of_b).mean()
        if len(at) >= settings.min_events and residuals.any():
            return Noise(
                float(residuals.std(ddof=1)),
                _correlation(residuals, panel.cases.event[at], ASSUMED.within_event),
                _correlation(residuals, panel.cases.date[at], ASSUMED.within_date),
                f"judging by how {a.name} and {b.name} differ on {len(at):,} stored cases",
            )
    return None


def _correlation(residuals: np.ndarray, cluster: np.ndarray, unknown: float) -> float:
    """Between two cases of one cluster."""
    sizes = np.bincount(cluster)
    if not _pairs_within(sizes) or np.count_nonzero(sizes) < 2:
        return unknown
    squares = np.square(residuals).sum()
    covariance = (np.square(np.bincount(cluster, residuals)).sum() - squares) / _pairs_within(sizes)
    return float(np.clip(covariance / (squares / len(residuals)), 0, 1))


def _pairs_within(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1)).sum())
