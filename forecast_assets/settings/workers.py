from forecast_assets.settings.storage import WorkerSettings  # noqa: F401
