"""`[backtest]`: who forecasts, on which cases, for how much."""

from pydantic import Field

from forecast_assets.settings.section import Section


class BacktestSettings(Section):
    # None: every model under [models] that can be a forecaster.
    models: tuple[str, ...] | None = None
    strategies: tuple[str, ...] = ("direct",)
    # Python files, relative to the home, that define strategies.
    strategy_files: tuple[str, ...] = ()
    budget_usd: float = Field(20, ge=0)
    # Nothing is spent unattended until the user sets this.
    daily_budget_usd: float = Field(0, ge=0)
    include_early: bool = False
    max_price_age_days: float = Field(14, gt=0)
    max_snapshot_age_days: float = Field(14, gt=0)
    seed: int = 0
