"""Gives cases that are already here a fresher price, without making anyone pay for their answers again.

An answer counts only while its case is unchanged. One that never saw the price is carried over to the repriced case.
Where a forecaster may have seen the price, the case keeps it.
"""

import json
from collections.abc import Iterable

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.forecasters.computed import refresh_dependants
from forecast_assets.home import Home
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets.store.tables.markets import PRICES
from forecast_assets.strategies.baselines import BASELINES
from forecast_assets.strategies.registry import KINDS

_ANSWERS = "(SELECT * FROM forecast_versions WHERE list_contains($who::VARCHAR[], forecaster || '@' || version))"

# Siblings are shown together, so they keep their prices together. A learner was also shown earlier cases.
_HELD = f"""
    WITH seen AS (
        SELECT event_id, as_of, prompt_id FROM built_cases JOIN {_ANSWERS} USING (case_id) WHERE status <> 'skipped'
    )
    SELECT market_id, as_of - INTERVAL 1 MICROSECOND AS quoted_at FROM built_cases
    WHERE (event_id, as_of) IN (SELECT (event_id, as_of) FROM seen)
        OR as_of <= (SELECT max(as_of) FROM seen WHERE prompt_id IS NOT NULL)
"""

# Not where the same import changed a wording or added a sibling, since the prompt then differs.
_CARRIED_OVER = f"""
    WITH reworded AS (
        SELECT event_id, as_of FROM built_cases c JOIN market_wordings w USING (market_id, event_id)
        WHERE w.known_at = c.worded_at AND w.batch_id = $batch
    )
    SELECT f.* EXCLUDE (recorded_at, batch_id)
        REPLACE (if(f.input_hash = old.input_hash, c.input_hash, c.context_hash) AS input_hash)
    FROM {_ANSWERS} f JOIN old USING (case_id)
    JOIN (FROM built_cases ANTI JOIN reworded USING (event_id, as_of)) c USING (case_id)
    WHERE f.input_hash IN (old.input_hash, old.context_hash) AND c.input_hash <> old.input_hash
"""


class Repricing:
    """`prices` are the rows to store, and `held` counts the others. `even_if_seen` holds none back."""

    def __init__(self, home: Home, prices: list[Row], even_if_seen: bool) -> None:
        self._home, self.held = home, 0
        store = home.store
        self.prices = store.changed(PRICES, prices)
        self._run_here = store.rows("FROM forecasters WHERE kind <> 'imported'") if self.prices.num_rows else []
        if not self._run_here:
            return
        refresh_cases(home)
        self._old_cases = store.query("SELECT case_id, input_hash, context_hash FROM built_cases")
        if not even_if_seen:
            paid = [row for row in self._run_here if row["kind"] not in (*BASELINES, "ensemble", "adjusted")]
            held = store.query(_HELD, {"who": [_versioned(row) for row in paid if not _is_blind_to_price(row)]})
            kept = store.query("FROM given ANTI JOIN held USING (market_id, quoted_at)", given=self.prices, held=held)
            kept = kept.cast(self.prices.schema)
            self.prices, self.held = kept, self.prices.num_rows - kept.num_rows

    def update_answers(self, batch_id: str) -> None:
        """Call this once the transaction with the prices is committed."""
        if not self._run_here or not self.prices.num_rows:
            return
        store = self._home.store
        refresh_cases(self._home)
        blind = [_versioned(row) for row in self._run_here if _is_blind_to_price(row)]
        carried = store.query(_CARRIED_OVER, {"who": blind, "batch": batch_id}, old=self._old_cases)
        store.append(FORECASTS, carried)
        recompute_baselines(self._home, BASELINES)
        for name in carried["forecaster"].unique().to_pylist():
            refresh_dependants(self._home, name)


def recompute_baselines(home: Home, names: Iterable[str]) -> None:
    """Those of them that have answers here. The answers rest on prices and outcomes, and cost nothing."""
    if stored := sorted(home.store.current_forecasters().keys() & names):
        refresh_cases(home)
        backtest = Backtest(home, BacktestRequest(tuple(stored)))
        for name in stored:
            backtest.run(name)


def _is_blind_to_price(forecaster: Row) -> bool:
    """A user's own code or template can read the price whatever its options say."""
    options = json.loads(forecaster["options"] or "{}")
    built_in = forecaster["model"] and forecaster["kind"] in KINDS.keys() - {"ensemble"}
    return bool(built_in) and not options.get("show_price") and not options.get("templates")


def _versioned(forecaster: Row) -> str:
    return f"{forecaster['forecaster']}@{forecaster['version']}"
