"""The paired test of a mean difference or of the gap between two, repeated looks, Holm's correction and verdicts.

docs/statistics.md has the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from forecast_assets.evaluation.variance import Cells, Variances, run_starts, variances, weeks
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.tables.results import MIN_DATES, causes_in_words

DEFAULTS = EvaluationSettings()
# With fewer effective events, the t distribution has almost no degrees of freedom.
_MIN_EFFECTIVE_EVENTS = 1.5
# Scores lie in 0..1, so a spread this small is rounding error, and dividing by it would invent a win.
NEGLIGIBLE = 1e-12
_ONE_SAMPLE = np.zeros(1, np.intp)
# The errors that allow for luck which dates share. A lead that fails only these holds for its own dates.
ACROSS_DATES = ("as_of", "lasting")
# The least and the most that an estimate can be.
Bounds = tuple[float, float]
DIFFERENCE_OF_LOSSES: Bounds = (-1.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)
# The scale of the e-value's normal mixture. It is not a setting: tuning it on results would void the guarantee.
MIXTURE_EVENTS = 100
_LARGEST_EXPONENT = 700


class StandardError(NamedTuple):
    """One of up to four that a difference must stand out against: `event`, `as_of`, `lasting` or `floor`."""

    by: str
    value: float
    freedom: float

    def p_value(self, difference: float) -> float:
        return 2 * float(stdtr(self.freedom, -abs(difference) / self.value))

    def margin(self, alpha: float) -> float:
        return -self.value * _quantile(self.freedom, alpha / 2)

    def detectable(self, alpha: float, power: float) -> float:
        return self.margin(alpha) + self.value * _quantile(self.freedom, power)

    def growth_to_detect(self, effect: float, alpha: float, power: float) -> float:
        at_most = (self.detectable(alpha, power) / effect) ** 2 - 1
        # A larger sample also has more degrees of freedom. The second term is Guenther's allowance for those it lacks.
        z, groups = -_quantile(math.inf, alpha / 2), self.freedom + 1
        needed = ((z + _quantile(math.inf, power)) * self.value / effect) ** 2 + z * z / (2 * groups) - 1
        return max(min(at_most, max(needed, 1 / groups)), 0)


class Doubt(NamedTuple):
    """The causes, such as `OLD_PRICE`, that could explain a lead on some cases, and what the others say of it.

    The p-values are 1 where those cases are too few, or point the other way.
    """

    causes: tuple[str, ...]
    n: int
    events: int
    p_value: float
    p_on_dates: float


@dataclass(frozen=True)
class PairedTest:
    """A mean difference over cases. Where it cannot be tested, `untestable` says why and the figures are None."""

    n: int
    events: int
    difference: float | None = None
    cohens_d: float | None = None
    # The effective number of weeks, and the plain number of days. None if no dates were given.
    dates: float | None = None
    distinct_dates: int | None = None
    identical: bool = False
    untestable: str | None = None
    errors: tuple[StandardError, ...] = ()
    # These four describe the error that gives the widest interval.
    clustered_by: str | None = None
    clusters: float | None = None
    standard_error: float | None = None
    t: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    # The p-value for these dates alone, which makes no allowance for luck that a week's cases share.
    p_on_dates: float | None = None
    detectable: float | None = None
    bounds: Bounds = UNBOUNDED
    doubt: Doubt | None = None

    @property
    def few_dates(self) -> bool:
        """Whether every figure holds for the sample's own dates only."""
        return self.dates is not None and self.dates < MIN_DATES

    def deciding_p(self, sequential: bool = False, on_dates: bool = False) -> float | None:
        """This look's p-value, or that of the cases beyond doubt if it is larger: a lead must hold on both."""
        if self.p_value is None:
            return None
        return max(_p_of(sample, sequential, on_dates) for sample in (self, self.doubt or self))

    def open_doubts(self, alpha: float, sequential: bool = False) -> tuple[str, ...]:
        """The causes without which a clear lead would not be clear, or that hang over most of an unclear one."""
        if not self.doubt:
            return ()
        for on_dates in (False, True):
            if self.p_value is not None and _p_of(self, sequential, on_dates) < alpha:
                return () if _p_of(self.doubt, sequential, on_dates) < alpha else self.doubt.causes
        return self.doubt.causes if 2 * self.doubt.n <= self.n else ()

    def margin(self, alpha: float) -> float | None:
        """Half the width of the interval at another level."""
        return max((error.margin(alpha) for error in self.errors), default=None)

    def interval(self, alpha: float) -> tuple[float, float] | tuple[None, None]:
        """The interval at another level."""
        if (margin := self.margin(alpha)) is None or self.difference is None:
            return None, None
        return within(self.bounds, self.difference, margin)

    def growth_to_detect(
        self, effect: float, settings: EvaluationSettings = DEFAULTS, sequential: bool = False
    ) -> float | None:
        """The share by which the sample must grow to detect `effect`: 0 if it is large enough."""
        if not self.errors:
            return None
        growth = 0.0
        # The sequential test's threshold depends on the final size, but so little that a second pass settles it.
        for _ in range(1 + sequential):
            alpha = look_alpha(self.events * (1 + growth), settings.alpha) if sequential else settings.alpha
            growth = max(error.growth_to_detect(effect, alpha, settings.power) for error in self.errors)
        return growth

    def more_events(self, effect: float, settings: EvaluationSettings = DEFAULTS) -> int | None:
        return self.more_needed(effect, settings)[0]

    def more_needed(
        self, effect: float, settings: EvaluationSettings = DEFAULTS, sequential: bool = False
    ) -> tuple[int | None, int | None]:
        """The further events that would detect `effect`, and the further weeks, where weeks are what is short."""
        growth = self.growth_to_detect(effect, settings, sequential)
        if growth is None:
            return None, None
        if self.dates is None or not (self.few_dates or self.clustered_by in ACROSS_DATES):
            return math.ceil(self.events * growth), None
        return math.ceil(self.events * growth), math.ceil(max(self.dates * growth, MIN_DATES - self.dates))


def paired_test(
    differences: ArrayLike,
    events: ArrayLike,
    dates: ArrayLike | None = None,
    settings: EvaluationSettings = DEFAULTS,
    *,
    floor: float | None = None,
) -> PairedTest:
    """Test whether the mean of per-case differences is 0, allowing for luck that an event or a week shares.

    `events` and `dates` hold a label per case. Dates and times, or their ISO text, are grouped into UTC calendar weeks.
    Other labels stand, in their sorted order, for weeks in a row. `floor` is the least variance that the mean is taken
    to have: pass `long_shot_floor(a, b)`, or outcomes that are rare and have not come in yet can give a false win.
    Unless a difference is beyond 1 in size, the interval stays within 1 of zero, as that of Brier scores must.
    """
    values, event = np.asarray(differences, dtype=float), _codes(events)
    if not len(values):
        return PairedTest(0, 0, untestable="no shared cases")
    if not np.isfinite(values).all():
        raise ValueError("A difference is missing. Keep only the cases that both sides answered.")
    block, days = (np.zeros_like(event), None) if dates is None else _blocks(dates)
    if not len(values) == len(event) == len(block):
        raise ValueError(f"Each of the {len(values):,} differences needs one event, and one date if dates are given.")
    order = np.lexsort((block, event))
    cells = Cells.of(event[order], block[order])
    bounds = DIFFERENCE_OF_LOSSES if np.abs(values).max() <= 1 else UNBOUNDED
    return paired_tests(values[order], cells, [floor or 0.0], [days], settings, bounds=bounds)[0]


def long_shot_floor(a: ArrayLike, b: ArrayLike, markets: ArrayLike | None = None) -> float:
    """The variance of the mean Brier difference of two sets of probabilities, if the truth lay midway between them.

    `markets` holds a label per case, and is needed where one market is asked more than once.
    """
    terms = floor_terms(np.asarray(a, dtype=float), np.asarray(b, dtype=float))
    by_market = terms if markets is None else np.bincount(_codes(markets), terms)
    return float(np.square(by_market).sum()) / max(len(terms), 1) ** 2


def floor_terms(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Per case, 2(a - b) sqrt(q(1 - q)) with q midway between a and b."""
    both = a + b
    return (a - b) * np.sqrt(both * (2 - both))


def paired_tests(
    differences: np.ndarray,
    cells: Cells,
    floors: Sequence[float],
    days: Sequence[int | None],
    settings: EvaluationSettings,
    starts: np.ndarray = _ONE_SAMPLE,
    bounds: Bounds = DIFFERENCE_OF_LOSSES,
) -> list[PairedTest]:
    """The tests of samples laid end to end, each in order of cell. Per sample: its floor, its days and its start."""
    sizes = np.diff(starts, append=len(differences))
    means = np.add.reduceat(differences, starts) / sizes
    residuals = differences - np.repeat(means, sizes)
    spreads = np.sqrt(np.add.reduceat(residuals * residuals, starts) / np.maximum(sizes - 1, 1)).tolist()
    opens_cell = run_starts(cells.of_case)
    opens_cell[starts] = True
    first = np.flatnonzero(opens_cell)
    sample = np.repeat(np.arange(len(starts)), np.diff(np.searchsorted(first, starts), append=len(first)))
    weight = (1 / sizes)[sample]
    share, influence = np.diff(first, append=len(differences)) * weight, np.add.reduceat(residuals, first) * weight
    found = variances(cells, cells.of_case[first], share, influence, sample)
    tested = partial(from_variances, settings=settings, bounds=bounds)
    return list(map(tested, sizes.tolist(), means.tolist(), found, floors, days, spreads))


def from_variances(
    n: int,
    mean: float,
    found: Variances,
    floor: float,
    days: int | None,
    spread: float | None,
    settings: EvaluationSettings,
    bounds: Bounds,
) -> PairedTest:
    """The test of any estimate. `days` is None if the cases have no dates, and `spread` is that of single cases."""
    events, dates = found.by_event.groups, None if days is None else found.by_block.effective
    if spread is not None and max(spread, abs(mean)) <= NEGLIGIBLE:
        return PairedTest(n, events, 0.0, None, dates, days, True, "identical scores on every shared case")
    known = n, events, mean, mean / spread if spread and spread > NEGLIGIBLE else None, dates, days
    if found.by_event.effective < _MIN_EFFECTIVE_EVENTS:
        return PairedTest(*known, untestable="only one event" if events == 1 else "one event holds nearly every case")
    errors = _standard_errors(found, floor)
    p_values = {error.by: error.p_value(mean) for error in errors}
    on_dates = [p for by, p in p_values.items() if by not in ACROSS_DATES]
    if not on_dates:
        return PairedTest(*known, untestable="the difference is the same in every event, so its error is unknown")
    # Rounded, so that of equal intervals the first is named.
    widest = max(errors, key=lambda error: round(error.margin(settings.alpha), 12))
    low, high = within(bounds, mean, widest.margin(settings.alpha))
    return PairedTest(
        *known,
        errors=errors,
        clustered_by=widest.by,
        clusters=None if widest.by == "floor" else widest.freedom + 1,
        standard_error=widest.value,
        t=mean / widest.value,
        low=low,
        high=high,
        p_value=max(p_values.values()),
        p_on_dates=max(on_dates),
        detectable=max(error.detectable(settings.alpha, settings.power) for error in errors),
        bounds=bounds,
    )


def gap_test(a: PairedTest, b: PairedTest, settings: EvaluationSettings) -> PairedTest:
    """The first mean minus the second. Its `n`, `events` and `dates` are those of the side that has fewer.

    The two sides' variances are added. Where they share events or weeks, the luck that they share cancels in the gap,
    so the interval errs on the wide side.
    """
    if a.difference is None or b.difference is None:
        return PairedTest(0, 0, untestable="one side has no cases")
    gap, short = a.difference - b.difference, min(a, b, key=lambda side: side.dates or 0)
    known = PairedTest(min(a.n, b.n), min(a.events, b.events), gap, None, short.dates, short.distinct_dates)
    if reason := next((side.untestable for side in (a, b) if side.untestable and not side.identical), None):
        return replace(known, untestable=reason)
    errors = tuple(error for by in ("event", *ACROSS_DATES, "floor") if (error := _summed_error(by, a, b)))
    if not errors:
        return replace(known, identical=True, untestable="its answers are the reference's own")
    # A side with no error is exactly 0.
    (least_a, most_a), (least_b, most_b) = (side.bounds if side.errors else (0, 0) for side in (a, b))
    bounds = least_a - most_b, most_a - least_b
    low, high = within(bounds, gap, max(error.margin(settings.alpha) for error in errors))
    return replace(
        known,
        errors=errors,
        bounds=bounds,
        low=low,
        high=high,
        p_value=max(error.p_value(gap) for error in errors),
        p_on_dates=max(error.p_value(gap) for error in errors if error.by not in ACROSS_DATES),
    )


def within(bounds: Bounds, estimate: float, margin: float) -> tuple[float, float]:
    """An interval, cut to what its quantity can be. It always holds the estimate."""
    return max(estimate - margin, min(bounds[0], estimate)), min(estimate + margin, max(bounds[1], estimate))


def e_value(p: float, events: int) -> float:
    """The evidence against equal skill, in a form that may be looked at every day.

    Between equals, its chance of ever reaching 1 / alpha is at most alpha, approximately.
    """
    r, z = events / MIXTURE_EVENTS, -float(ndtri(p / 2))
    return math.exp(min(z * z * r / (2 * (1 + r)), _LARGEST_EXPONENT)) / math.sqrt(1 + r)


def anytime_p(p: float, events: int) -> float:
    """The p-value of one look that holds however many are taken. That of several looks is the lowest."""
    return min(1.0, 1 / e_value(p, events))


def critical_z(events: float, alpha: float) -> float:
    """The z at which the e-value reaches 1 / alpha."""
    r = events / MIXTURE_EVENTS
    return math.sqrt((1 + 1 / r) * math.log((1 + r) / alpha**2))


def look_alpha(events: float, alpha: float) -> float:
    """The level of the fixed test that agrees with the e-value at this look."""
    return 2 * float(ndtr(-critical_z(events, alpha)))


def holm(p_values: Sequence[float | None], untested: int = 0) -> list[float | None]:
    """Holm's adjusted p-values, in the order given. A None is no member of the family, and stays None.

    `untested` counts further members whose p-values are unknown. They are taken to be 1, which errs on the safe side.
    """
    family = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for done, (p, place) in enumerate(family):
        highest = max(highest, (len(family) + untested - done) * p)
        adjusted[place] = min(highest, 1.0)
    return adjusted


def winner(a: str, b: str, test: PairedTest, p: float | None, settings: EvaluationSettings = DEFAULTS) -> str | None:
    """Who is better, given a test of a's loss minus b's and the p-value that decides, adjusted or not."""
    return None if test.few_dates else ahead(a, b, test, p, settings)


def ahead(a: str, b: str, test: PairedTest, p: float | None, settings: EvaluationSettings = DEFAULTS) -> str | None:
    """Who has the lower loss, if `p` is significant, there are enough events, and nothing else explains it."""
    if p is None or test.difference is None or p >= settings.alpha or test.events < settings.min_events:
        return None
    return None if test.open_doubts(settings.alpha) else a if test.difference < 0 else b


def verdict(
    a: str,
    b: str,
    test: PairedTest,
    p: float | None,
    settings: EvaluationSettings = DEFAULTS,
    *,
    p_on_dates: float | None = None,
    sequential: bool = False,
) -> str:
    """`winner` in words, or why a lead is not established, or who did better on these dates, or what is missing.

    Whoever adjusts `p` passes `test.p_on_dates` adjusted in the same way, and says if it is for repeated looks.
    """
    if name := winner(a, b, test, p, settings):
        return f"{name} is better"
    if causes := test.open_doubts(settings.alpha, sequential):
        name, reason = a if (test.difference or 0) < 0 else b, causes_in_words(causes)
        if ahead(a, b, replace(test, doubt=None), test.p_value, settings):
            return f"{name} is ahead, which is not established, because its lead {reason}"
        return f"undecided: {test.untestable or 'no clear gap'}, and the lead of {name} {reason}"
    if p_on_dates is None:
        p_on_dates = test.p_on_dates if p == test.p_value else p
    if name := ahead(a, b, test, p_on_dates, settings):
        return f"{name} did better on {_these_dates(test)}; that may not carry over to others"
    return f"undecided: {test.untestable or _what_is_missing(test, settings, sequential)}"


def rounded_up(count: float) -> int:
    """To two significant digits, which is all that an estimate of a sample size deserves."""
    unit = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return math.ceil(count / unit) * unit


def _p_of(sample: PairedTest | Doubt, sequential: bool, on_dates: bool) -> float:
    p = sample.p_on_dates if on_dates else sample.p_value
    assert p is not None
    return anytime_p(p, sample.events) if sequential else p


def _what_is_missing(test: PairedTest, settings: EvaluationSettings, sequential: bool) -> str:
    if test.events < settings.min_events:
        return f"only {test.events} events, and a verdict needs {settings.min_events}"
    if test.p_value is not None and test.p_value < settings.alpha:
        looks = sequential and test.p_value >= look_alpha(test.events, settings.alpha)
        return f"the gap does not survive the correction for {'repeated looks' if looks else 'testing many pairs'}"
    if test.few_dates:
        return f"no clear gap on {_these_dates(test)}, and a verdict needs dates in more weeks"
    if not test.growth_to_detect(settings.target_effect, settings, sequential):
        return f"no gap found, with enough events to detect {settings.target_effect:g}"
    return f"no clear gap, and too few events to detect {settings.target_effect:g}"


def _these_dates(test: PairedTest) -> str:
    return "this one date" if test.distinct_dates == 1 else f"these {test.distinct_dates:,} dates"


def _standard_errors(found: Variances, floor: float) -> tuple[StandardError, ...]:
    event, block, cell, lasting = found
    errors = [StandardError("event", math.sqrt(event.variance), event.effective - 1)]
    if block.effective >= MIN_DATES:
        # What an event's cases share across weeks is added to what a week's cases share.
        across, freedom = max(event.variance - cell.variance, 0), min(event.effective, block.effective) - 1
        errors.append(StandardError("as_of", math.sqrt(block.variance + across), freedom))
        if cell.variance > NEGLIGIBLE**2:
            errors.append(StandardError("lasting", math.sqrt(lasting + across), freedom))
    errors.append(StandardError("floor", math.sqrt(floor), math.inf))
    return tuple(error for error in errors if error.value > NEGLIGIBLE)


@lru_cache(maxsize=4096)
def _quantile(freedom: float, probability: float) -> float:
    return float(stdtrit(freedom, probability))


def _codes(labels: ArrayLike) -> np.ndarray:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


def _blocks(dates: ArrayLike) -> tuple[np.ndarray, int]:
    """Each case's block of time, and the number of distinct days."""
    labels = np.asarray(dates)
    if labels.dtype.kind in "OUS":
        import pandas as pd

        instants = pd.to_datetime(labels, utc=True, format="ISO8601", errors="coerce")
        labels = labels if instants.isna().all() else instants.tz_localize(None).to_numpy()
    if labels.dtype.kind != "M":
        codes = _codes(labels)
        return codes, int(codes.max(initial=0)) + 1
    if np.isnat(labels).any():
        raise ValueError("A date is missing or cannot be read. Give each case a date or a time, such as 2026-03-01.")
    return weeks(labels), len(np.unique(labels.astype("datetime64[D]")))


def _summed_error(by: str, *sides: PairedTest) -> StandardError | None:
    """With Welch's degrees of freedom. A side that has no such error, as with few weeks, gives its error by event."""
    each = [{error.by: error for error in side.errors} for side in sides]
    if not any(by in errors for errors in each):
        return None
    parts = [part for errors in each if (part := errors.get(by) or errors.get("event"))]
    variance, spread = sum(part.value**2 for part in parts), sum(part.value**4 / part.freedom for part in parts)
    freedom = variance**2 / spread if spread else math.inf
    return StandardError(by, math.sqrt(variance), freedom) if variance > NEGLIGIBLE**2 else None
