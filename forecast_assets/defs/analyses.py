"""The papers' analyses, each an asset."""

from collections.abc import Iterator

import dagster as dg

from forecast_assets.defs.evaluation import result_spec
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.skipping import skip_if_unchanged
from forecast_assets.defs.steps import recorded_each, step
from forecast_assets.report.papers.layouts import PAPERS
from forecast_assets.store.tables.papers import ANALYSES, BY_PAPER

_TABLES = (*(table for tables in BY_PAPER.values() for table in tables), ANALYSES)
_PURPOSES = {
    "analyses": "Which of the papers' analyses have results, and which experiment would supply each of the others.",
    "staleness_points": "The daily scores behind staleness_trend, for plotting.",
    **{one.view: f"{paper.title}: {one.title}\n\n{one.reading}" for paper in PAPERS for one in paper.analyses},
}


# One step for all, since they share one reading of the scores.
@dg.multi_asset(specs=[result_spec(table, "papers", _PURPOSES) for table in _TABLES], can_subset=True)
@step
@skip_if_unchanged(writes=_TABLES)
def paper_analyses(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Computes the analyses that are out of date. One with no forecaster to study succeeds, and says what it needs."""
    from forecast_assets.papers.analyses.analyse import analyse

    analyse(home)
    listed = home.store.rows("SELECT analysis, rows, reason FROM analyses")
    metadata = {
        row["analysis"]: ({"nothing to analyse": row["reason"]} if row["reason"] else {})
        | {"dagster/row_count": row["rows"]}
        for row in listed
    }
    yield from recorded_each(context, home, metadata | {ANALYSES.name: {"dagster/row_count": len(listed)}})
