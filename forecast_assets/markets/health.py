"""Whether the daily loop is keeping up: what `forecast status` and the asset checks report."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from statistics import median

from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.utils.clock import as_utc

# A day, and some slack for a machine that wakes late.
FRESH_FOR = timedelta(hours=30)
_DAYS_COMPARED = 7
# The tables that grow with each captured day.
_DAILY_TABLES = ("events", "markets", "prices", "resolutions", "case_times", "cases", "snapshots", "rejects")


@dataclass(frozen=True)
class Coverage:
    """One source's days, from its first up to today (or, once it is disabled, its last). Today is not yet missed."""

    source: str
    today: str
    complete: int
    incomplete: list[date]
    missed: list[date]


def coverage(home: Home) -> list[Coverage]:
    today, enabled = home.now().date(), home.settings.sources.enabled
    days: dict[str, dict[date, str]] = {name: {} for name in enabled}
    for row in home.store.rows("SELECT source, day, status FROM capture_days ORDER BY source, day"):
        days.setdefault(row["source"], {})[row["day"]] = row["status"]
    found = []
    for name, statuses in sorted(days.items()):
        status_today = statuses.get(today, "not yet" if name in enabled else "disabled").replace("missed", "failed")
        if statuses and name in enabled:
            last = max(statuses)
            statuses |= {last + timedelta(days=gap): "missed" for gap in range(1, (today - last).days)}
        complete, incomplete, missed = (
            [day for day, status in statuses.items() if status == kind and (kind != "missed" or day != today)]
            for kind in ("complete", "incomplete", "missed")
        )
        found.append(Coverage(name, status_today, len(complete), incomplete, missed))
    return found


def market_counts(home: Home) -> list[Row]:
    """Per source, captured or imported: its markets by state."""
    return home.store.rows(
        """
        SELECT source, count(*) AS markets,
            count(*) FILTER (event_id IN (SELECT event_id FROM followed)) AS followed,
            count(*) FILTER (status IS NULL) AS pending,
            count(*) FILTER (scored) AS settled,
            count(*) FILTER (NOT scored) AS unscored
        FROM (SELECT market_id, any_value(source) AS source, any_value(event_id) AS event_id
              FROM markets_history WHERE NOT withdrawn GROUP BY market_id)
        LEFT JOIN (SELECT *, status NOT IN ('void', 'partial', 'scalar') AS scored FROM resolutions) USING (market_id)
        GROUP BY source ORDER BY source
        """
    )


def last_errors(home: Home) -> list[Row]:
    """Per source and step, the latest error, and whether a later attempt has succeeded."""
    return home.store.rows(
        """
        SELECT source, step, max(known_at) FILTER (NOT complete) AS failed_at, arg_max(error, recorded_at) AS error,
            arg_max(complete, recorded_at) AS recovered
        FROM capture_attempts_history GROUP BY source, step HAVING failed_at IS NOT NULL ORDER BY failed_at DESC
        """
    )


def spending(home: Home) -> tuple[float, float]:
    """Dollars paid for model calls: today, and in all."""
    sql = "SELECT coalesce(sum(cost_usd) FILTER (day = ?), 0) AS today, coalesce(sum(cost_usd), 0) AS total FROM spend"
    row = home.store.rows(sql, [home.now().date()])[0]
    return row["today"], row["total"]


def unconfirmed_spending(home: Home) -> float:
    """The most that calls with no reply may have cost."""
    return float(home.store.value("SELECT coalesce(sum(cost_usd), 0) FROM lost_calls WHERE NOT confirmed"))


def disk_use(home: Home) -> tuple[int, int | None]:
    """The bytes of all records, and what a year of capture adds at the rate so far (None before the first day)."""
    store = home.store
    sizes = {name.rsplit("/", 1)[-1]: size for name, size in store.files.fs.du(store.files.root, total=False).items()}
    # Capture writes one file for each batch_id, and names the file after it.
    written = " UNION ALL ".join(
        f"SELECT batch_id, min(known_at)::DATE AS day FROM {table}_history WHERE origin = $origin GROUP BY batch_id"
        for table in _DAILY_TABLES
    )
    per_day: dict[date, int] = {}
    for row in store.rows(f"{written} ORDER BY day", {"origin": home.capture_origin}):
        per_day[row["day"]] = per_day.get(row["day"], 0) + sizes.get(f"{row['batch_id']}.parquet", 0)
    # The first day holds every open market's wording, and later days only the new ones.
    usual = list(per_day.values())[1:][-30:] or list(per_day.values())
    return sum(sizes.values()), 365 * sum(usual) // len(usual) if usual else None


def stale_sources(home: Home, step: str) -> list[str]:
    """A sentence for each enabled source on which the step has not been completed lately."""
    sql = "SELECT source, max(known_at) AS last FROM capture_attempts_history WHERE complete AND step = ? GROUP BY 1"
    last: dict[str, datetime] = {row["source"]: as_utc(row["last"]) for row in home.store.rows(sql, [step])}
    return [
        f"{name} was last complete at {last[name]:%Y-%m-%d %H:%M} UTC" if name in last else f"{name} was never complete"
        for name in home.settings.sources.enabled
        if name not in last or home.now() - last[name] > FRESH_FOR
    ]


def thin_sources(home: Home) -> list[str]:
    """A sentence for each source whose count today is none, or under half of what it has been."""
    today = home.now().date()
    rows = home.store.rows("FROM capture_days WHERE status = 'complete' OR day = ? ORDER BY day", [today])
    found = []
    for row in (row for row in rows if row["day"] == today):
        before = [other["markets"] for other in rows if other["source"] == row["source"] and other["day"] < today]
        usual = median(before[-_DAYS_COMPARED:] or [0])
        if not row["markets"] or row["markets"] < usual / 2:
            found.append(f"{row['source']} has {row['markets']:,} markets today, and usually {usual:,.0f}")
    return found
