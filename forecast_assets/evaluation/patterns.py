"""Where one forecaster's loss comes from: bias, overconfidence, a slice of the cases, or a few sure misses.

Every pattern that is looked at belongs to one family, and only those that survive Holm's correction are returned.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import pdtrc

from forecast_assets.evaluation.breakdowns import dimensions_of
from forecast_assets.evaluation.calibration import COVERAGE
from forecast_assets.evaluation.paired import NEGLIGIBLE, UNBOUNDED, PairedTest, gap_test, holm, paired_tests
from forecast_assets.evaluation.pairs import paired_answers, shared_answers
from forecast_assets.evaluation.question_types import Answers, BinaryCases, ChoiceCases, NumericCases
from forecast_assets.evaluation.rank_groups import case_kinds
from forecast_assets.evaluation.variance import floor_variances, groups
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.tables.results import MIN_DATES

DIMENSIONS = ("source", "domain", "horizon")
# An outcome that was given this chance or less is a sure miss. Not a setting: tuning it would void the test.
UNLIKELY = 0.05
# Sure misses in more events than this are overconfidence, and no longer a few events.
FEW_EVENTS = 10
# A slice that shares this much with one already named says nothing new.
_SAME_CASES = 0.8
_WHOLE = np.zeros(1, np.intp)

PatternKind = Literal["bias", "confidence", "coverage", "slice", "misses"]


@dataclass(frozen=True)
class Pattern:
    """What was seen in some answers, against what was to be expected of them.

    | kind | `seen` | `expected` |
    |---|---|---|
    | bias | the mean probability, or the share of outcomes below the median | how often it was YES, or a half |
    | confidence | the slope of outcomes on probabilities | 1 |
    | coverage | the share of outcomes in the central interval | `COVERAGE` |
    | slice | the mean loss in it, less any reference's | the same on the other cases |
    | misses | the events with a sure miss | as many as its own answers imply |
    """

    kind: PatternKind
    seen: float
    expected: float
    p_value: float | None
    # What it adds to the mean loss over `answers`. None where that is not defined.
    cost: float | None
    # All that were looked at: one type of question, priced or not.
    answers: Answers = field(repr=False)
    # For a slice: its dimension and name, a mask over `answers`, and whether the losses are less a reference's.
    label: tuple[str, str] = ("", "")
    inside: np.ndarray | None = field(default=None, repr=False)
    relative: bool = False

    @property
    def few_dates(self) -> int:
        """The number of days that it rests on, if those fall in too few weeks to speak for others. Otherwise 0."""
        parts = [self.answers] if self.inside is None else [self.answers[self.inside], self.answers[~self.inside]]
        fewest = min(parts, key=lambda part: part.dates)
        return fewest.cases.days(fewest.at) if fewest.dates < MIN_DATES else 0


@dataclass(frozen=True)
class Findings:
    """`patterns` has the costliest first. `looked_at` is 0 if there were too few events to test anything."""

    patterns: list[Pattern]
    looked_at: int


def find_patterns(each_type: Iterable[tuple[Answers, Answers | None]], settings: EvaluationSettings) -> Findings:
    """From a forecaster's answers to each type of question, and a rival's. Without one, the reference is the market."""
    family = [
        pattern
        for own, rival in each_type
        for wanted in case_kinds(own.cases).values()
        for pattern in _candidates(own.where(wanted), rival, settings)
        if pattern.p_value is not None
    ]
    adjusted = holm([pattern.p_value for pattern in family])
    real = [pattern for pattern, p in zip(family, adjusted, strict=True) if p is not None and p < settings.alpha]
    named: list[Pattern] = []
    for pattern in sorted(real, key=lambda pattern: -(pattern.cost or 0) * len(pattern.answers)):
        if _explains_loss(pattern) and not any(_repeats(pattern, earlier) for earlier in named):
            named.append(pattern)
    return Findings(named, len(family))


def _candidates(own: Answers, rival: Answers | None, settings: EvaluationSettings) -> Iterator[Pattern]:
    if own.events < settings.min_events:
        return
    if isinstance(own.cases, NumericCases):
        yield from _placing_of_outcomes(own, settings)
    else:
        yield from _calibration(own, settings)
        yield _sure_misses(own)
    if rival is None and own.cases.priced[own.at[0]]:
        rival = own.cases.market_answers(own.at)
    if rival is not None:
        own, rival = shared_answers(own, rival)
    yield from _slices(own, rival, settings)


def _calibration(own: Answers, settings: EvaluationSettings) -> Iterator[Pattern]:
    """The two terms of a linear recalibration. Each one's cost is what mending it would have saved."""
    said = own.probability
    if isinstance(own.cases, BinaryCases):
        error, spread = said - own.outcome, np.sqrt(said * (1 - said))
        bias = _mean_test(own, error, spread, settings)
        yield Pattern("bias", said.mean(), own.outcome.mean(), bias.p_value, error.mean() ** 2, own)
        boldness = said - said.mean()
        excess, spread, variance = boldness * (error - error.mean()), boldness * spread, np.mean(boldness**2)
    else:
        assert isinstance(own.cases, ChoiceCases)
        row, column = own.cases.listed(own.at)
        boldness = np.zeros_like(said)
        boldness[row, column] = said[row, column] - 1 / np.bincount(row)[row]
        claimed = (said * boldness).sum(axis=1)
        # Halved, as the Brier score of a choice is.
        excess = (claimed - boldness[np.arange(len(own)), own.outcome]) / 2
        spread = np.sqrt(np.maximum((said * boldness**2).sum(axis=1) - claimed**2, 0)) / 2
        variance = np.sum(boldness**2) / len(own) / 2
    if variance > 1e-12:
        shrink, test = excess.mean() / variance, _mean_test(own, excess, spread, settings)
        yield Pattern("confidence", 1 - shrink, 1, test.p_value, shrink**2 * variance, own)


def _placing_of_outcomes(own: Answers, settings: EvaluationSettings) -> Iterator[Pattern]:
    checks: list[tuple[PatternKind, np.ndarray, float]] = [
        ("bias", own.scores["pit"] < 0.5, 0.5),
        ("coverage", np.abs(own.scores["pit"] - 0.5) < COVERAGE / 2, COVERAGE),
    ]
    for kind, happened, share in checks:
        test = _mean_test(own, happened - share, np.full(len(own), np.sqrt(share * (1 - share))), settings)
        yield Pattern(kind, happened.mean(), share, test.p_value, None, own)


def _sure_misses(own: Answers) -> Pattern:
    """Events are counted, since siblings miss together. The expected number is an upper bound for the same reason."""
    said, cases = own.probability, own.cases
    said = np.column_stack([1 - said, said]) if said.ndim == 1 else said
    unlikely = said.round(9) <= UNLIKELY
    missed = unlikely[np.arange(len(own)), own.outcome.astype(np.intp)]
    # A market that is asked again has still only one outcome.
    chances = np.zeros((cases.market.max() + 1, said.shape[1]))
    np.maximum.at(chances, cases.market[own.at], said * unlikely)
    events, expected = np.unique(cases.event[own.at[missed]]), float(chances.sum())
    p_value = float(pdtrc(len(events) - 1, expected)) if len(events) else 1.0
    cost = own.loss[np.isin(cases.event[own.at], events)].sum() / len(own)
    return Pattern("misses", len(events), expected, p_value, cost, own)


def _slices(own: Answers, reference: Answers | None, settings: EvaluationSettings) -> Iterator[Pattern]:
    def tested(which: np.ndarray) -> PairedTest:
        if reference is not None:
            return paired_answers(own[which], reference[which], settings)
        # The floor is the spread of all losses, since a slice whose long shots have not come in has almost none.
        return _mean_test(own[which], own.loss[which], np.full(which.sum(), own.loss.std()), settings)

    dimensions = dimensions_of(own.cases)
    for dimension in DIMENSIONS:
        labels = dimensions[dimension]
        codes = labels.codes[own.at]
        for code, _ in groups(codes):
            inside = codes == code
            if min(own[inside].events, own[~inside].events) < settings.min_events:
                continue
            there, elsewhere = tested(inside), tested(~inside)
            gap = gap_test(there, elsewhere, settings)
            assert there.difference is not None and elsewhere.difference is not None
            cost, label = (there.difference - elsewhere.difference) * inside.mean(), (dimension, labels.names[code])
            figures = there.difference, elsewhere.difference, gap.p_value, cost
            yield Pattern("slice", *figures, own, label, inside, relative=reference is not None)


def _mean_test(own: Answers, values: np.ndarray, spread: np.ndarray, settings: EvaluationSettings) -> PairedTest:
    """The paired test that the mean is 0. `spread` gives the floor: each value's signed standard deviation."""
    cases, residuals = own.cases, values - values.mean()
    floor = floor_variances(spread, cases.market[own.at], _WHOLE).tolist()
    # Where long shots have yet to come in, events and weeks also differ less than they will.
    values = values.mean() + residuals * max(np.sqrt(np.mean(spread**2)) / max(residuals.std(), NEGLIGIBLE), 1)
    return paired_tests(values, cases.cells[own.at], floor, [cases.days(own.at)], settings, bounds=UNBOUNDED)[0]


def _explains_loss(pattern: Pattern) -> bool:
    if pattern.kind == "slice":
        return pattern.seen > max(pattern.expected, 0)
    return pattern.kind != "misses" or pattern.seen <= FEW_EVENTS


def _repeats(pattern: Pattern, earlier: Pattern) -> bool:
    """Whether two slices are of one dimension, or are nearly the same cases, as when a source has one domain."""
    if pattern.inside is None or earlier.inside is None or pattern.answers is not earlier.answers:
        return False
    return pattern.label[0] == earlier.label[0] or bool(earlier.inside[pattern.inside].mean() >= _SAME_CASES)
