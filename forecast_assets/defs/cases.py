"""Cases, and the job that brings them up to date before a backtest."""

import dagster as dg
from pydantic import Field

from forecast_assets.backtesting.cases import refresh_cases
from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.llm.budget import Cap
from forecast_assets.store.tables.cases import CASES


class Spending(dg.Config):
    """What a command allows the steps that come before its own work, besides their own caps."""

    keyless: bool = Field(False, description="Ask no model, and leave that work for a later run.")
    scope: str | None = Field(None, description="A command's cap, which this step also stays under.")
    budget_usd: float = Field(0, ge=0, description="That cap's size.")

    def command_caps(self) -> list[Cap]:
        return [Cap(self.scope, self.budget_usd)] if self.scope else []


@dg.asset(
    group_name="cases",
    deps=["forecastbench", "user_files", "events", "markets", "prices", "snapshots"],
    check_specs=checks_for("cases", CASES),
    kinds={"duckdb"},
)
def cases(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """Each market at each instant that it is asked, with the wording, price and snapshots known by then."""
    refresh_cases(home)
    return recorded(context, home, **{"dagster/row_count": home.store.value("SELECT count(*) FROM cases")})


prepare_cases = dg.define_asset_job("prepare_cases", dg.AssetSelection.groups("cases"))
