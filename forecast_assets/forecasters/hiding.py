from forecast_assets.forecasters.roster import set_hidden  # noqa: F401
