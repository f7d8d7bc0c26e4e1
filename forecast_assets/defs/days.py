"""Daily partitions for what can only be recorded on the day itself."""

import dagster as dg

from forecast_assets.home import Home

# With the offset, today is a partition too. A sandbox's clock runs behind the real one, so its days are all here.
DAYS = dg.DailyPartitionsDefinition(start_date="2025-01-01", timezone="UTC", end_offset=1)


def today(home: Home) -> str:
    """The key of the only partition that can be captured now."""
    return home.now().date().isoformat()


def refuse_other_days(context: dg.AssetExecutionContext, home: Home) -> None:
    """Fail at once and without retries, unless the run is for today."""
    day, now = context.partition_key, today(home)
    if day > now:
        raise dg.Failure(f"Cannot capture {day} on {now} (UTC): that day has not begun.", allow_retries=False)
    if day < now:
        raise dg.Failure(
            f"Cannot capture {day} on {now} (UTC): the past is not captured again, since markets and the web no "
            "longer say what they said then. A missed day stays missing.",
            allow_retries=False,
        )
