from forecast_assets.cases.choosing import missing_cases, require_a_future, select_cases  # noqa: F401
