"""Ensembles and the market blend for choice, numeric and date questions."""

import numpy as np

from forecast_assets.questions.case import Forecast, Market
from forecast_assets.strategies.calibration import from_log_odds, log_odds

_LEAST_PROBABILITY = 0.001


def combined(market: Market, answers: np.ndarray, how: str, market_weight: float) -> Forecast:
    """One answer from a row per member: the options' probabilities, or a CDF, which is combined point by point."""
    choice = market.question_type == "choice"
    if how == "log-odds" and choice:
        # With two options, this is the mean of the log-odds.
        shares = np.exp(np.log(np.maximum(answers, _LEAST_PROBABILITY)).mean(axis=0))
    elif how == "log-odds":
        shares = from_log_odds(log_odds(answers).mean(axis=0))
    else:
        shares = np.median(answers, axis=0) if how == "median" else answers.mean(axis=0)
    if choice:
        # Medians are all 0 where each member backs a different option.
        shares = shares / shares.sum() if shares.any() else answers.mean(axis=0)
    if market_weight:
        shares = (1 - market_weight) * shares + market_weight * np.array(market.crowd)
    return market.forecast_of(shares.clip(0, 1).tolist())
