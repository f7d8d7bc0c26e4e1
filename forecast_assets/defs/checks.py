"""Checks of the rules that results rest on. Each reads what is stored, by another route than the one that wrote it."""

from typing import Any

import dagster as dg

from forecast_assets.cases.building import LATER_INPUTS
from forecast_assets.defs.resources import ArchiveViews, HomeResource
from forecast_assets.defs.steps import capture_step, step
from forecast_assets.exports.typeset import typeset_table
from forecast_assets.store.seals import verify

_SHOWN = 20
_EVERY_SUNDAY: Any = dg.AutomationCondition.cron_tick_passed("0 3 * * 0")

_UNEVEN_COUNTS = """
    WITH counted AS (
        SELECT forecaster, count(*) AS n FROM (
            SELECT forecaster FROM exclusions
            UNION ALL SELECT forecaster FROM attempts WHERE current AND status <> 'skipped'
            UNION ALL SELECT forecaster FROM typed_attempts WHERE current AND status <> 'skipped'
        ) GROUP BY ALL
    )
    SELECT forecaster, (SELECT count(*) FROM built_cases) AS cases,
        coalesce(n, 0) + coalesce((SELECT n FROM counted WHERE forecaster IS NULL), 0) AS accounted_for
    FROM forecasters LEFT JOIN counted USING (forecaster) WHERE current AND accounted_for <> cases
"""
_FAILING = """
    SELECT forecaster, failed, n AS scored FROM leaderboard WHERE failed > {limit} * (failed + n) ORDER BY failed DESC
"""


@dg.asset_check(asset="cases", blocking=True)
@step
def no_input_after_as_of(duckdb: ArchiveViews, home: HomeResource) -> dg.AssetCheckResult:
    """No case holds a wording, price or snapshot from after its as_of. If one does, no forecaster is asked."""
    return _none_of(duckdb, LATER_INPUTS, "cases hold something from after their as_of")


@dg.asset_check(asset="funnel")
@step
def counts_add_up(duckdb: ArchiveViews, home: HomeResource) -> dg.AssetCheckResult:
    """For every forecaster, each case is scored, failed or excluded with a reason, and only one of those."""
    return _none_of(duckdb, _UNEVEN_COUNTS, "forecasters have cases that are missing or counted twice")


@dg.asset_check(asset="leaderboard")
@step
def failures_under_the_limit(duckdb: ArchiveViews, home: HomeResource) -> dg.AssetCheckResult:
    """No forecaster has failed on more of its cases than [evaluation] max_failure_rate allows."""
    limit = home.settings.evaluation.max_failure_rate
    fault = f"forecasters failed on over {limit:.0%} of their cases. See `error` in the view forecasts"
    return _none_of(duckdb, _FAILING.format(limit=limit), fault, dg.AssetCheckSeverity.WARN)


@dg.asset_check(asset="report", automation_condition=_EVERY_SUNDAY)
@capture_step
def seals_verify(home: HomeResource) -> dg.AssetCheckResult:
    """Every record file is as it was when it was sealed. It reads the whole archive, so it runs once a week."""
    found = verify(home.store)
    problems = "\n".join(map(str, found.problems[:_SHOWN]))
    return dg.AssetCheckResult(passed=found.ok, description=problems or None, metadata={"files": found.files})


# These read every forecast or every file, so the commands' jobs leave them to the daemon and to this job.
SLOW_CHECKS = dg.AssetSelection.checks(counts_add_up, seals_verify)
check_archive = dg.define_asset_job(
    "check_archive",
    SLOW_CHECKS | dg.AssetSelection.checks(no_input_after_as_of, failures_under_the_limit),
    description="Checks for look-ahead, lost cases, failing forecasters and changed files. It writes nothing.",
)


def _none_of(
    duckdb: ArchiveViews, sql: str, fault: str, severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR
) -> dg.AssetCheckResult:
    with duckdb.get_connection(sql) as connection:
        found = connection.sql(sql).to_arrow_table()
    if not found.num_rows:
        return dg.AssetCheckResult(passed=True)
    first = typeset_table(
        "markdown", found.column_names, (list(row.values()) for row in found.slice(0, _SHOWN).to_pylist())
    )
    return dg.AssetCheckResult(
        passed=False,
        severity=severity,
        description=f"{found.num_rows:,} {fault}.",
        metadata={"first of them": dg.MetadataValue.md(first)},
    )
