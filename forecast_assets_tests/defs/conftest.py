import dagster as dg
import pytest

from forecast_assets_tests.exchanges import Stub, sandboxed


@pytest.fixture
def monitor():
    with Stub({"/hook": {}, "/ping": {}}) as server:
        yield server


@pytest.fixture
def played(home_path, monitor):
    alerts = {"webhook_url": f"{monitor.url}/hook", "heartbeat_url": f"{monitor.url}/ping"}
    with sandboxed(home_path, ["kalshi", "polymarket"], events_per_day=2, alerts=alerts) as sandbox:
        yield sandbox


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as opened:
        yield opened
