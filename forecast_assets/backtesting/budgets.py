"""What a backtest is expected to cost, and how its cap is split between forecasters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from forecast_assets.backtesting.forecasters import Forecaster
from forecast_assets.backtesting.loading import load_cases
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.presets import price_of
from forecast_assets.strategies.base import Strategy, Usage

# Up to this many cases are measured one by one. Of more, an evenly spaced sample of this size is.
_MEASURED_CASES = 2000


@dataclass(frozen=True)
class Estimate:
    """`cost_usd` is None for a model with no price. Replies that are in the cache already are counted too."""

    cases: int
    usage: Usage
    cost_usd: float | None


def daily_cap(home: Home) -> Cap:
    """The cap that all schedules and sensors share for the UTC day."""
    return Cap(f"daily:{home.now():%Y-%m-%d}", home.settings.backtest.daily_budget_usd)


def estimate(home: Home, forecaster: Forecaster, missing: pa.Table) -> Estimate:
    strategy = forecaster.strategy
    if not (isinstance(strategy, Strategy) and forecaster.model and missing.num_rows):
        return Estimate(missing.num_rows, Usage(), 0)
    places = np.linspace(0, missing.num_rows - 1, min(missing.num_rows, _MEASURED_CASES)).round().astype(int)
    sample = load_cases(home, missing.take(places), strategy.options.context, strategy.options.snapshots)
    taken = [case for case in sample if not strategy.cannot_take(case)]
    scale = missing.num_rows / len(places)
    usage = sum(map(strategy.usage, taken), Usage()) * scale
    cost = price_of(forecaster.model, round(usage.input_tokens), round(usage.output_tokens))
    return Estimate(round(len(taken) * scale), usage, cost)


def split(budget_usd: float, estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Shares in proportion to expected cost, so that all forecasters run out at about the same case."""
    costs = {name: expected.cost_usd for name, expected in estimates.items() if expected.cost_usd}
    return {name: budget_usd * cost / sum(costs.values()) for name, cost in costs.items()}
