from forecast_assets.forecasters.computed import retract  # noqa: F401
