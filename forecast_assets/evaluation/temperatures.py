"""Finds forecasters that ran at the model's own temperature, because the model refused theirs."""

import orjson

from forecast_assets.home import Home

_REFUSED = """
    SELECT DISTINCT forecaster FROM forecasts
    WHERE list_contains(?::VARCHAR[], forecaster) AND contains(details, '"temperature_refused"')
"""


def with_refused_temperature(home: Home) -> set[str]:
    """The current forecasters that ran at the model's own temperature, because the model refused theirs."""
    options = {name: orjson.loads(row["options"] or "{}") for name, row in home.store.current_forecasters().items()}
    names = [name for name, own in options.items() if own.get("temperature") is not None]
    return set(home.store.query(_REFUSED, [names])[0].to_pylist()) if names else set()
