"""The merged copies, which keep queries quick as the archive ages."""

from dataclasses import asdict

import dagster as dg

from forecast_assets.context.corpus.index import check_index
from forecast_assets.defs.automation import follows
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import capture_step


@dg.asset(
    group_name="upkeep", deps=["capture_complete", "leaderboard"], automation_condition=follows(), kinds={"duckdb"}
)
@capture_step
def merged_copies(home: HomeResource) -> dg.MaterializeResult:
    """Merges small record files into a cache that queries read in their place. Deleting it changes no result.

    It checks that cache and the search index, and rebuilds what is damaged.
    """
    done = home.compact()
    check_index(home)
    return dg.MaterializeResult(metadata=asdict(done))


compact_job = dg.define_asset_job(
    "compact", [merged_copies], description="Checks and refreshes both caches, and removes stale temporary files."
)
