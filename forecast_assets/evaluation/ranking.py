"""Each rank group's comparisons and standings, for any type of question."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from forecast_assets.evaluation.comparisons import REMEMBERED, comparisons
from forecast_assets.evaluation.difficulty import Difficulty
from forecast_assets.evaluation.pair_choice import choose_pairs
from forecast_assets.evaluation.rank_groups import Member
from forecast_assets.evaluation.standings import standings
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.schema import Row


def ranked_groups(
    difficulties: Sequence[Difficulty], settings: EvaluationSettings, now: datetime, earlier: Sequence[Row]
) -> tuple[list[Row], list[Row]]:
    """The rows of `standings` and of `comparisons_by_kind`. `earlier` is the latter as of the last look."""
    ranked: list[Row] = []
    pairs: list[Row] = []
    for number, difficulty in enumerate(difficulties, 1):
        own_pairs, own_standings = _rank(difficulty, number, settings, now, earlier)
        label = {"rank_group": number, "case_kind": difficulty.group.kind}
        pairs += [label | row for row in own_pairs]
        ranked += [label | row for row in own_standings]
    return ranked, pairs


def _rank(
    difficulty: Difficulty, number: int, settings: EvaluationSettings, now: datetime, earlier: Sequence[Row]
) -> tuple[list[Row], list[Row]]:
    """One group's comparisons and standings."""
    members, edges = difficulty.group.members, difficulty.edges()
    place = {member.name: position for position, member in enumerate(members)}
    baselines = {member.name for member in members if member.is_baseline}
    last_look = {
        (row["a"], row["b"]): row
        for row in earlier
        if row["case_kind"] == difficulty.group.kind and row["a"] in place and row["b"] in place
        # Two baselines meet in every group, each time on other cases.
        if row["rank_group"] == number or not {row["a"], row["b"]} <= baselines
    }
    won = [(place[a], place[b]) for (a, b), row in last_look.items() if row["winner"]]
    chosen, untested = choose_pairs(members, edges, won, settings)
    if untested.any():
        last_look = _screened_before(members, chosen, last_look) | last_look
    pairs = comparisons(members, chosen, untested, last_look, settings, now)
    return pairs, standings(members, edges, pairs, untested, settings)


def _screened_before(
    members: Sequence[Member], chosen: np.ndarray, last_look: dict[tuple[str, str], Row]
) -> dict[tuple[str, str], Row]:
    """Stand-ins for the rows that a large group leaves out. A pair that the screen passed over was looked at too."""
    looks: Counter[tuple[str, str]] = Counter()
    for row in last_look.values():
        for side in "ab":
            who = row[side], row[f"version_{side}"]
            looks[who] = max(looks[who], row["looks"] or 0)
    who_is = [(member.name, member.entrant.about["version"]) for member in members]
    blank = dict.fromkeys(REMEMBERED) | {"n": 0, "difference": 0.0}
    return {
        (a[0], b[0]): blank | {"version_a": a[1], "version_b": b[1], "looks": both}
        for a, b in ((who_is[i], who_is[j]) for i, j in np.argwhere(np.triu(chosen)).tolist())
        if (both := min(looks[a], looks[b])) > 1
    }
