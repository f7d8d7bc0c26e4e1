"""`[experiments.NAME]`: a user's own preset."""

from forecast_assets.settings.section import Section


class ExperimentSettings(Section):
    pass
