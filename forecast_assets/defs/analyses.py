"""The papers' analyses, each an asset."""

from collections.abc import Iterator

import dagster as dg

from forecast_assets.defs.records import HomeResource, checks_for, recorded_each
from forecast_assets.store.tables.analyses import ANALYSES, BY_PAPER

_TABLES = (*(table for tables in BY_PAPER.values() for table in tables), ANALYSES)


# One step for all, since they share one reading of the scores.
@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table.name,
            deps=["forecasts", "due_forecasts"],
            group_name="evaluation",
            description=table.doc,
            kinds={"duckdb"},
            skippable=True,
        )
        for table in _TABLES
    ],
    check_specs=[check for table in _TABLES for check in checks_for(table.name, table)],
    can_subset=True,
)
def paper_analyses(context: dg.AssetExecutionContext, home: HomeResource) -> Iterator[dg.MaterializeResult]:
    """Skips each analysis that is up to date or has no forecaster to study. `analyses` says which, and why."""
    from forecast_assets.evaluation.papers.analyse import analyse

    yield from recorded_each(context, home, {name: {"dagster/row_count": n} for name, n in analyse(home).items()})
