"""One evaluation: read the scores once, compute every table that follows from them, and publish those."""

from collections.abc import Sequence
from datetime import datetime

from forecast_assets.evaluation.breakdowns import funnel, reliability, slices
from forecast_assets.evaluation.comparisons import REMEMBERED
from forecast_assets.evaluation.difficulty import Difficulty, adjusted_scores
from forecast_assets.evaluation.leaderboard import leaderboard, main_comparisons
from forecast_assets.evaluation.panel import Panel, read_panel
from forecast_assets.evaluation.rank_groups import rank_groups
from forecast_assets.evaluation.ranking import ranked_groups
from forecast_assets.evaluation.scoring import Row, summary
from forecast_assets.evaluation.typed.tables import typed_tables, types_in
from forecast_assets.home import Home
from forecast_assets.settings.evaluation import EvaluationSettings
from forecast_assets.store.tables import results
from forecast_assets.store.tables.typed_results import TYPED_RESULTS


def evaluate(home: Home) -> dict[str, list[Row]]:
    """Bring the result tables up to date, and return their rows by name. One that is unchanged is not written."""
    earlier = home.store.rows(f"SELECT {', '.join(REMEMBERED)} FROM comparisons_by_kind")
    tables = result_tables(read_panel(home), home.settings.evaluation, home.store.now(), earlier)
    panels = (read_panel(home, kind=kind) for kind in types_in(home))
    looks = f"SELECT {', '.join(REMEMBERED)} FROM typed_comparisons WHERE question_type = ?"
    tables |= typed_tables(panels, home.settings.evaluation, home.store.now(), lambda of: home.store.rows(looks, [of]))
    for table in reversed(TYPED_RESULTS):
        if tables[table.name] or home.store.files.of(table):
            home.store.publish(table, tables[table.name])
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
    ranked, pairs = ranked_groups(difficulties, settings, now, earlier)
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
