from forecast_assets.settings.backtest import LiveSettings  # noqa: F401
