"""The leaderboard, comparisons and breakdowns, and the job that refreshes everything in their group."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from forecast_assets.backtesting.forecasters import refresh_start_dates
from forecast_assets.defs.records import HomeResource, declared_as_results, recorded_each
from forecast_assets.store.tables.results import RESULTS
from forecast_assets.utils.safe_text import markdown_table

_PREVIEW = (
    *("rank", "forecaster", "n", "events", "failed", "brier", "skill", "skill_low", "skill_high", "price_age_days"),
    *("brier_index", "index_group", "cost_usd", "unranked"),
)


# One step for all the tables, since they share one reading of the scores.
@dg.multi_asset(**declared_as_results(RESULTS))
def statistics(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Scores every current forecaster. All the tables are refreshed together, so that they always agree."""
    from forecast_assets.evaluation.evaluate import evaluate

    refresh_start_dates(home)
    tables = evaluate(home)
    metadata: dict[str, dict[str, Any]] = {name: {"dagster/row_count": len(rows)} for name, rows in tables.items()}
    preview = markdown_table(_PREVIEW, ([row.get(name) for name in _PREVIEW] for row in tables["leaderboard"]))
    metadata["leaderboard"]["preview"] = dg.MetadataValue.md(f"Cases weigh equally.\n\n{preview}")
    yield from recorded_each(context, home, metadata)


evaluate_job = dg.define_asset_job("evaluate", dg.AssetSelection.groups("evaluation"))
