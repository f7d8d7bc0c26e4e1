"""Fits the snapshot paper's mixed model in closed form and with statsmodels, and compares time, memory and answers.

python benchmarks/mixed_models.py --rows 500000
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize  # noqa: F401  Loaded now, so that neither side is timed on it.
from statsmodels.regression.mixed_linear_model import MixedLM

from forecast_assets.evaluation.mixed import Sandwich, fit_mixed

MODELS, DOMAINS = 6, 9


def sample(rows: int) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Six models in four conditions on each market, with a twentieth of the forecasts missing."""
    rng = np.random.default_rng(0)
    place = np.sort(rng.choice(int(rows / 0.95), rows, replace=False))
    market, model = place // (4 * MODELS), place % MODELS
    by_market, no_context = place // MODELS % 2 == 1, place // (2 * MODELS) % 2 == 1
    markets = market[-1] + 1
    domain = rng.integers(DOMAINS, size=markets)[market]
    terms = {"intercept": np.ones(rows), "market_level": by_market, "no_context": no_context}
    terms |= {f"model[{m}]": model == m for m in range(1, MODELS)}
    terms |= {f"model[{m}]:market_level": (model == m) & by_market for m in range(1, MODELS)}
    terms |= {f"domain[{d}]": domain == d for d in range(1, DOMAINS)}
    terms["has_context:days"] = rng.uniform(0, 30, markets)[market] * ~no_context
    brier = 0.184 + 0.012 * no_context + 0.004 * model + rng.normal(0, 0.15, markets)[market] + rng.normal(0, 0.1, rows)
    return brier, terms, market


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def peak_megabytes(work: Callable[[], Any]) -> float:
    """In a run of its own, since tracing slows statsmodels' many small allocations."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--reference-memory", action="store_true", help="Trace statsmodels too. It takes far longer.")
    arguments = parser.parse_args()
    brier, terms, market = sample(arguments.rows)

    def closed_form() -> Any:
        return fit_mixed(brier, terms, market)

    def statsmodels() -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return MixedLM(brier, np.column_stack(list(terms.values())), market).fit()

    def clustered() -> Any:
        sandwich = Sandwich(ours, market // 3)
        return [sandwich.effect({name: 1}) for name in terms]

    ours, our_time = timed(closed_form)
    theirs, their_time = timed(statsmodels)
    their_memory = f", {peak_megabytes(statsmodels):,.0f} MB" if arguments.reference_memory else ""
    print(f"{len(brier):,} rows, {market[-1] + 1:,} markets, {len(terms)} terms. CPU time and peak allocations:")
    print(f"  closed form  {our_time:8.2f} s, {peak_megabytes(closed_form):,.0f} MB")
    print(f"  statsmodels  {their_time:8.2f} s{their_memory}: {their_time / our_time:,.0f} times as long")
    print(f"  event-clustered tests of every term, after the closed form: {timed(clustered)[1]:.2f} s")
    print("Largest differences:")
    print(f"  coefficients     {np.abs(ours.coefficients - theirs.fe_params).max():.1e}")
    print(f"  standard errors  {np.abs(np.sqrt(ours.covariance.diagonal()) - theirs.bse_fe).max():.1e}")
    print(f"  market variance  {abs(ours.group_variance - theirs.cov_re[0, 0]):.1e}")


if __name__ == "__main__":
    main()
