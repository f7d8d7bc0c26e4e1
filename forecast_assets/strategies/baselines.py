"""The forecasters that every backtest includes."""

import numpy as np
import pandas as pd

from forecast_assets.questions.case import Forecast, Market
from forecast_assets.questions.distributions import uniform_cdf
from forecast_assets.strategies.base import Computed
from forecast_assets.strategies.question_kinds import kinds_of

# With this many events, a kind's own rate counts as much as its source's.
_PRIOR_EVENTS = 5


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
    """The share of YES among earlier cases of the question's kind, shrunk towards their source's, and that to 0.5."""

    kind = "base-rate"

    def compute(self, cases: pd.DataFrame, history: pd.DataFrame) -> pd.DataFrame:
        probability = pd.Series(np.nan, cases.index)
        for source, asked in cases.groupby("source"):
            own = history[history["source"] == source].sort_values(["as_of", "case_id"])
            wording, distinct = pd.factorize(own["question"])
            own = own.assign(kind=np.array(kinds_of(distinct))[wording])
            asked = asked[["as_of"]].assign(kind=asked["case_id"].map(own.set_index("case_id")["kind"]))
            past = own.dropna(subset="learnable_at").sort_values("learnable_at")
            overall, alike = _learned(asked.assign(kind=0), past.assign(kind=0)), _learned(asked, past)
            # By events, since the cases of one market or series mostly repeat each other.
            weight = alike["events"] / (alike["events"] + _PRIOR_EVENTS)
            rate = weight * alike["rate"] + (1 - weight) * overall["rate"]
            probability[rate.index] = (rate * overall["cases"] + 1) / (overall["cases"] + 2)
        return pd.DataFrame({"probability": probability, "skipped": None})


def _learned(asked: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Per row of `asked`, the cases of its kind that were learnable before it, their events, and their rate of YES."""
    running = past.assign(cases=1, events=~past.duplicated(["kind", "event_id"]))
    totals = running.groupby("kind")[["cases", "events", "outcome"]].cumsum().astype(float)
    asked = asked.sort_values("as_of")
    found = pd.merge_asof(
        asked,
        totals.join(past[["kind", "learnable_at"]]),
        left_on="as_of",
        right_on="learnable_at",
        by="kind",
        allow_exact_matches=False,
    ).set_index(asked.index)
    return found[["cases", "events"]].assign(rate=found["outcome"] / found["cases"]).fillna(0)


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
