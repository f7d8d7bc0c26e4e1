from forecast_assets.cases.choosing import missing_cases, remember_selection, require_a_future, select_cases  # noqa: F401
