"""`[live]`: who forecasts open questions every day, and the names on a submission."""

from pydantic import Field

from forecast_assets.settings.section import Section


class LiveSettings(Section):
    # Each is model/strategy, a bot or an ensemble. With none, the daily loop makes no live forecast.
    forecasters: tuple[str, ...] = ()
    # A SQL condition on `cases`, for the daily loop.
    where: str | None = None
    organization: str = Field("Anonymous", min_length=1)
    # None: the same as `organization`.
    model_organization: str | None = None
