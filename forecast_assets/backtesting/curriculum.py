from forecast_assets.backtesting.learning import Curriculum  # noqa: F401
