"""When the daemon runs an asset by itself. What comes after what is said only by each asset's `deps`."""

import dagster as dg

# On the run in which the daily loop brings the cases up to date. Its forecasters' runs come next.
HAND_OVER_TAG = "forecast/hand_over"

_When = dg.AutomationCondition


def follows(only: dg.AssetSelection | None = None) -> dg.AutomationCondition:
    """Once a dependency (or one of `only`) has changed, and none is still being worked on.

    Unlike Dagster's `eager`, it does not wait for what is missing, such as a forecaster that was never tried.
    """
    forecasts_are_next = _When.all_new_updates_have_run_tags(tag_keys={HAND_OVER_TAG})
    changed = _When.newly_updated() & ~_When.executed_with_root_target() & ~forecasts_are_next
    updated, busy = _When.any_deps_match(changed | _When.will_be_requested()), _When.any_deps_in_progress()
    if only is not None:
        updated, busy = updated.allow(only), busy.allow(only)
    return (updated.since_last_handled() & ~busy & ~_When.in_progress()).with_label("follows its dependencies")


follow_dependencies = dg.AutomationConditionSensorDefinition(
    "follow_dependencies",
    target=dg.AssetSelection.all(),
    default_status=dg.DefaultSensorStatus.RUNNING,
    minimum_interval_seconds=30,
    description="Refreshes the cases after an import, the statistics after new forecasts, and then the report.",
)
