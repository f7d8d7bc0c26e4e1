"""Pairs of forecasters, each tested on the cases that both answered, and the verdict that follows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations

import numpy as np

from forecast_assets.evaluation.doubts import causes_in_words
from forecast_assets.evaluation.paired import NEGLIGIBLE, PairedTest, ahead, holm, verdict, winner
from forecast_assets.evaluation.pairs import doubted_test, shared_answers
from forecast_assets.evaluation.panel import ROLES, Answers, Entrant
from forecast_assets.evaluation.rank_groups import Member, linked, too_many_failures
from forecast_assets.evaluation.scoring import mean
from forecast_assets.evaluation.sequential import e_value, look_alpha
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row

FIXED, SEQUENTIAL = "fixed", "sequential"
# What a look needs to know of the one before it.
REMEMBERED = (
    *("rank_group", "case_kind", "a", "b", "version_a", "version_b"),
    *("n", "clear_n", "difference", "looks", "anytime_p", "winner", "established_at"),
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
        test = doubted_test(a, b, of_a, of_b, settings)
        caveats = [*_caveats(a, at, settings), *_caveats(b, at, settings)]
        if test.doubt:
            leader, cases = a if (test.difference or 0) < 0 else b, test.n - test.doubt.n
            caveats.append(
                f"on {cases:,} of these cases the lead of {leader.name} {causes_in_words(test.doubt.causes)}"
            )
        caveat = "; ".join(caveats)
        return cls(a, b, test, mean(of_a.brier), mean(of_b.brier), price_age, caveat or None)

    @property
    def provisional(self) -> bool:
        return self.a.awaiting and self.b.awaiting

    @property
    def clear_n(self) -> int:
        return (self.test.doubt or self.test).n


@dataclass(frozen=True)
class Look:
    """One look at a pair: which test applies, and its p-values before any correction for other pairs."""

    pair: Pair
    sequential: bool
    p: float | None
    p_on_dates: float | None
    anytime_p: float | None
    # On how many ever larger samples the pair could have had a winner.
    looks: int
    # The row of the last look, if this one continues it.
    earlier: Row | None

    @classmethod
    def at(cls, pair: Pair, earlier: Row | None, settings: EvaluationSettings) -> "Look":
        test, versions = pair.test, (pair.a.about["version"], pair.b.about["version"])
        earlier = earlier if earlier and (earlier["version_a"], earlier["version_b"]) == versions else None
        # Early settlers are mostly YES, so a sample that admits them is biased at every look.
        repeatable = not test.few_dates and not pair.a.scored.cases.include_early
        anytime = test.deciding_p(sequential=True) if repeatable and test.events >= settings.min_events else None
        looks = _looks_until(earlier)
        looks += anytime is not None and not (looks and earlier and earlier["n"] >= test.n)
        earlier = earlier if earlier and _continues(pair, earlier) else None
        # A row with no count of looks is from a release whose test did not allow for lasting luck or for doubts.
        if anytime is not None and earlier and earlier["looks"] and earlier["anytime_p"] is not None:
            anytime = min(anytime, earlier["anytime_p"]) if earlier["difference"] * test.difference > 0 else anytime
        sequential = repeatable and (looks > 1 if settings.test == "auto" else settings.test == SEQUENTIAL)
        p = anytime if sequential else test.deciding_p()
        return cls(pair, sequential, p, test.deciding_p(sequential, on_dates=True), anytime, looks, earlier)

    def row(self, p: float | None, p_on_dates: float | None, settings: EvaluationSettings, now: datetime | None) -> Row:
        """A row of `comparisons`, decided by the given corrections of this look's p-values."""
        pair, test = self.pair, self.pair.test
        sides = pair.a.name, pair.b.name
        better = winner(*sides, test, p, settings)
        words = verdict(*sides, test, p, settings, p_on_dates=p_on_dates, sequential=self.sequential)
        since = self.earlier["established_at"] if self.earlier and self.earlier["winner"] == better else now
        more_events, more_dates = test.more_needed(settings.target_effect, settings, self.sequential)
        ends = (None, None) if self.anytime_p is None else test.interval(look_alpha(test.events, settings.alpha))
        doubts = () if better else test.open_doubts(settings.alpha, self.sequential)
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
            "did_better": None if doubts else better or ahead(*sides, test, p_on_dates, settings),
            "doubt": " ".join(doubts) or None,
            "clear_n": pair.clear_n,
            "clear_p": test.doubt and test.doubt.p_value,
            "looks": self.looks,
            "test": SEQUENTIAL if self.sequential else FIXED,
            "e_value": None if test.p_value is None else e_value(test.p_value, test.events),
            "anytime_p": self.anytime_p,
            "anytime_low": ends[0],
            "anytime_high": ends[1],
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


def _looks_until(earlier: Row | None) -> int:
    if not earlier:
        return 0
    return int(earlier["anytime_p"] is not None) if earlier["looks"] is None else earlier["looks"]


def _continues(pair: Pair, earlier: Row) -> bool:
    """Whether the sample has only grown since. A correction, an undone import or a new doubt voids the evidence."""
    if (earlier["clear_n"] or 0) > pair.clear_n:
        return False
    unchanged = math.isclose(earlier["difference"], pair.test.difference or 0, abs_tol=NEGLIGIBLE)
    return earlier["n"] < pair.test.n or (earlier["n"] == pair.test.n and unchanged)


def _caveats(entrant: Entrant, shared: np.ndarray, settings: EvaluationSettings) -> Iterator[str]:
    if failures := too_many_failures(entrant, settings):
        yield f"{entrant.name} {failures}"
    if entrant.unfinished:
        yield f"{entrant.name} is unfinished"
    if entrant.about["released"] and (before := np.count_nonzero(entrant.before_release[shared])):
        yield f"{entrant.name} was released after {before:,} of these cases"
    if not entrant.about["verified"]:
        yield f"{entrant.name} is {'imported and ' * (entrant.role == 'imported')}unverified"
    if entrant.unproven_documents:
        yield f"{entrant.name} rests on documents with no proven capture time"
    if entrant.about["time_blind"]:
        yield f"{entrant.name} learned from a split that ignores time"
