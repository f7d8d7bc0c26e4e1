"""Cases, and the job that brings them up to date before a backtest."""

import dagster as dg
from pydantic import Field

from forecast_assets.cases.building import refresh_cases
from forecast_assets.defs.automation import follows
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import step
from forecast_assets.llm.budget import Cap
from forecast_assets.store.tables.cases import CASES

# All that has to be up to date before a forecaster is asked.
PREPARATION = dg.AssetSelection.groups("cases")
AFTER_CASES = follows(dg.AssetSelection.assets("cases"))


class Spending(dg.Config):
    """What a command allows the steps that come before its own work, besides their own caps."""

    keyless: bool = Field(False, description="Ask no model, and leave that work for a later run.")
    scope: str | None = Field(None, description="A command's cap, which this step also stays under.")
    budget_usd: float = Field(0, ge=0, description="That cap's size.")

    def command_caps(self) -> list[Cap]:
        return [Cap(self.scope, self.budget_usd)] if self.scope else []


@dg.asset(
    group_name="cases",
    deps=[
        "forecastbench",
        "prophet_arena",
        "user_files",
        "documents",
        "wikipedia",
        "events",
        "markets",
        "prices",
        "snapshots",
    ],
    # What is captured becomes a case only as the clock passes midnight, which the sensor new_settlements looks for.
    automation_condition=follows(dg.AssetSelection.groups("imports")),
    metadata=columns_of(CASES) | {"dagster/table_name": CASES.name},
    kinds={"duckdb"},
)
@step
def cases(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """What forecasters are asked: each market at an instant, with the wording, price and snapshots known by then."""
    refresh_cases(home)
    return recorded(context, home, **{"dagster/row_count": home.store.value("SELECT count(*) FROM built_cases")})


prepare_cases = dg.define_asset_job(
    "prepare_cases", PREPARATION, description="Brings the cases and their leak audit up to date, as a backtest needs."
)
