"""Daily partitions for what can only be recorded on the day itself."""

import os
from contextlib import suppress
from datetime import timedelta
from typing import Any

import dagster as dg

from forecast_assets.errors import ForecastError
from forecast_assets.explorer.token import home_token
from forecast_assets.home import Home
from forecast_assets.imports.history import weeks
from forecast_assets.utils.clock import utc_now

# Set by `forecast ui`: the address at which its webserver listens.
UI_VARIABLE = "FORECAST_UI_URL"

_FIRST_DAY = "2025-01-01"
# With the offset, today is a partition too.
DAYS = dg.DailyPartitionsDefinition(start_date=_FIRST_DAY, timezone="UTC", end_offset=1)
# Named by their Mondays. With the offset, this week is one of them.
WEEKS = dg.WeeklyPartitionsDefinition(start_date=str(weeks.FIRST_DAY), day_offset=1, timezone="UTC", end_offset=1)


def today(home: Home) -> str:
    """The key of the only partition that can be captured now."""
    return home.now().date().isoformat()


def ending_at_the_clock_of(home: Home, assets: list[Any]) -> list[Any]:
    """The assets, with days that end at the home's today. Only a sandbox's differs from the real one."""
    if abs(utc_now() - home.now()) < timedelta(minutes=1):
        return assets
    end = (home.now() + timedelta(days=1)).date().isoformat()
    days = dg.DailyPartitionsDefinition(start_date=_FIRST_DAY, end_date=end, timezone="UTC", end_offset=1)

    def with_these_days(spec: dg.AssetSpec) -> dg.AssetSpec:
        return spec.replace_attributes(partitions_def=days) if spec.partitions_def == DAYS else spec

    def is_daily(asset: Any) -> bool:
        return asset.partitions_def == DAYS

    return [*dg.map_asset_specs(with_these_days, filter(is_daily, assets)), *(a for a in assets if not is_daily(a))]


def waiting_for_today(loaded: dg.RepositoryDefinition | None, home: Home) -> str | None:
    """Why today cannot be asked for yet, if a sandbox's clock has passed the days that Dagster has loaded.

    It then asks the UI to load them again, as its button "Reload definitions" does.
    """
    days = loaded.asset_graph.get(dg.AssetKey("prices")).partitions_def if loaded else None
    if days is None or days.has_partition_key(today(home)):
        return None
    if url := os.environ.get(UI_VARIABLE):
        import httpx2

        headers = {"Authorization": f"Bearer {home_token(home)}"}
        query = 'mutation { reloadRepositoryLocation(repositoryLocationName: "forecast_assets") { __typename } }'
        # The reply is not awaited, since the reload ends this process. The next tick asks again if need be.
        with suppress(httpx2.HTTPError):
            httpx2.post(f"{url}/graphql", json={"query": query}, headers=headers, timeout=1, trust_env=False)
    return f"The sandbox's clock has moved on to {today(home)}, which needs the definitions to be reloaded."


def is_past(context: dg.AssetExecutionContext, home: Home, stored: bool) -> bool:
    """False for today, and True for an earlier day that is `stored`, which is left alone. Any other day fails."""
    day, now = context.partition_key, today(home)
    if day > now:
        raise ForecastError(f"Cannot capture {day} on {now} (UTC): that day has not begun.")
    if day < now and not stored and not _succeeded_before(context):
        raise ForecastError(
            f"Cannot capture {day} on {now} (UTC): the past is not captured again, since markets and the web no "
            "longer say what they said then. A missed day stays missing."
        )
    return day < now


def _succeeded_before(context: dg.AssetExecutionContext) -> bool:
    """A day on which there was nothing to do left no record, and must not turn red either."""
    day = dg.AssetRecordsFilter(min(context.selected_asset_keys), asset_partitions=[context.partition_key])
    return bool(context.instance.fetch_materializations(day, limit=1).records)
