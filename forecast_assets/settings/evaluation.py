"""`[evaluation]`: the thresholds of the statistics."""

from forecast_assets.settings.section import Section


class EvaluationSettings(Section):
    pass
