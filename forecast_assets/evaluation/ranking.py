"""Each rank group's comparisons and standings, for any type of question."""

from collections.abc import Sequence
from datetime import datetime

from forecast_assets.evaluation.comparisons import comparisons
from forecast_assets.evaluation.difficulty import Difficulty
from forecast_assets.evaluation.pair_choice import choose_pairs
from forecast_assets.evaluation.scoring import Row
from forecast_assets.evaluation.standings import standings
from forecast_assets.settings.evaluation import EvaluationSettings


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
    pairs = comparisons(members, chosen, untested, last_look, settings, now)
    return pairs, standings(members, edges, pairs, untested, settings)
