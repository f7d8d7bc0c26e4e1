"""Upkeep: the merged copies that keep queries quick, and trying the models and services from where runs are made."""

from dataclasses import asdict

import dagster as dg
from pydantic import Field

from forecast_assets.defs.automation import follows
from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import capture_step, step
from forecast_assets.errors import ForecastError


@dg.asset(
    group_name="upkeep", deps=["capture_complete", "leaderboard"], automation_condition=follows(), kinds={"duckdb"}
)
@capture_step
def merged_copies(home: HomeResource) -> dg.MaterializeResult:
    """Merges small record files into a cache that queries read in their place. Deleting it changes no result.

    It checks that cache and the search index, and rebuilds what is damaged.
    """
    from forecast_assets.context.corpus.index import check_index

    done = home.compact()
    check_index(home)
    return dg.MaterializeResult(metadata=asdict(done))


compact_job = dg.define_asset_job(
    "compact", [merged_copies], description="Checks and refreshes both caches, and removes stale temporary files."
)


class DoctorChoices(dg.Config):
    names: list[str] = Field([], description="Only these models and services.")
    budget_usd: float = Field(1, ge=0, description="The most that it may spend.")


@dg.op
@step
def try_models_and_services(context: dg.OpExecutionContext, config: DoctorChoices, home: HomeResource) -> None:
    """Logs a line for each, and fails if any does not work."""
    from forecast_assets.doctor.checkup import Checkup

    checkup, problems = Checkup(home, config.names, config.budget_usd), []
    context.log.info(checkup.plan())
    for result in checkup.run():
        if result.works:
            context.log.info(f"{result.name} works. {result.message}")
        else:
            problems.append(f"{result.name}: {result.message}")
    if problems:
        raise ForecastError("\n".join(problems))


@dg.job(description="Sends a small real request to each configured model and service, and says what to change.")
def doctor() -> None:
    try_models_and_services()
