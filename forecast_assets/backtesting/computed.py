"""Runs the forecasters that make no call. They are computed afresh, so a corrected outcome reaches them at once."""

import numpy as np
import pyarrow as pa

from forecast_assets.backtesting.forecasters import Forecaster
from forecast_assets.backtesting.runner import Summary
from forecast_assets.home import Home
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.strategies.base import Computed


def run_computed(home: Home, forecaster: Forecaster, selected: pa.Table) -> Summary:
    assert isinstance(forecaster.strategy, Computed)
    cases = selected.select(["case_id", "market_id", "source", "as_of", "price", "input_hash"]).to_pandas()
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
    changed = home.store.changed(FORECASTS, rows)
    home.store.write(FORECASTS, changed)
    skipped = changed["probability"].null_count
    return Summary(answered=changed.num_rows - skipped, skipped=skipped)
