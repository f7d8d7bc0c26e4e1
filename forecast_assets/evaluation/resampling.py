"""A seeded bootstrap of whole events within date and source, whose cost does not grow with the archive."""

import numpy as np

from forecast_assets.evaluation.jackknife import run_starts
from forecast_assets.evaluation.panel import Cases

# Beyond this many events, those of a stratum are resampled in bundles. A sum varies as much either way.
_MOST_BUNDLES = 2000
_DRAWS_AT_ONCE = 500_000
_SEED = 0


class Resampler:
    """Resamples the events of the cases at `pool`. An event's stratum is its source and the day of its first case."""

    def __init__(self, cases: Cases, pool: np.ndarray) -> None:
        first = pool[run_starts(cases.event[pool])]
        self._cases = cases
        self._events = cases.event[first]
        self._stratum = _strata(cases.source.codes[first], cases.as_of[first].astype("datetime64[D]").astype(int))
        self._sizes = np.bincount(self._stratum)
        self._bundles = np.minimum(self._sizes, np.maximum(self._sizes * _MOST_BUNDLES // len(first), 2))
        self._starts = np.cumsum(self._bundles) - self._bundles
        turn = np.argsort(np.argsort(self._stratum, kind="stable"))
        self._bundle = self._starts[self._stratum] + turn % self._bundles[self._stratum]

    def totals(self, at: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Per-case terms of a sum, added up per bundle and centred within each stratum."""
        by_event = np.bincount(self._cases.event[at], values, self._events[-1] + 1)[self._events]
        centred = by_event - (np.bincount(self._stratum, by_event) / self._sizes)[self._stratum]
        # Drawing n from n understates the variance by (n - 1) / n, which in a small stratum matters.
        stretch = np.sqrt(self._bundles / np.maximum(self._bundles - 1, 1))
        return np.bincount(self._bundle, centred * stretch[self._stratum])

    def shifts(self, totals: np.ndarray, resamples: int, stream: int) -> np.ndarray:
        """How far each sum moves in each resample. `totals` has a column per sum; streams are independent."""
        random = np.random.default_rng([_SEED, stream])
        start, size = np.repeat(self._starts, self._bundles), np.repeat(self._bundles, self._bundles)
        step = max(_DRAWS_AT_ONCE // len(size), 1)
        parts = []
        for done in range(0, resamples, step):
            rows = min(step, resamples - done)
            drawn = (random.random((rows, len(size))) * size).astype(np.intp) + start
            drawn += len(size) * np.arange(rows)[:, np.newaxis]
            parts.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape) @ totals)
        return np.concatenate(parts)


def _strata(source: np.ndarray, day: np.ndarray) -> np.ndarray:
    # An event alone in its stratum would be drawn every time, and would seem to add no uncertainty.
    # Such events are pooled by source, then across sources, and a last one joins another stratum.
    source = source.astype(np.int64)
    label = (day - day.min() + 1) * (source.max() + 1) + source
    for wider in (source, -1):
        label = np.where(_alone(label), wider, label)
    return np.unique(np.where(_alone(label), label.max(), label), return_inverse=True)[1]


def _alone(label: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(label, return_inverse=True, return_counts=True)
    return counts[inverse] == 1
