"""One evaluation: read the scores once, compute every table that follows from them, and publish those."""

from collections.abc import Sequence
from datetime import datetime

from forecast_assets.evaluation.breakdowns import funnel, reliability, slices
from forecast_assets.evaluation.comparisons import REMEMBERED, comparisons
from forecast_assets.evaluation.difficulty import Difficulty, adjusted_scores
from forecast_assets.evaluation.leaderboard import leaderboard, main_comparisons
from forecast_assets.evaluation.pair_choice import choose_pairs
from forecast_assets.evaluation.panel import Panel, read_panel
from forecast_assets.evaluation.rank_groups import rank_groups
from forecast_assets.evaluation.scoring import Row, summary
from forecast_assets.evaluation.standings import standings
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.tables import results


def evaluate(home: Home) -> dict[str, list[Row]]:
    """Bring the result tables up to date, and return their rows by name. One that is unchanged is not written."""
    earlier = home.store.rows(f"SELECT {', '.join(REMEMBERED)} FROM comparisons_by_kind")
    tables = result_tables(read_panel(home), home.settings.evaluation, home.store.now(), earlier)
    # The leaderboard comes last, so that whoever sees a new one finds the tables behind it.
    for table in reversed(results.RESULTS):
        home.store.publish(table, tables[table.name])
    return tables


def result_tables(
    panel: Panel, settings: EvaluationSettings, now: datetime, earlier: Sequence[Row] = ()
) -> dict[str, list[Row]]:
    """Every result table of a panel, by name. It reads and writes nothing.

    `earlier` is `comparisons_by_kind` as of the last look at the same panel, and `now` dates any new winner.
    """
    difficulties = [Difficulty.of(group) for group in rank_groups(panel, settings)]
    ranked: list[Row] = []
    pairs: list[Row] = []
    for number, difficulty in enumerate(difficulties, 1):
        own_pairs, own_standings = _rank(difficulty, number, settings, now, earlier)
        label = {"rank_group": number, "case_kind": difficulty.group.kind}
        pairs += [label | row for row in own_pairs]
        ranked += [label | row for row in own_standings]
    adjusted = adjusted_scores(difficulties, settings)
    wholes = {entrant.name: summary(entrant.scored, settings) for entrant in panel.entrants}
    return {
        results.LEADERBOARD.name: leaderboard(panel, wholes, ranked, pairs, adjusted, settings),
        results.STANDINGS.name: ranked,
        results.COMPARISONS.name: main_comparisons(ranked, pairs, settings),
        results.COMPARISONS_BY_KIND.name: pairs,
        results.ADJUSTED_SCORES.name: adjusted,
        results.SLICES.name: slices(panel, wholes, settings),
        results.RELIABILITY.name: reliability(panel),
        results.FUNNEL.name: funnel(panel),
    }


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
