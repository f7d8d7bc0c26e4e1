from forecast_assets.papers.experiments.stages import PromptTests  # noqa: F401
