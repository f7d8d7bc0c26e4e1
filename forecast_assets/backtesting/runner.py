"""Takes one model's forecaster through its missing cases, storing answers as they come."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa

from forecast_assets.backtesting.calls import call_rows, record_calls
from forecast_assets.backtesting.forecasters import Forecaster
from forecast_assets.backtesting.loading import load_cases
from forecast_assets.case import Case, Forecast
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.model import Model
from forecast_assets.progress import Advance, track
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.strategies.base import Strategy

_CASES_PER_LOAD = 5000
# Few, large files keep queries quick. A crash between writes loses nothing paid for, since replies are cached first.
_ROWS_PER_WRITE = 5000
_SECONDS_PER_WRITE = 120


@dataclass
class Summary:
    """What one run of one forecaster did. `stopped` says why `left` cases were not reached."""

    answered: int = 0
    failed: int = 0
    skipped: int = 0
    left: int = 0
    paid_calls: int = 0
    cached_calls: int = 0
    cost_usd: float = 0.0
    stopped: str = ""
    first_failure: str = ""


class Runner:
    def __init__(self, home: Home, forecaster: Forecaster, missing: pa.Table, caps: Sequence[Cap]) -> None:
        assert forecaster.model and isinstance(forecaster.strategy, Strategy)
        self.home, self.missing, self.caps = home, missing, caps
        self.forecaster, self.settings, self.strategy = forecaster, forecaster.model, forecaster.strategy
        self.summary = Summary(left=missing.num_rows)
        self._who = {"forecaster": forecaster.name, "version": forecaster.version}
        self._forecasts: list[dict[str, Any]] = []
        self._calls: list[dict[str, Any]] = []
        self._written_at = time.monotonic()

    async def run(self) -> Summary:
        """However it ends, the answers so far are stored."""
        try:
            async with Gateway(self.home.ledger, self.caps) as gateway:
                with track(self.forecaster.name, self.missing.num_rows) as advance:
                    await self._answer_all(gateway, advance)
        except* ForecastError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._write(*self._take_rows())
        self.summary.cost_usd = gateway.spent_usd
        self.summary.paid_calls, self.summary.cached_calls = gateway.paid_calls, gateway.cached_calls
        return self.summary

    async def _answer_all(self, gateway: Gateway, advance: Advance) -> None:
        model = gateway.model(self.forecaster.model_name, self.settings)
        model = model.at_temperature(self.strategy.options.temperature)
        # Twice the model's concurrency, so that it stays busy while replies are read and stored.
        slots = asyncio.Semaphore(2 * self.settings.concurrency)

        def finished(task: asyncio.Task[bool]) -> None:
            slots.release()
            if not task.cancelled() and not task.exception() and task.result():
                advance(1, f"${gateway.spent_usd:.4f} so far, {self.summary.failed} failed")

        async with asyncio.TaskGroup() as tasks, aclosing(self._work()) as work:
            async for case, row in work:
                await slots.acquire()
                if self.summary.stopped:
                    break
                tasks.create_task(self._answer(case, row, model)).add_done_callback(finished)
                waiting = len(self._forecasts) + len(self._calls)
                if waiting >= _ROWS_PER_WRITE or time.monotonic() - self._written_at > _SECONDS_PER_WRITE:
                    await asyncio.to_thread(self._write, *self._take_rows())

    async def _work(self) -> AsyncIterator[tuple[Case, dict[str, Any]]]:
        options = self.strategy.options
        for start in range(0, self.missing.num_rows, _CASES_PER_LOAD):
            part = self.missing.slice(start, _CASES_PER_LOAD)
            rows = {row["case_id"]: row for row in part.select(["case_id", "input_hash", "attempt"]).to_pylist()}
            for case in await asyncio.to_thread(load_cases, self.home, part, options.context, options.snapshots):
                yield case, rows[case.case_id]

    async def _answer(self, case: Case, row: dict[str, Any], model: Model) -> bool:
        """Returns whether the case now has a row."""
        model = (model.for_sample("retry", row["attempt"]) if row["attempt"] else model).with_own_log()
        try:
            answer = await self._attempt(case, model)
        except BudgetExhausted as error:
            self.summary.stopped = str(error)
            return False
        finally:
            self._calls += call_rows(model, "forecast", self.forecaster.name, case.case_id)
        self._forecasts.append(row | self._who | {"market_id": case.market_id} | answer)
        self.summary.left -= 1
        return True

    async def _attempt(self, case: Case, model: Model) -> dict[str, Any]:
        if reason := self.strategy.cannot_take(case):
            self.summary.skipped += 1
            return {"status": "skipped", "error_kind": reason}
        try:
            forecast = await self.strategy.forecast(case, model)
            answer = _answered(forecast) | _paid(model, forecast.cost_share)
        except (BudgetExhausted, ForecastError):
            raise
        except Exception as error:
            kind, cause = (error.kind, str(error)) if isinstance(error, CallFailure) else ("exception", repr(error))
            self.summary.failed += 1
            self.summary.first_failure = self.summary.first_failure or f"{kind}: {cause}"
            return {"status": "failed", "error_kind": kind, "error": f"{kind}: {cause}"} | _paid(model)
        self.summary.answered += 1
        return answer

    def _take_rows(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        taken = self._calls, self._forecasts
        self._calls, self._forecasts, self._written_at = [], [], time.monotonic()
        return taken

    def _write(self, calls: list[dict[str, Any]], forecasts: list[dict[str, Any]]) -> None:
        # Calls first: a stored forecast is never asked for again, so its calls would have no second chance.
        record_calls(self.home.store, calls)
        if self.home.store.append(FORECASTS, forecasts):
            # Only now, so that a version with no answer, as from a mistyped model id, does not become the current one.
            self.home.store.add(FORECASTERS, [self.forecaster.row()])


def _answered(forecast: Forecast) -> dict[str, Any]:
    return {
        "status": "ok",
        "probability": float(forecast.probability),
        "reasoning": forecast.reasoning,
        "details": orjson.dumps(forecast.details, default=str).decode() if forecast.details else None,
        "prompt_id": forecast.prompt_id,
    }


def _paid(model: Model, share: float = 1.0) -> dict[str, Any]:
    costs = {call.reply.call_id: call.reply.cost_usd for call in model.calls}
    priced = [cost for cost in costs.values() if cost is not None]
    return {"call_ids": list(costs), "cost_usd": sum(priced) * share if len(priced) == len(costs) else None}
