from forecast_assets.api.runs import Runs

__all__ = ["Runs"]
