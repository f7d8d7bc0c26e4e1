"""The forecasters that every backtest includes."""

import numpy as np
import pandas as pd

from forecast_assets.case import Forecast, Market
from forecast_assets.distributions import uniform_cdf
from forecast_assets.strategies.base import Computed


class MarketPrice(Computed):
    """The case's own price, or the crowd's distribution."""

    kind = "market"
    reads_history = False

    def compute(self, cases: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {"probability": cases["price"], "skipped": cases["price"].isna().map({True: "no_price", False: None})}
        )

    def typed(self, market: Market) -> Forecast | str:
        return market.forecast_of(market.crowd) if market.crowd else "no_price"


class BaseRate(Computed):
    """The share of YES among the source's earlier cases, as (YES + 1) / (cases + 2): 0.5 before there are any."""

    kind = "base-rate"

    def compute(self, cases: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
        probability = pd.Series(np.nan, cases.index)
        for source, asked in cases.groupby("source"):
            past = history[history["source"] == source].sort_values("learnable_at")
            known = np.searchsorted(past["learnable_at"].to_numpy(), asked["as_of"].to_numpy(), side="left")
            yes = np.concatenate([[0], past["outcome"].to_numpy().cumsum()])[known]
            probability[asked.index] = (yes + 1) / (known + 2)
        return pd.DataFrame({"probability": probability, "skipped": None})


class Coin(Computed):
    """Always 0.5, or uniform over the options or the range."""

    kind = "coin"
    reads_history = False

    def compute(self, cases: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"probability": 0.5, "skipped": None}, cases.index)

    def typed(self, market: Market) -> Forecast | str:
        if market.options:
            return market.forecast_of([1 / len(market.options)] * len(market.options))
        return market.forecast_of(uniform_cdf(market.open_lower, market.open_upper).tolist())


BASELINES: dict[str, Computed] = {baseline.kind: baseline for baseline in (MarketPrice(), BaseRate(), Coin())}
