"""Corrects a forecaster's confidence, for each case from the outcomes that were learnable before it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.intp]

LOG_ODDS_CLIP = 0.001
_LAMBDAS = np.arange(101) / 100
# Platt scaling is refitted when the leading bits of the number of cases change, which bounds the number of fits.
_REFIT_BITS = 8


def log_odds(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities, LOG_ODDS_CLIP, 1 - LOG_ODDS_CLIP)
    return np.log(clipped / (1 - clipped))


def from_log_odds(values: Floats) -> Floats:
    return (1 + np.tanh(values / 2)) / 2


def calibrated(method: str, forecasts: pd.DataFrame, min_history: int) -> pd.DataFrame:
    """Per row: the new `probability`, `trained_on`, `learned_from` and the method's parameters.

    `forecasts` has case_id, probability, as_of, outcome and learnable_at. A row uses only those whose learnable_at
    precedes its as_of, and with fewer than `min_history` of them it is left as it was.
    """
    past = forecasts.dropna(subset=["learnable_at", "outcome"]).sort_values(["learnable_at", "case_id"])
    known = np.searchsorted(past["learnable_at"].to_numpy(), forecasts["as_of"].to_numpy(), side="left")
    if method == "platt":
        spare = np.maximum(np.frexp(known)[1] - _REFIT_BITS, 0)
        known = np.where(known < min_history, known, np.maximum(known >> spare << spare, min_history))
    counts, fit_of = np.unique(np.where(known < min_history, 0, known), return_inverse=True)
    fits = _FITTERS[method](past["probability"].to_numpy(float), past["outcome"].to_numpy(float), counts)
    fits["trained_on"] = counts
    fits["learned_from"] = [past["learnable_at"].iloc[n - 1].isoformat() if n else None for n in counts]
    result, p = fits.iloc[fit_of].set_axis(forecasts.index), forecasts["probability"]
    if method == "platt":
        corrected = from_log_odds(result["slope"] * log_odds(p.to_numpy(float)) + result["intercept"])
    else:
        corrected = (1 - result["lambda"]) * p + 0.5 * result["lambda"]
    return result.assign(probability=np.where(result["trained_on"] > 0, corrected, p))


def _shrinkages(p: Floats, y: Floats, counts: Counts) -> pd.DataFrame:
    """For each count, the best lambda for that many first rows. The Brier score is a parabola in it."""
    cross, spread = (np.append(0, terms.cumsum())[counts, None] for terms in ((p - y) * (p - 0.5), (p - 0.5) ** 2))
    # Rounded, so that a tie goes to the smaller lambda whatever the last bits say.
    losses = (_LAMBDAS**2 * spread - 2 * _LAMBDAS * cross).round(9)
    return pd.DataFrame({"lambda": _LAMBDAS[losses.argmin(axis=1)]})


def _platt_fits(p: Floats, y: Floats, counts: Counts) -> pd.DataFrame:
    return pd.DataFrame([_platt(p[:n], y[:n]) if n else (1.0, 0.0) for n in counts], columns=["slope", "intercept"])


def _platt(p: Floats, y: Floats) -> tuple[float, float]:
    from sklearn.linear_model import LogisticRegression

    # Platt's targets keep the fit finite where the forecasts separate the outcomes, or only one has occurred.
    yes, no = y.sum(), (1 - y).sum()
    targets = np.where(y == 1, (yes + 1) / (yes + 2), 1 / (no + 2))
    values, group = np.unique(log_odds(p), return_inverse=True)
    weights = np.concatenate([np.bincount(group, targets), np.bincount(group, 1 - targets)])
    # The faint penalty settles the slope of a forecaster that has only ever given one probability.
    fit = LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-8)
    fit.fit(np.tile(values, 2)[:, None], np.repeat([1, 0], len(values)), sample_weight=weights)
    return float(fit.coef_[0, 0]), float(fit.intercept_[0])


_FITTERS: dict[str, Callable[[Floats, Floats, Counts], pd.DataFrame]] = {"shrinkage": _shrinkages, "platt": _platt_fits}
