"""The daemon's part, played in this process."""

import dagster as dg

from forecast_assets.definitions import definitions
from forecast_assets.defs.alerts import failure_alert

# Dagster puts this on every run that its daemon or UI launches.
LAUNCHED = {"dagster/code_location": "forecast_assets"}


class Ticks:
    """Evaluates a sensor as the daemon does, keeping its cursor. Unless given, the definitions are loaded afresh."""

    def __init__(self, sensor, home, instance, loaded=None):
        self.sensor, self.home, self.instance, self.loaded, self.cursor = sensor, home, instance, loaded, None

    def __call__(self):
        # Dagster looks up partitions only in an instance that is on disk.
        given = {"instance": self.instance} if self.instance.is_ephemeral else {"instance_ref": self.instance.get_ref()}
        loaded = self.loaded or definitions(self.home)
        with dg.build_sensor_context(
            cursor=self.cursor, resources={"home": self.home}, definitions=loaded, **given
        ) as context:
            tick = self.sensor.evaluate_tick(context)
        self.cursor = tick.cursor
        for request in tick.dynamic_partitions_requests or ():
            for key in request.partition_keys:
                if isinstance(request, dg.AddDynamicPartitionsRequest):
                    self.instance.add_dynamic_partitions(request.partitions_def_name, [key])
                else:
                    self.instance.delete_dynamic_partition(request.partitions_def_name, key)
        return tick.run_requests


def add_run(instance, job, status, tags=None):
    return instance.add_run(dg.DagsterRun(job_name=job, status=status, tags=tags or {}))


def launch(home, instance, job, request):
    """Run what a sensor has asked for. A failure is returned, not raised."""
    return (
        definitions(home)
        .resolve_job_def(job)
        .execute_in_process(
            request.run_config or None,
            instance,
            request.partition_key,
            raise_on_error=False,
            asset_selection=request.asset_selection,
            tags=LAUNCHED | dict(request.tags),
        )
    )


def first_line(result):
    """What the run's page shows first of its failure. Nothing may be nested under it."""
    (error,) = (event.step_failure_data.error for event in result.all_events if event.is_step_failure)
    assert error.cause is None and error.context is None
    return error.message.splitlines()[0]


def alert_of(result, instance, home):
    with dg.build_run_status_sensor_context(
        "failure_alert", result.get_run_failure_event(), instance, result.dagster_run, resources={"home": home}
    ).for_run_failure() as context:
        failure_alert(context)
