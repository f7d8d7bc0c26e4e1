from forecast_assets.migrations import migrate as correct_stored_answers  # noqa: F401
