from forecast_assets.settings.backtest import EvaluationSettings  # noqa: F401
