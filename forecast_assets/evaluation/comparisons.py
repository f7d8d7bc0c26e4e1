"""A rank group's comparisons: which pairs are tested, and the corrections for repeated looks and for many pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.special import ndtr, stdtr

from forecast_assets.evaluation.paired import NEGLIGIBLE, ahead, e_value, holm, look_alpha, verdict, winner
from forecast_assets.evaluation.pairs import Pair
from forecast_assets.evaluation.panel import ROLES
from forecast_assets.evaluation.rank_groups import LinkedGroup, Member, linked, losses_by_week
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MIN_DATES

FIXED, SEQUENTIAL = "fixed", "sequential"
# 500 forecasters make 125,000 pairs, and few of those decide anything. So in a larger group than this, only the
# leaders meet each other, and each of the rest meets the few that are likeliest to beat it.
ALL_PAIRS_UP_TO = 60
LEADERS = 25
CHALLENGERS = 3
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
        looks = earlier["looks"] if earlier else 0
        looks += anytime is not None and not (looks and earlier and earlier["n"] >= test.n)
        earlier = earlier if earlier and _continues(pair, earlier) else None
        if anytime is not None and earlier and earlier["anytime_p"] is not None:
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
        # Only a fixed test's win can be undone by the cases that are still to come.
        if better and pair.provisional and not self.sequential:
            words += " (provisional)"
        doubts = () if better else test.open_doubts(settings.alpha, self.sequential)
        return {
            "a": sides[0],
            "b": sides[1],
            **{name: getattr(test, name) for name in _TESTED},
            "p_holm": p,
            "verdict": words,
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
            **{name: getattr(pair, name) for name in ("caveat", "loss_a", "loss_b", "price_age_days", "later_wording")},
            "version_a": pair.a.about["version"],
            "version_b": pair.b.about["version"],
        }


def comparisons(
    group: LinkedGroup,
    number: int,
    edges: np.ndarray,
    earlier: Sequence[Row],
    settings: EvaluationSettings,
    now: datetime,
) -> tuple[list[Row], np.ndarray]:
    """The rows of the rank group with that number, and a mask over the pairs that it leaves untested.

    `earlier` holds the comparisons of every group as of the last look.
    """
    members = group.members
    place = {member.name: position for position, member in enumerate(members)}
    baselines = {member.name for member in members if member.is_baseline}
    last_look = {
        (row["a"], row["b"]): row
        for row in earlier
        if row["case_kind"] == group.kind and row["a"] in place and row["b"] in place
        # Two baselines meet in every group, each time on other cases.
        if row["rank_group"] == number or not {row["a"], row["b"]} <= baselines
    }
    won = [(place[a], place[b]) for (a, b), row in last_look.items() if row["winner"]]
    chosen, untested = _choose_pairs(members, edges, won, settings)
    if untested.any():
        last_look = _screened_before(members, chosen, last_look) | last_look

    family = _families(members)
    left_out = Counter(family[np.triu(untested)].tolist())
    looks: dict[int, list[Look]] = defaultdict(list)
    for i, j in np.argwhere(np.triu(chosen)).tolist():
        a, b = members[i], members[j]
        if pair := Pair.of(a.entrant, b.entrant, a.answers, b.answers, settings):
            looks[int(family[i, j])].append(Look.at(pair, last_look.get((a.name, b.name)), settings))
    rows = [row for label, own in looks.items() for row in corrected(own, left_out[label], settings, now)]
    return sorted(rows, key=lambda row: (row["a"], row["b"])), untested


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
    """Whether the sample has only grown since. A correction, an undone import or a new doubt voids the evidence."""
    if (earlier["clear_n"] or 0) > pair.clear_n:
        return False
    unchanged = math.isclose(earlier["difference"], pair.test.difference or 0, abs_tol=NEGLIGIBLE)
    return earlier["n"] < pair.test.n or (earlier["n"] == pair.test.n and unchanged)


def _choose_pairs(
    members: Sequence[Member], edges: np.ndarray, won: Iterable[tuple[int, int]], settings: EvaluationSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Two symmetric masks over pairs: those to test, and those left untested although they might be testable.

    The second kind still count in every correction, so choosing pairs by their scores makes no verdict easier to win.
    `won` are the pairs that had a winner at the last look.
    """
    role = np.array([ROLES.index(member.entrant.role) for member in members])
    baseline, others = role == ROLES.index("baseline"), ~np.eye(len(members), dtype=bool)
    if np.count_nonzero(~baseline) <= ALL_PAIRS_UP_TO:
        return others, np.zeros_like(others)
    ranked = np.array([not member.unranked for member in members])
    # The user's own forecasters meet each other whatever else was imported.
    core = np.count_nonzero(role[:, np.newaxis] >= role, axis=1) <= ALL_PAIRS_UP_TO
    core[np.lexsort((-edges, ~ranked))[:LEADERS]] = True
    chosen = np.outer(core, core) | baseline

    shared, p_worse = _screen(members)
    possible = (shared >= settings.min_events) & others
    p_worse[~(possible & ranked & ranked[:, np.newaxis])] = 1
    # The rivals that are likeliest to rule each one out of the best.
    loser, rival = np.arange(len(members))[:, np.newaxis], np.argsort(p_worse, axis=1, kind="stable")[:, :CHALLENGERS]
    chosen[loser, rival] |= p_worse[loser, rival] < settings.alpha
    # Wins against the order of the edges, which change ranks.
    chosen |= (edges[:, np.newaxis] > edges) & (p_worse * possible.sum() / 2 < settings.alpha)
    for pair in won:
        chosen[pair] = True
    chosen = (chosen | chosen.T) & (shared > 0) & others
    return chosen, possible & ~chosen


def _screen(members: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    """For every pair: the shared cases, and a rough p-value that the row's forecaster is worse than the column's.

    It allows for weeks but not for events or long shots, which matrix products cannot do. It decides no verdict.
    """
    totals = np.zeros((6, len(members), len(members)))
    for rows, _, losses in losses_by_week([member.answers for member in members]):
        answered = ~np.isnan(losses)
        loss, present = np.where(answered, losses, 0), answered.astype(float)
        count, own = present @ present.T, loss @ present.T
        gap, squares = own - own.T, (loss * loss) @ present.T - loss @ loss.T
        both = np.s_[:, :] if len(rows) == len(members) else np.ix_(rows, rows)
        for total, terms in zip(totals, (count, gap, squares, count * count, count * gap, gap * gap), strict=True):
            total[both] += terms
    totals[2] += totals[2].T
    worse = totals[1] > NEGLIGIBLE
    n, gap, squares, n_n, n_gap, gap_gap = totals[:, worse]
    mean, dates = gap / n, n * n / n_n
    p = 2 * ndtr(-gap / np.sqrt(np.maximum(squares - gap * mean, NEGLIGIBLE)))
    by_week = np.maximum(gap_gap - 2 * mean * n_gap + mean * mean * n_n, NEGLIGIBLE)
    freedom = np.maximum(dates - 1, 1)
    p_by_week = 2 * stdtr(freedom, -gap / np.sqrt(by_week * dates / freedom))
    p_worse = np.ones(worse.shape)
    # A lead on one or two dates rules out only a forecaster that has no more dates than that.
    many = np.array([member.answers.dates >= MIN_DATES for member in members])[np.nonzero(worse)[0]]
    p_worse[worse] = np.where(dates >= MIN_DATES, np.maximum(p, p_by_week), np.where(many, 1, p))
    return totals[0], p_worse


def _screened_before(
    members: Sequence[Member], chosen: np.ndarray, last_look: dict[tuple[str, str], Row]
) -> dict[tuple[str, str], Row]:
    """Stand-ins for the rows that a large group leaves out. A pair that the screen passed over was looked at too."""
    looks: Counter[tuple[str, str]] = Counter()
    for row in last_look.values():
        for side in "ab":
            who = row[side], row[f"version_{side}"]
            looks[who] = max(looks[who], row["looks"])
    who_is = [(member.name, member.entrant.about["version"]) for member in members]
    blank = dict.fromkeys(REMEMBERED) | {"n": 0, "difference": 0.0}
    return {
        (a[0], b[0]): blank | {"version_a": a[1], "version_b": b[1], "looks": both}
        for a, b in ((who_is[i], who_is[j]) for i, j in np.argwhere(np.triu(chosen)).tolist())
        if (both := min(looks[a], looks[b])) > 1
    }
