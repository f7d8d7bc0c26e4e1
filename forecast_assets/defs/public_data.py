"""The imports of public data sets: ForecastBench and Prophet Arena."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.steps import optional_import
from forecast_assets.imports.credits import CREDITS
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.imports.prophet_arena.load import import_prophet_arena
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS

_QUESTION_TABLES = (MARKETS, EVENTS, PRICES, CASE_TIMES, RESOLUTIONS)
_MOST_SKIPPED_LISTED = 1000


class ForecastBenchConfig(dg.Config):
    folder: str | None = Field(None, description="A clone of forecastbench-datasets. Unset, the rounds are downloaded.")
    forecast_sets: str | None = Field(None, description="The archive of processed forecast sets, or its folder.")
    download_sets: bool = Field(True, description="Download that archive along with the rounds.")
    reprice: bool = Field(False, description="Use the day-before price even where answers must be paid for again.")


class ProphetArenaConfig(dg.Config):
    file: str | None = Field(None, description="A copy of subset_data_1200.csv. Unset, it is downloaded.")


@dg.asset(group_name="imports", metadata=columns_of(*_QUESTION_TABLES, FORECASTERS, FORECASTS), kinds={"parquet"})
@optional_import
def forecastbench(
    context: dg.AssetExecutionContext, config: ForecastBenchConfig, home: HomeResource
) -> dg.MaterializeResult:
    """Optional: imports ForecastBench's questions, prices and resolutions, and its entrants' forecasts."""
    sets = _path(config.forecast_sets) or config.download_sets
    imported = import_forecastbench(home, _path(config.folder), sets, config.reprice)
    return recorded(context, home, **_metadata(imported), attribution=CREDITS["forecastbench"])


@dg.asset(group_name="imports", metadata=columns_of(*_QUESTION_TABLES, SNAPSHOTS), kinds={"parquet"})
@optional_import
def prophet_arena(
    context: dg.AssetExecutionContext, config: ProphetArenaConfig, home: HomeResource
) -> dg.MaterializeResult:
    """Optional: imports Prophet Arena's Kalshi events of 2025, with the quotes and news summaries of the day."""
    imported = import_prophet_arena(home, _path(config.file))
    return recorded(context, home, **_metadata(imported), attribution=CREDITS["prophet-arena"])


forecastbench_job = dg.define_asset_job(
    "import_forecastbench",
    dg.AssetSelection.assets(forecastbench, "cases"),
    description="Imports ForecastBench's public rounds, so that there are settled cases and real rivals at once.",
)
prophet_arena_job = dg.define_asset_job(
    "import_prophet_arena",
    dg.AssetSelection.assets(prophet_arena, "cases"),
    description="Imports Prophet Arena's events, so that there are settled cases with evidence at once.",
)


def _path(given: str | None) -> Path | None:
    return Path(given).expanduser() if given else None


def _metadata(imported: Any) -> dict[str, Any]:
    return asdict(imported) | {"skipped": imported.skipped[:_MOST_SKIPPED_LISTED]}
