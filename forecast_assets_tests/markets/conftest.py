import pytest

from forecast_assets_tests.exchanges import Stub


@pytest.fixture
def stub():
    with Stub() as server:
        yield server
