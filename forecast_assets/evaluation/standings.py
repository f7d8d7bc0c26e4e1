"""One rank group's order, and who in it could be best."""

from collections.abc import Collection, Sequence

import numpy as np

from forecast_assets.evaluation.comparisons import SEQUENTIAL
from forecast_assets.evaluation.paired import NEGLIGIBLE
from forecast_assets.evaluation.rank_groups import Member
from forecast_assets.evaluation.variance import mean
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.results import MARKET, MIN_DATES


def standings(
    members: Sequence[Member],
    edges: np.ndarray,
    pairs: Sequence[Row],
    untested: np.ndarray,
    settings: EvaluationSettings,
) -> list[Row]:
    """A row per member, ranked ones first. `pairs` are the group's comparisons, and `untested` the pairs left out."""
    is_ranked = np.array([not member.unranked for member in members])
    edge = {member.name: float(edges[place]) for place, member in enumerate(members) if is_ranked[place]}
    pairs = [pair for pair in pairs if pair["a"] in edge and pair["b"] in edge]
    few_dates = {member.name for member in members if member.answers.dates < MIN_DATES}
    more_rivals = dict(zip((member.name for member in members), untested[:, is_ranked].sum(axis=1), strict=True))
    baselines = {member.name for member in members if member.is_baseline}
    beaten_by = ruled_out(pairs, few_dates, more_rivals, settings, baselines)
    # The surest first, since of the wins that form a cycle the last is ignored.
    shown = sorted((pair for pair in pairs if pair["did_better"]), key=lambda p: (not p["established"], p["p_value"]))
    wins = [*map(_winner_first, shown), *((rival, name) for name, rival in beaten_by.items() if rival)]
    rank = ranks(edge, wins)
    rows = [
        {
            "rank": rank.get(member.name),
            "forecaster": member.name,
            "role": member.entrant.role,
            "could_be_best": beaten_by[member.name] is None if member.name in beaten_by else None,
            "beaten_by": beaten_by.get(member.name),
            "unranked": member.unranked,
            "n": len(member.answers),
            "events": member.answers.events,
            "dates": member.answers.dates,
            "distinct_dates": member.answers.cases.days(member.answers.at),
            "loss": mean(member.answers.loss),
            "edge": own_edge,
        }
        for member, own_edge in zip(members, edges.tolist(), strict=True)
    ]
    return sorted(rows, key=lambda row: (row["rank"] or len(rows) + 1, -round(row["edge"], 12)))


def ruled_out(
    pairs: Sequence[Row],
    few_dates: set[str],
    more_rivals: dict[str, int],
    settings: EvaluationSettings,
    baselines: Collection[str] = (),
) -> dict[str, str | None]:
    """Per forecaster with a testable pair: the rival that most clearly beats it, or None if it could be best.

    A pair on one or two dates counts only for those in `few_dates`, who have no more. `more_rivals` counts the
    untested pairs of each. A lead that is in doubt rules out nobody.
    """
    meetings: dict[str, list[tuple[bool, float, str]]] = {}
    for pair in pairs:
        p = pair["anytime_p"] if pair["test"] == SEQUENTIAL else pair["p_value"]
        if p is not None and pair["events"] >= settings.min_events:
            ahead, behind = _winner_first(pair)
            p = 1.0 if pair.get("doubt") else max(p, (pair["test"] != SEQUENTIAL and pair.get("clear_p")) or 0)
            # Whoever is called worse is out. But a baseline has an uncorrected test with everyone, and one of many
            # would win by luck.
            lost = pair.get("did_better" if pair["dates"] < MIN_DATES else "winner") == ahead
            lost &= behind not in baselines or ahead == MARKET
            for name, meeting in ((behind, (not lost, p / 2, ahead)), (ahead, (True, 1.0, behind))):
                if pair["dates"] >= MIN_DATES or name in few_dates:
                    meetings.setdefault(name, []).append(meeting)
    found = {}
    for name, own in meetings.items():
        undecided, p, rival = min(own)
        rivals = len(own) + more_rivals.get(name, 0)
        # The market's own test uses half of alpha, so the other rivals share the other half.
        shares = max(rivals, 2 * (rivals - 1)) if any(meeting[2] == MARKET for meeting in own) else rivals
        found[name] = rival if not undecided or p < settings.alpha / shares else None
    return found


def ranks(edge: dict[str, float], wins: Sequence[tuple[str, str]]) -> dict[str, int]:
    """By edge, highest first, except that nobody comes before one who beat it. Equal edges share a place.

    `wins` are (winner, loser). One that contradicts those before it is ignored.
    """
    names = sorted(edge, key=lambda name: -edge[name])
    place = {name: number for number, name in enumerate(names)}
    # above[i, j]: i must come before j.
    above = np.eye(len(names), dtype=bool)
    for one, other in wins:
        i, j = place[one], place[other]
        if not (above[i, j] or above[j, i]):
            above[above[:, i]] |= above[j]
    waiting_for = above.sum(axis=0) - 1
    found: dict[str, int] = {}
    level: list[int] = []
    for done in range(len(names)):
        i = int(np.argmax(waiting_for == 0))
        if not level or abs(edge[names[i]] - edge[names[level[0]]]) > NEGLIGIBLE or above[level, i].any():
            level = []
        found[names[i]] = done + 1 - len(level)
        level.append(i)
        waiting_for -= above[i]
    return found


def _winner_first(pair: Row) -> tuple[str, str]:
    return (pair["a"], pair["b"]) if pair["difference"] < 0 else (pair["b"], pair["a"])
