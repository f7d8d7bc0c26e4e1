"""Pairs of forecasters, each tested on the cases that both answered, and the verdict that follows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations

import numpy as np

from forecast_assets.evaluation.paired import NEGLIGIBLE, PairedTest, ahead, holm, verdict, winner
from forecast_assets.evaluation.pairs import paired_answers, shared_answers
from forecast_assets.evaluation.panel import ROLES, Answers, Entrant
from forecast_assets.evaluation.rank_groups import Member, linked, too_many_failures
from forecast_assets.evaluation.scoring import Row, mean
from forecast_assets.evaluation.sequential import anytime_p, e_value, look_alpha
from forecast_assets.settings.evaluation import EvaluationSettings

FIXED, SEQUENTIAL = "fixed", "sequential"
# What a look needs to know of the one before it.
REMEMBERED = (
    *("rank_group", "case_kind", "a", "b", "version_a", "version_b"),
    *("n", "difference", "test", "anytime_p", "winner", "established_at"),
)
_TESTED = (
    *("n", "events", "dates", "distinct_dates", "difference", "low", "high", "p_value"),
    *("detectable", "standard_error", "clustered_by", "cohens_d"),
)


@dataclass(frozen=True)
class Pair:
    a: Entrant
    b: Entrant
    test: PairedTest
    brier_a: float | None
    brier_b: float | None
    price_age_days: float | None
    caveat: str | None

    @classmethod
    def of(cls, a: Entrant, b: Entrant, of_a: Answers, of_b: Answers, settings: EvaluationSettings) -> "Pair | None":
        """None if the answers share no case."""
        of_a, of_b = shared_answers(of_a, of_b)
        if not len(at := of_a.at):
            return None
        price_age = mean(of_a.cases.price_age_days[at]) if "market" in (a.about["kind"], b.about["kind"]) else None
        caveat = "; ".join([*_caveats(a, at, settings), *_caveats(b, at, settings)])
        test = paired_answers(of_a, of_b, settings)
        return cls(a, b, test, mean(of_a.brier), mean(of_b.brier), price_age, caveat or None)

    @property
    def provisional(self) -> bool:
        return self.a.awaiting and self.b.awaiting


@dataclass(frozen=True)
class Look:
    """One look at a pair: which test applies, and its p-values before any correction for other pairs."""

    pair: Pair
    sequential: bool
    p: float | None
    p_on_dates: float | None
    anytime_p: float | None
    # The row of the last look, if this one continues it.
    earlier: Row | None

    @classmethod
    def at(cls, pair: Pair, earlier: Row | None, settings: EvaluationSettings) -> "Look":
        test, earlier = pair.test, earlier if earlier and _continues(pair, earlier) else None
        # Early settlers are mostly YES, so a sample that admits them is biased at every look.
        repeatable = not test.few_dates and not pair.a.scored.cases.include_early
        anytime = None
        if repeatable and test.p_value is not None and test.events >= settings.min_events:
            anytime = anytime_p(test.p_value, test.events)
            if earlier and earlier["anytime_p"] is not None and earlier["difference"] * test.difference > 0:
                anytime = min(anytime, earlier["anytime_p"])
        looked_before = bool(
            earlier and earlier["anytime_p"] is not None and (earlier["test"] == SEQUENTIAL or earlier["n"] < test.n)
        )
        wanted = pair.provisional or looked_before if settings.test == "auto" else settings.test == SEQUENTIAL
        if not (repeatable and wanted):
            return cls(pair, False, test.p_value, test.p_on_dates, anytime, earlier)
        on_dates = None if test.p_on_dates is None else anytime_p(test.p_on_dates, test.events)
        return cls(pair, True, anytime, on_dates, anytime, earlier)

    def row(self, p: float | None, p_on_dates: float | None, settings: EvaluationSettings, now: datetime | None) -> Row:
        """A row of `comparisons`, decided by the given corrections of this look's p-values."""
        pair, test = self.pair, self.pair.test
        sides = pair.a.name, pair.b.name
        better = winner(*sides, test, p, settings)
        words = verdict(*sides, test, p, settings, p_on_dates=p_on_dates, sequential=self.sequential)
        since = self.earlier["established_at"] if self.earlier and self.earlier["winner"] == better else now
        more_events, more_dates = test.more_needed(settings.target_effect, settings, self.sequential)
        margin = None if self.anytime_p is None else test.margin(look_alpha(test.events, settings.alpha))
        return {
            "a": sides[0],
            "b": sides[1],
            **{name: getattr(test, name) for name in _TESTED},
            "p_holm": p,
            # Only a fixed test's win can be undone by the cases that are still to come.
            "verdict": words + " (provisional)" * bool(better and pair.provisional and not self.sequential),
            "winner": better,
            "established": better is not None,
            "established_at": since if better else None,
            "did_better": better or ahead(*sides, test, p_on_dates, settings),
            "test": SEQUENTIAL if self.sequential else FIXED,
            "e_value": None if test.p_value is None else e_value(test.p_value, test.events),
            "anytime_p": self.anytime_p,
            "anytime_low": margin and (test.difference or 0) - margin,
            "anytime_high": margin and (test.difference or 0) + margin,
            "provisional": pair.provisional,
            "more_events": more_events,
            "more_dates": more_dates,
            **{name: getattr(pair, name) for name in ("caveat", "brier_a", "brier_b", "price_age_days")},
            "version_a": pair.a.about["version"],
            "version_b": pair.b.about["version"],
        }


def pairs(entrants: Sequence[Entrant], settings: EvaluationSettings) -> Iterator[Pair]:
    """Each pair that shares a case, tested on priced and unpriced cases together."""
    return filter(None, (Pair.of(a, b, a.scored, b.scored, settings) for a, b in combinations(entrants, 2)))


def comparisons(
    members: Sequence[Member],
    chosen: np.ndarray,
    untested: np.ndarray,
    earlier: Mapping[tuple[str, str], Row],
    settings: EvaluationSettings,
    now: datetime,
) -> list[Row]:
    """The chosen pairs of one rank group, each corrected within its family. The masks are those of `choose_pairs`."""
    family = _families(members)
    left_out = Counter(family[np.triu(untested)].tolist())
    looks: dict[int, list[Look]] = defaultdict(list)
    for i, j in np.argwhere(np.triu(chosen)).tolist():
        a, b = members[i], members[j]
        if pair := Pair.of(a.entrant, b.entrant, a.answers, b.answers, settings):
            looks[int(family[i, j])].append(Look.at(pair, earlier.get((a.name, b.name)), settings))
    rows = [row for label, own in looks.items() for row in corrected(own, left_out[label], settings, now)]
    return sorted(rows, key=lambda row: (row["a"], row["b"]))


def corrected(family: Sequence[Look], untested: int, settings: EvaluationSettings, now: datetime | None) -> list[Row]:
    """The rows of one family of tests, after Holm's correction. A family of one is a pair's own test."""
    adjusted = holm([look.p for look in family], untested)
    on_dates = holm([look.p_on_dates for look in family], untested)
    size = max(sum(p is not None for p in adjusted) + untested, 1)
    return [
        look.row(p, p_on_dates, settings, now) | {"family_size": size}
        for look, p, p_on_dates in zip(family, adjusted, on_dates, strict=True)
    ]


def _families(members: Sequence[Member]) -> np.ndarray:
    """A label per pair. Pairs with one label are corrected together.

    A pair with a baseline stands alone. The others belong to the later of their two roles, and to the set that is
    linked without any later role's help. So no import can change a verdict between forecasters that were run here.
    """
    size = len(members)
    role = np.array([ROLES.index(member.entrant.role) for member in members])
    family = -1 - np.arange(size * size).reshape(size, size)
    for level in np.unique(role[role != ROLES.index("baseline")]):
        places = np.flatnonzero(role <= level)
        label = np.zeros(size, int)
        label[places] = level * size + linked([members[place].answers for place in places.tolist()])
        family = np.where(np.maximum.outer(role, role) == level, label[:, np.newaxis], family)
    return family


def _continues(pair: Pair, earlier: Row) -> bool:
    """Whether the sample has only grown since. A new version, a correction or an undone import starts anew."""
    if (earlier["version_a"], earlier["version_b"]) != (pair.a.about["version"], pair.b.about["version"]):
        return False
    unchanged = math.isclose(earlier["difference"], pair.test.difference or 0, abs_tol=NEGLIGIBLE)
    return earlier["n"] < pair.test.n or (earlier["n"] == pair.test.n and unchanged)


def _caveats(entrant: Entrant, shared: np.ndarray, settings: EvaluationSettings) -> Iterator[str]:
    if failures := too_many_failures(entrant, settings):
        yield f"{entrant.name} {failures}"
    if entrant.about["released"] and (before := np.count_nonzero(entrant.before_release[shared])):
        yield f"{entrant.name} was released after {before:,} of these cases"
    if not entrant.about["verified"]:
        yield f"{entrant.name} is {'imported and ' * (entrant.role == 'imported')}unverified"
    if entrant.unproven_documents:
        yield f"{entrant.name} rests on documents with no proven capture time"
    if entrant.about["time_blind"]:
        yield f"{entrant.name} learned from a split that ignores time"
