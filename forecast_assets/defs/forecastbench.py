"""The ForecastBench import."""

from dataclasses import asdict
from pathlib import Path

import dagster as dg
from pydantic import Field

from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import optional_import
from forecast_assets.imports.forecastbench import ATTRIBUTION
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS


class ForecastBenchConfig(dg.Config):
    folder: str | None = Field(None, description="A clone of forecastbench-datasets. Unset, the rounds are downloaded.")


@dg.asset(
    group_name="imports",
    metadata=columns_of(MARKETS, EVENTS, PRICES, CASE_TIMES, RESOLUTIONS, FORECASTS),
    kinds={"parquet"},
)
@optional_import
def forecastbench(
    context: dg.AssetExecutionContext, config: ForecastBenchConfig, home: HomeResource
) -> dg.MaterializeResult:
    """Optional: imports ForecastBench's questions, prices and resolutions, and the superforecasters' median."""
    imported = import_forecastbench(home, Path(config.folder) if config.folder else None)
    return recorded(context, home, **asdict(imported), attribution=ATTRIBUTION)


forecastbench_job = dg.define_asset_job(
    "import_forecastbench",
    dg.AssetSelection.assets(forecastbench, "cases"),
    description="Imports ForecastBench's public rounds, so that there are settled cases to backtest at once.",
)
