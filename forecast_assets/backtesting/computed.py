"""Runs the forecasters that make no call. They are computed afresh, so a corrected outcome reaches them at once."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forecast_assets.backtesting.forecasters import Forecaster
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.home import Home
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.strategies.base import Computed


def run_computed(home: Home, forecaster: Forecaster, selected: pa.Table) -> RunSummary:
    """Answer the selected cases, and bring the answers that are stored already up to date."""
    assert isinstance(forecaster.strategy, Computed)
    cases = home.store.frame(
        """
        SELECT case_id, market_id, source, as_of, price, input_hash FROM cases SEMI JOIN (
            SELECT case_id FROM selected UNION ALL SELECT case_id FROM forecasts_history WHERE forecaster = ?
        ) USING (case_id)
        """,
        [forecaster.name],
        selected=selected.select(["case_id"]),
    )
    history = home.store.frame(
        "SELECT case_id, source, outcome, learnable_at FROM case_outcomes "
        "WHERE excluded IS NULL AND learnable_at IS NOT NULL"
    )
    answers = forecaster.strategy.compute(cases, history)
    rows = cases[["case_id", "market_id", "input_hash"]].assign(
        forecaster=forecaster.name,
        version=forecaster.version,
        probability=answers["probability"],
        status=np.where(answers["skipped"].isna(), "ok", "skipped"),
        error_kind=answers["skipped"],
        cost_usd=0.0,
    )
    return store_changes(home.store, rows)


def store_changes(store: Store, rows: pd.DataFrame) -> RunSummary:
    """Store the rows of `forecasts` that differ from what is there."""
    changed = store.changed(FORECASTS, rows)
    store.write(FORECASTS, changed)
    counts = {found["values"]: found["counts"] for found in changed["status"].value_counts().to_pylist()}
    return RunSummary(answered=counts.get("ok", 0), failed=counts.get("failed", 0), skipped=counts.get("skipped", 0))
