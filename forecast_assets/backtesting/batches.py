"""Collects the batches that have ended, and goes on with the backtests that sent them, with nobody watching."""

import secrets
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.daily_loop import record_status
from forecast_assets.backtesting.runner import RunSummary
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import batch_call_rows, open_batches, record_calls, record_lost_calls
from forecast_assets.llm.ledger.batches import OpenBatch
from forecast_assets.utils.async_runner import run_to_end

if TYPE_CHECKING:
    from forecast_assets.llm.batch_jobs import CollectedBatch


def any_batch_ended(home: Home) -> bool:
    """Asks the providers. Raises only if one cannot be asked and no other batch has ended."""
    problem = None
    for batch in open_batches(home):
        # Imported here, since the sensor asks all day and there is seldom a batch.
        from forecast_assets.llm.batch_jobs import has_ended

        try:
            if run_to_end(has_ended(home.ledger, batch)):
                return True
        except ForecastError as error:
            problem = error
    if problem:
        raise problem
    return False


def collect_batches(home: Home) -> dict[str, RunSummary]:
    """Store the answers of every batch that has ended. Returns what was done for each of their forecasters.

    A next step, or a call that expired, goes into a new batch only under the daily cap and the sender's own.
    """
    from forecast_assets.llm.batch_jobs import collect

    summaries: dict[str, RunSummary] = {}
    # Failures are kept per forecaster, so that one does not hold up the others.
    ended: dict[str, OpenBatch] = {}
    collected = []
    for batch in open_batches(home):
        name = batch.spender.forecaster
        try:
            if result := run_to_end(collect(home.ledger, batch)):
                collected.append(result)
                if result.failure:
                    raise ForecastError(result.failure)
                ended[name] = batch
        except ForecastError as error:
            summaries[name] = RunSummary(stopped=str(error))
    try:
        summaries |= {name: _resume(home, name, batch) for name, batch in ended.items() if name not in summaries}
    finally:
        _record(home, collected)
    return summaries


def abandon_batches(home: Home, models: Collection[str]) -> None:
    """Give up the batches that cannot be collected, of these models or else of all. Their calls are made again."""
    from forecast_assets.llm.batch_jobs import collect

    own = [batch for batch in open_batches(home) if not models or batch.spender.model in models]
    _record(home, [result for batch in own if (result := run_to_end(collect(home.ledger, batch, abandon=True)))])


def _record(home: Home, collected: "list[CollectedBatch]") -> None:
    record_calls(home.store, (row for result in collected for row in batch_call_rows(result.spender, result.calls)))
    record_lost_calls(home)
    open_batches(home)


def _resume(home: Home, name: str, batch: OpenBatch) -> RunSummary:
    sent = BacktestRequest(**{**batch.origin, "forecasters": tuple(batch.origin["forecasters"])})
    # The daily loop's shares of one day's cap do not bind another day.
    scope = secrets.token_hex(8) if sent.budget_usd is None else sent.scope
    try:
        summary = Backtest(home, replace(sent, scope=scope, unattended=True, rerun=False)).run(name)
    except ForecastError as error:
        summary = RunSummary(stopped=str(error))
    record_status(home, name, replace(sent, unattended=sent.budget_usd is None), summary.stopped)
    return summary
