"""`[sources.NAME]`, `[capture]` and `[alerts]`: what is recorded each day, and who is told when it fails."""

from forecast_assets.settings.section import Section


class SourcesSettings(Section):
    pass


class CaptureSettings(Section):
    pass


class AlertSettings(Section):
    pass
