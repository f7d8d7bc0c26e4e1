"""`[imports]`: where imported history comes from."""

from forecast_assets.settings.section import Section


class ImportSettings(Section):
    forecastbench_url: str = (
        "https://raw.githubusercontent.com/forecastingresearch/forecastbench-datasets/refs/heads/main/datasets"
    )
