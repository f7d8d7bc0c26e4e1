import pytest

from forecast_assets_tests.context.sites import Site


@pytest.fixture
def site():
    with Site() as running:
        yield running
