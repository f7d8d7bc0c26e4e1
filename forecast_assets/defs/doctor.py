"""The job behind `forecast doctor`, which tries the models and services from where the runs are made."""

import dagster as dg
from pydantic import Field

from forecast_assets.defs.resources import HomeResource
from forecast_assets.defs.steps import step
from forecast_assets.errors import ForecastError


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
