"""The paired, clustered test of a mean difference, Holm's correction, and verdicts in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from forecast_assets.settings.evaluation import EvaluationSettings

DEFAULTS = EvaluationSettings()
# Cases asked on one date share that date's news. With this many such dates, they are tried as clusters too.
MIN_SHARED_DATES = 10
CASES_PER_SHARED_DATE = 10
# Scores lie in 0..1, so a spread this small is rounding error, and dividing by it would invent a win.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class PairedTest:
    """A mean difference over cases. Where it cannot be tested, `untestable` says why and the figures are None."""

    n: int
    events: int
    difference: float | None = None
    cohens_d: float | None = None
    identical: bool = False
    untestable: str | None = None
    clustered_by: str | None = None
    clusters: int | None = None
    standard_error: float | None = None
    t: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    detectable: float | None = None

    def growth_to_detect(self, effect: float) -> float | None:
        """The share by which the sample must grow to detect `effect`: 0 if it is large enough."""
        return None if self.detectable is None else max((self.detectable / effect) ** 2 - 1, 0)

    def more_events(self, effect: float) -> int | None:
        growth = self.growth_to_detect(effect)
        return None if growth is None else math.ceil(self.events * growth)


def paired_test(
    differences: ArrayLike, events: ArrayLike, dates: ArrayLike | None = None, settings: EvaluationSettings = DEFAULTS
) -> PairedTest:
    """Test whether the mean of per-case differences is 0, with CR1 errors clustered by event.

    `events` and `dates` hold a label per case. Where enough dates are shared by many cases, the test is also
    clustered by date, and the one with the wider interval is returned.
    """
    values = np.asarray(differences, dtype=float)
    if not len(values):
        return PairedTest(0, 0, untestable="no shared cases")
    mean = float(values.mean())
    if not math.isfinite(mean):
        raise ValueError("A difference is missing. Keep only the cases that both sides answered.")
    residuals = values - mean
    sizes, sums = _per_cluster(residuals, events)
    spread = math.sqrt(np.square(residuals).sum() / max(len(values) - 1, 1))
    test = PairedTest(len(values), len(sizes), mean, cohens_d=mean / spread if spread > NEGLIGIBLE else None)
    if spread <= NEGLIGIBLE and abs(mean) <= NEGLIGIBLE:
        return replace(test, difference=0.0, identical=True, untestable="identical scores on every shared case")
    if test.events < 2:
        return replace(test, untestable="only one event")
    by_event = _clustered(test, mean, "event", sums, settings)
    if by_event is None:
        return replace(test, untestable="the difference is the same in every event, so its error is unknown")
    if dates is not None:
        sizes, sums = _per_cluster(residuals, dates)
        if dates_are_clusters(sizes):
            by_date = _clustered(test, mean, "as_of", sums, settings)
            if by_date and _width(by_date) > _width(by_event) + NEGLIGIBLE:
                return by_date
    return by_event


def dates_are_clusters(cases_per_date: np.ndarray) -> bool:
    return bool(np.count_nonzero(cases_per_date >= CASES_PER_SHARED_DATE) >= MIN_SHARED_DATES)


def detectable_effect(standard_error: float, clusters: int, settings: EvaluationSettings = DEFAULTS) -> float:
    """The smallest true difference that a two-sided test finds with the stated power."""
    return standard_error * float(stdtrit(clusters - 1, [1 - settings.alpha / 2, settings.power]).sum())


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values, in the order given. A None is no member of the family, and stays None."""
    family = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for done, (p, place) in enumerate(family):
        highest = max(highest, (len(family) - done) * p)
        adjusted[place] = min(highest, 1.0)
    return adjusted


def winner(a: str, b: str, test: PairedTest, p: float | None, settings: EvaluationSettings = DEFAULTS) -> str | None:
    """Who is better, given a test of a's loss minus b's and the p-value that decides, adjusted or not."""
    if p is None or test.difference is None or p >= settings.alpha or test.events < settings.min_events:
        return None
    return a if test.difference < 0 else b


def verdict(a: str, b: str, test: PairedTest, p: float | None, settings: EvaluationSettings = DEFAULTS) -> str:
    """`winner` in words, or else what it would take to decide."""
    if name := winner(a, b, test, p, settings):
        return f"{name} is better"
    if test.untestable:
        return f"undecided: {test.untestable}"
    effect = settings.target_effect
    more = test.more_events(effect) or 0
    if test.events < settings.min_events:
        few = f"undecided: only {test.events} events, and a verdict needs {settings.min_events}"
        enough = test.events + more <= settings.min_events
        return few if enough else f"{few}; about {rounded_up(more):,} more events would detect {effect:g}"
    if more:
        needed = f"undecided: about {rounded_up(more):,} more events would detect {effect:g}"
        if test.clustered_by == "as_of" and test.clusters:
            return f"{needed}, if spread over {rounded_up(test.clusters * more / test.events):,} more dates"
        return needed
    if test.p_value is not None and test.p_value < settings.alpha:
        return "undecided: the gap does not survive the correction for testing many pairs"
    return f"undecided: no gap found, with enough events to detect {effect:g}"


def rounded_up(count: float) -> int:
    """To two significant digits, which is all that an estimate of a sample size deserves."""
    unit = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit


def _per_cluster(residuals: np.ndarray, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    codes = np.asarray(labels)
    # Small whole numbers serve as they are, which spares a sort for each of many pairs.
    if codes.dtype.kind != "i" or codes.min() < 0 or codes.max() > 100 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    sizes = np.bincount(codes)
    occupied = sizes > 0
    return sizes[occupied], np.bincount(codes, residuals)[occupied]


def _clustered(
    test: PairedTest, mean: float, by: str, sums: np.ndarray, settings: EvaluationSettings
) -> PairedTest | None:
    clusters = len(sums)
    error = math.sqrt(clusters / (clusters - 1) * np.square(sums).sum()) / test.n
    if error <= NEGLIGIBLE:
        return None
    margin = error * float(stdtrit(clusters - 1, 1 - settings.alpha / 2))
    return replace(
        test,
        clustered_by=by,
        clusters=clusters,
        standard_error=error,
        t=mean / error,
        low=mean - margin,
        high=mean + margin,
        p_value=2 * float(stdtr(clusters - 1, -abs(mean) / error)),
        detectable=detectable_effect(error, clusters, settings),
    )


def _width(test: PairedTest) -> float:
    return (test.high or 0) - (test.low or 0)
