"""`[context]`: how each day's web evidence is gathered and audited."""

from forecast_assets.settings.section import Section


class ContextSettings(Section):
    pass
