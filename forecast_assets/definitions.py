"""Builds the Dagster definitions. The UI, the daemon, the command line and tests all get the same graph."""

from typing import Any

import dagster as dg

from forecast_assets.defs.days import ending_at_the_clock_of
from forecast_assets.defs.resources import ArchiveViews, HomeFolder, home_with_last_good_settings, ignore
from forecast_assets.home import Home
from forecast_assets.utils.modules import modules_in

# Dagster exports the function that makes an asset job, but not its class.
_AssetJob = type(dg.define_asset_job("any"))


def definitions(fixed_home: Home | None = None) -> dg.Definitions:
    """The definitions for a given home, or else for FORECAST_HOME, whose settings each run then reads afresh."""
    home = fixed_home or home_with_last_good_settings()
    resource: Any = fixed_home or HomeFolder()
    modules = modules_in("forecast_assets.defs")
    # By identity, since one module may import another's asset or job.
    declared = {id(value): value for module in modules for value in vars(module).values()}.values()

    def all_of(*kinds: type) -> list[Any]:
        return [value for value in declared if isinstance(value, kinds)]

    assets = [a for a in all_of(dg.AssetsDefinition, dg.AssetSpec) if not isinstance(a, dg.AssetChecksDefinition)]
    return dg.Definitions(
        assets=ending_at_the_clock_of(home, assets),
        asset_checks=all_of(dg.AssetChecksDefinition),
        jobs=all_of(dg.JobDefinition, _AssetJob),
        schedules=all_of(dg.ScheduleDefinition),
        sensors=all_of(dg.SensorDefinition),
        resources={"home": resource, "duckdb": ArchiveViews(home=resource), "listener": ignore},
        # A process per step would cost seconds each, and the steps already use every core or wait on the network.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """What workspace.yaml loads."""
    return definitions()
