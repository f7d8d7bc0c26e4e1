"""What the commands need of Dagster: runs in this process, and the set-up for the UI and for a worker."""

from pathlib import Path

from forecast_assets.api.runs import Runs
from forecast_assets.defs.instance import dagster_home, open_instance, shipped, worker_home
from forecast_assets.forecasters.roster import offered
from forecast_assets.home import Home

__all__ = ["Runs", "prepare_for_ui", "prepare_for_worker"]


def prepare_for_ui(home: Home) -> tuple[Path, Path]:
    """Give each forecaster its partition, and return DAGSTER_HOME and the workspace file."""
    with open_instance(home) as instance:
        instance.add_dynamic_partitions("forecaster", offered(home))
    return dagster_home(home), shipped("workspace.yaml")


def prepare_for_worker(home: Home) -> Path:
    """Check every server, so that a worker that could only fail takes no run, and return DAGSTER_HOME."""
    open_instance(home).dispose()
    home.ledger.close()
    from forecast_assets.defs.workers.protocol import Broker

    Broker(str(home.settings.workers.broker_url), home.settings.workers.broker_password_env).require()
    return worker_home(home)
