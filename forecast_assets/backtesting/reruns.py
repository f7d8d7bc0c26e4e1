"""Keeps a rerun that stopped early from leaving old answers among the new ones, or from being paid for twice."""

import pyarrow as pa

from forecast_assets.forecasters.forecaster import Forecaster
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import FORECASTS

# No case has this hash, so the answer is stale, and the next backtest makes the attempt that the rerun meant to.
_UNREACHED = """
    SELECT f.* EXCLUDE (recorded_at, batch_id) REPLACE ('rerun' AS input_hash, asked.attempt AS attempt)
    FROM forecast_versions f JOIN asked USING (case_id)
    WHERE forecaster = ? AND version = ? AND coalesce(f.attempt, 0) < asked.attempt
"""


def is_unfinished(store: Store, forecaster: Forecaster, missing: pa.Table) -> bool:
    """Whether an earlier rerun has yet to reach any of these cases."""
    sql = """
        SELECT 1 FROM forecast_versions SEMI JOIN missing USING (case_id)
        WHERE forecaster = ? AND version = ? AND input_hash = 'rerun' LIMIT 1
    """
    return bool(store.value(sql, [forecaster.name, forecaster.version], missing=missing))


def mark_unreached(store: Store, forecaster: Forecaster, asked: pa.Table, batched: bool) -> None:
    """A rerun that replaced nothing, as when a bot is down, leaves the old answers as they are."""
    unreached = store.query(_UNREACHED, [forecaster.name, forecaster.version], asked=asked)
    if batched or unreached.num_rows < sum(attempt > 0 for attempt in asked["attempt"].to_pylist()):
        store.append(FORECASTS, unreached)
