"""Runs the forecasters that make no call. A corrected case or outcome reaches their answers at the next run."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.backtesting.typed_answers import baseline_rows
from forecast_assets.forecasters.forecaster import Forecaster
from forecast_assets.home import Home
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.strategies.base import Computed

_CASES = """
    WITH wanted AS (
        SELECT case_id FROM selected UNION ALL SELECT case_id FROM forecasts_history WHERE forecaster = $forecaster
        -- Skill is over all of a forecaster's priced cases, so its test against the market must have them all too.
        UNION ALL SELECT case_id FROM built_cases SEMI JOIN forecasts_history USING (case_id)
        WHERE $forecaster = 'market' AND price IS NOT NULL
    ),
    stored AS (
        SELECT case_id, input_hash, probability FROM forecast_versions
        WHERE forecaster = $forecaster AND version = $version
    )
    SELECT case_id, market_id, source, as_of, price, c.input_hash,
        if(s.input_hash = c.input_hash, s.probability, NULL) AS stored
    FROM built_cases c SEMI JOIN wanted USING (case_id) LEFT JOIN stored s USING (case_id)
    WHERE question_type = 'binary' AND ($every OR s.input_hash IS DISTINCT FROM c.input_hash)
"""
# Without their digits, the wordings of a data series or a ladder are few.
_HISTORY = r"""
    SELECT case_id, c.event_id, c.source, as_of, regexp_replace(w.question, '\d+', '0', 'g') AS question, outcome,
        if(excluded IS NULL, learnable_at, NULL) AS learnable_at
    FROM case_outcomes c JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
"""


def run_computed(home: Home, forecaster: Forecaster, selected: pa.Table) -> RunSummary:
    """Answer the selected cases, and bring the answers that are stored already up to date."""
    strategy, who = forecaster.strategy, {"forecaster": forecaster.name, "version": forecaster.version}
    assert isinstance(strategy, Computed)
    cases = home.store.frame(_CASES, who | {"every": strategy.reads_history}, selected=selected.select(["case_id"]))
    typed = pd.DataFrame(baseline_rows(home.store, strategy, who, selected))
    if cases.empty:
        return RunSummary() if typed.empty else store_changes(home.store, typed)
    answers = strategy.compute(cases, home.store.frame(_HISTORY) if strategy.reads_history else pd.DataFrame())
    rows = cases[["case_id", "market_id", "input_hash"]].assign(
        **who,
        probability=answers["probability"],
        status=np.where(answers["skipped"].isna(), "ok", "skipped"),
        error_kind=answers["skipped"],
        cost_usd=0.0,
    )
    return store_changes(home.store, pd.concat([rows[rows["probability"] != cases["stored"]], typed]))


def store_changes(store: Store, rows: pd.DataFrame) -> RunSummary:
    """Store the rows of `forecasts` that differ from what is there."""
    changed = store.changed(FORECASTS, rows)
    store.write(FORECASTS, changed)
    counts = {found["values"]: found["counts"] for found in changed["status"].value_counts().to_pylist()}
    return RunSummary(answered=counts.get("ok", 0), failed=counts.get("failed", 0), skipped=counts.get("skipped", 0))
