"""Choice, numeric and date cases and their answers, in the form that the paired test and the ranking take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.evaluation.panel import Answers, Cases
from forecast_assets.evaluation.typed import scores
from forecast_assets.questions.numeric_range import BINS
from forecast_assets.store.views.typed_scores import TAIL_DRAW

# The floor takes several passes over its rows, which is quicker while they stay in the processor's cache.
_MARKETS_PER_PASS = 256
_OUTCOMES = "(SELECT *, NULL::INT AS outcome FROM typed_outcomes WHERE question_type {})"


class TypedCases(Cases, ABC):
    """The crowd's distribution stands where a binary case has its price."""

    # As in the results' tables. Dates are ranked with numbers.
    question_type: ClassVar[str]

    def __init__(self, rows: pa.Table, include_early: bool) -> None:
        super().__init__(rows, include_early)
        self._read(rows)
        self.priced = rows["crowd"].is_valid().to_numpy()
        self.crowd = self.answers(
            np.flatnonzero(self.priced & self.eligible), rows["crowd"].filter(self.priced & self.eligible)
        )
        self.market_brier = np.full(self.size, np.nan)
        self.market_brier[self.crowd.at] = self.crowd.brier

    def answers(self, at: np.ndarray, given: pa.ChunkedArray) -> "TypedAnswers":
        return TypedAnswers(self, at, self._matrix(at, pc.list_flatten(given).to_numpy()))

    @abstractmethod
    def _read(self, rows: pa.Table) -> None: ...

    @abstractmethod
    def _matrix(self, at: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A row per case, from the answers' lists laid end to end."""

    @abstractmethod
    def scores_of(self, answers: Answers) -> scores.ChoiceScores | scores.NumericScores: ...

    @abstractmethod
    def gaps(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


class ChoiceCases(TypedCases):
    """An option has the same column in all of its market's cases, whichever others were listed at the time."""

    question_type = "choice"
    outcomes = _OUTCOMES.format("= 'choice'")
    answer = "probabilities"
    columns = ("crowd", "options", "outcome_option")

    def _read(self, rows: pa.Table) -> None:
        known: dict[int, dict[str, int]] = {}
        listed, winners = [], []
        options, outcomes = rows["options"].to_pylist(), rows["outcome_option"].to_pylist()
        for market, names, outcome in zip(self.market.tolist(), options, outcomes, strict=True):
            columns = known.setdefault(market, {})
            listed += [columns.setdefault(name, len(columns)) for name in names]
            winners.append(columns.get(outcome, 0))
        self.option_count = np.array(list(map(len, options)), np.intp)
        self.winner, self._columns = np.array(winners, np.intp), np.array(listed, np.intp)
        self._starts, self._width = self.option_count.cumsum() - self.option_count, max(listed, default=0) + 1

    def listed(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and column of each of those cases' options."""
        counts = self.option_count[at]
        row = np.repeat(np.arange(len(at)), counts)
        return row, self._columns[np.arange(len(row)) + (self._starts[at] - counts.cumsum() + counts)[row]]

    def _matrix(self, at: np.ndarray, values: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(at), self._width))
        matrix[self.listed(at)] = values
        return matrix

    def scores_of(self, answers: Answers) -> scores.ChoiceScores:
        return scores.choice_scores(answers.probability, self.winner[answers.at], self.option_count[answers.at])

    def gaps(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores.choice_gaps(a, b)


class NumericCases(TypedCases):
    question_type = "numeric"
    outcomes = _OUTCOMES.format("<> 'choice'").replace("SELECT *,", f"SELECT *, {TAIL_DRAW} AS draw,")
    answer = "cdf"
    columns = ("crowd", "position", "open_lower", "open_upper", "draw")

    def _read(self, rows: pa.Table) -> None:
        self.position, self.draw = rows["position"].to_numpy(), rows["draw"].to_numpy()
        self.open_bounds = rows["open_lower"].to_numpy().astype(int) + rows["open_upper"].to_numpy()

    def _matrix(self, at: np.ndarray, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(at), BINS + 1)

    def scores_of(self, answers: Answers) -> scores.NumericScores:
        at = answers.at
        return scores.numeric_scores(answers.probability, self.position[at], self.open_bounds[at], self.draw[at])

    def gaps(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores.numeric_gaps(a, b)


TYPED_CASES: tuple[type[TypedCases], ...] = (ChoiceCases, NumericCases)


@dataclass(frozen=True)
class TypedAnswers(Answers):
    """`probability` has a row per answer: the options' probabilities, or the CDF. `brier` is the CRPS of a CDF."""

    cases: TypedCases

    @cached_property
    def scores(self) -> scores.ChoiceScores | scores.NumericScores:
        return self.cases.scores_of(self)

    @cached_property
    def brier(self) -> np.ndarray:
        return self.scores[0]

    def floors(self, other: Answers, starts: np.ndarray) -> np.ndarray:
        ends = [*starts[1:], len(self)]
        return np.array(
            [self._variance(other, start, end) / (end - start) ** 2 for start, end in zip(starts, ends, strict=True)]
        )

    def _variance(self, other: Answers, start: int, end: int) -> float:
        market = self.cases.market[self.at]
        order = start + np.argsort(market[start:end], kind="stable")
        firsts = np.flatnonzero(np.diff(market[order], prepend=-1))
        return sum(
            scores.market_variance(*self.cases.gaps(self.probability[rows], other.probability[rows]), market[rows])
            for rows in np.split(order, firsts[_MARKETS_PER_PASS::_MARKETS_PER_PASS])
        )
