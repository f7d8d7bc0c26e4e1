"""Builds the Dagster definitions. The UI, the daemon, the command line and tests all get the same graph."""

from typing import Any

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from forecast_assets.defs.records import sealing
from forecast_assets.home import Home
from forecast_assets.utils.discovery import modules_in


def definitions(fixed_home: Home | None = None) -> dg.Definitions:
    """The definitions for a given home, or else for FORECAST_HOME, whose settings each run then reads afresh."""
    home = fixed_home or Home()
    modules = modules_in("forecast_assets.defs")
    # By identity, since one module may import another's asset or job.
    declared = {id(value): value for module in modules for value in vars(module).values()}.values()

    def all_of(*kinds: type) -> list[Any]:
        return [value for value in declared if isinstance(value, kinds)]

    return dg.Definitions.merge(
        dg.Definitions(
            assets=[asset for asset in all_of(dg.AssetsDefinition) if not isinstance(asset, dg.AssetChecksDefinition)],
            asset_checks=all_of(dg.AssetChecksDefinition),
            jobs=all_of(dg.JobDefinition, UnresolvedAssetJobDefinition),
            schedules=all_of(dg.ScheduleDefinition),
            sensors=all_of(dg.SensorDefinition),
            resources={"home": dg.ResourceDefinition(lambda _: sealing(fixed_home or Home(home.path)))},
            # A process per step would cost seconds each, and the steps already use every core or wait on the network.
            executor=dg.in_process_executor,
        ),
        *(module.build(home) for module in modules if hasattr(module, "build")),
    )


@dg.definitions
def defs() -> dg.Definitions:
    """What workspace.yaml loads."""
    return definitions()
