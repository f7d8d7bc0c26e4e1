"""One evaluation: read the scores once, and publish every table that follows from them."""

from forecast_assets.evaluation.breakdowns import funnel, reliability, slices
from forecast_assets.evaluation.comparisons import comparisons
from forecast_assets.evaluation.difficulty import adjusted_scores
from forecast_assets.evaluation.leaderboard import leaderboard
from forecast_assets.evaluation.panel import read_panel
from forecast_assets.evaluation.scoring import Row
from forecast_assets.home import Home
from forecast_assets.store.tables import results


def evaluate(home: Home) -> dict[str, list[Row]]:
    """Bring the result tables up to date, and return their rows by name. One that is unchanged is not written."""
    panel, settings = read_panel(home), home.settings.evaluation
    adjusted = adjusted_scores(panel, settings)
    tables = {
        results.COMPARISONS: comparisons(panel.entrants, settings),
        results.ADJUSTED_SCORES: adjusted,
        results.SLICES: slices(panel, settings),
        results.RELIABILITY: reliability(panel),
        results.FUNNEL: funnel(panel),
        results.LEADERBOARD: leaderboard(panel, adjusted, settings),
    }
    for table, rows in tables.items():
        home.store.publish(table, rows)
    return {table.name: rows for table, rows in tables.items()}
