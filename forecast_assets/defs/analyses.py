"""The papers' analyses, each an asset."""

from collections.abc import Iterator

import dagster as dg

from forecast_assets.defs.records import HomeResource, declared_as_results, recorded_each
from forecast_assets.papers.tables.analyses import ANALYSES, BY_PAPER

_TABLES = (*(table for tables in BY_PAPER.values() for table in tables), ANALYSES)


# One step for all, since they share one reading of the scores.
@dg.multi_asset(**declared_as_results(_TABLES, skippable=True))
def paper_analyses(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Skips each analysis that is up to date or has no forecaster to study. `analyses` says which, and why."""
    from forecast_assets.papers.analyses.analyse import analyse

    yield from recorded_each(context, home, {name: {"dagster/row_count": n} for name, n in analyse(home).items()})
