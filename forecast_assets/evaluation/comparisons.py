"""Pairs of forecasters, each tested on the cases that both answered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from forecast_assets.evaluation.leaderboard import too_many_failures
from forecast_assets.evaluation.paired import PairedTest, holm, verdict, winner
from forecast_assets.evaluation.pairs import paired_answers, shared_answers
from forecast_assets.evaluation.panel import Entrant
from forecast_assets.evaluation.scoring import Row, mean
from forecast_assets.settings.evaluation import EvaluationSettings

_TESTED = ("n", "events", "difference", "low", "high", "p_value", "detectable", "standard_error", "clustered_by")


@dataclass(frozen=True)
class Pair:
    a: Entrant
    b: Entrant
    test: PairedTest
    brier_a: float | None
    brier_b: float | None
    price_age_days: float | None
    caveat: str | None

    def row(self, p: float | None, settings: EvaluationSettings) -> Row:
        """A row of `comparisons` without `p_holm`, decided by the given p-value."""
        a, b, test = self.a.name, self.b.name, self.test
        provisional = self.a.awaiting and self.b.awaiting
        return {
            "a": a,
            "b": b,
            **{name: getattr(test, name) for name in _TESTED},
            "verdict": verdict(a, b, test, p, settings) + (" (provisional)" if provisional else ""),
            "winner": winner(a, b, test, p, settings),
            "provisional": provisional,
            "caveat": self.caveat,
            "brier_a": self.brier_a,
            "brier_b": self.brier_b,
            "cohens_d": test.cohens_d,
            "more_events": test.more_events(settings.target_effect),
            "price_age_days": self.price_age_days,
        }


def comparisons(entrants: Sequence[Entrant], settings: EvaluationSettings) -> list[Row]:
    """Every pair that shares a case, as one Holm family."""
    tested = list(pairs(entrants, settings))
    adjusted = holm([pair.test.p_value for pair in tested])
    return [pair.row(p, settings) | {"p_holm": p} for pair, p in zip(tested, adjusted, strict=True)]


def pairs(entrants: Sequence[Entrant], settings: EvaluationSettings) -> Iterator[Pair]:
    for a, b in combinations(entrants, 2):
        of_a, of_b = shared_answers(a.scored, b.scored)
        if len(at := of_a.at):
            against_market = "market" in (a.about["kind"], b.about["kind"])
            price_age = mean(of_a.cases.price_age_days[at]) if against_market else None
            caveat = "; ".join([*_caveats(a, at, settings), *_caveats(b, at, settings)])
            test = paired_answers(of_a, of_b, settings)
            yield Pair(a, b, test, mean(of_a.brier), mean(of_b.brier), price_age, caveat or None)


def _caveats(entrant: Entrant, shared: np.ndarray, settings: EvaluationSettings) -> Iterator[str]:
    if failures := too_many_failures(entrant, settings):
        yield f"{entrant.name} {failures}"
    if before := np.count_nonzero(entrant.before_release[shared]):
        yield f"{entrant.name} was released after {before:,} of these cases"
    if not entrant.about["verified"]:
        yield f"{entrant.name} is imported and unverified"
    if entrant.about["time_blind"]:
        yield f"{entrant.name} learned from a split that ignores time"
