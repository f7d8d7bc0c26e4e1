"""Finds forecasters that ran at the model's own temperature, because the model refused theirs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forecast_assets.home import Home

_WITH_A_TEMPERATURE = "SELECT forecaster FROM current_forecasters WHERE (options ->> 'temperature') IS NOT NULL"
_REFUSED = """
    SELECT DISTINCT forecaster FROM forecasts
    WHERE list_contains(?::VARCHAR[], forecaster) AND contains(details, '"temperature_refused"')
"""


def with_refused_temperature(home: "Home") -> set[str]:
    """Of the current forecasters whose options set one."""
    names = home.store.query(_WITH_A_TEMPERATURE)[0].to_pylist()
    return set(home.store.query(_REFUSED, [names])[0].to_pylist()) if names else set()
