"""`[backtest]`: who forecasts, on which cases, for how much."""

from datetime import timedelta

from pydantic import Field

from forecast_assets.settings.section import Section


class BacktestSettings(Section):
    # None: every model under [models] that can be a forecaster.
    models: tuple[str, ...] | None = None
    strategies: tuple[str, ...] = ("direct",)
    # None: every bot under [bots] that does not search the web.
    bots: tuple[str, ...] | None = None
    # Python files, relative to the home, that define strategies.
    strategy_files: tuple[str, ...] = ()
    budget_usd: float = Field(20, ge=0)
    # Nothing is spent unattended until the user sets this.
    daily_budget_usd: float = Field(0, ge=0)
    # For users' own code. Time spent waiting for the model does not count.
    case_timeout_seconds: float = Field(600, gt=0, le=10**7)
    include_early: bool = False
    max_price_age_days: float = Field(14, gt=0, le=36_500)
    max_snapshot_age_days: float = Field(14, gt=0, le=36_500)
    # Also ask each exclusive event as one choice question.
    choice_from_events: bool = True
    seed: int = 0

    @property
    def max_price_age(self) -> timedelta:
        return timedelta(days=self.max_price_age_days)

    @property
    def max_snapshot_age(self) -> timedelta:
        return timedelta(days=self.max_snapshot_age_days)
