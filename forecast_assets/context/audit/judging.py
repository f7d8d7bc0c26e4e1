"""Runs the model judge and the result-time filter: many calls at once, under caps, stored as they arrive."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from forecast_assets.context.audit import pending
from forecast_assets.context.audit.judges import judge_result_time, judge_snapshot
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.model import Model
from forecast_assets.llm.presets import identity, price_of, resolve, searches_the_web
from forecast_assets.spending import call_rows, record_calls
from forecast_assets.store.schema import Table
from forecast_assets.store.tables.audits import AUDITS, RESULT_TIMES
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import Advance, notice, track


@dataclass
class Judged:
    """`left` is what the next audit takes up, and `stopped` says why."""

    judged: int = 0
    unjudged: int = 0
    left: int = 0
    cost_usd: float = 0
    stopped: str | None = None


@dataclass(frozen=True)
class _Task:
    table: Table
    key: Callable[[Any], dict[str, Any]]
    judge: Callable[[Model, Any], Awaitable[dict[str, Any]]]


_SNAPSHOTS = _Task(AUDITS, lambda s: {"snapshot_id": s.snapshot_id, "screen": "judge"}, judge_snapshot)
_MARKETS = _Task(
    RESULT_TIMES,
    lambda m: {"market_id": m.market_id, "worded_at": m.worded_at, "event_id": m.event_id},
    judge_result_time,
)


class Judge:
    """One model's pass over what it has not read."""

    def __init__(self, home: Home, name: str, caps: Sequence[Cap]) -> None:
        self.home, self.name, self.caps = home, name, caps
        self.settings = resolve(name, home.settings.models)
        if searches_the_web(self.settings):
            raise ForecastError(f"`{name}` searches the web and could look up outcomes. Name another under [audit].")
        # Without the prompt, so that a new release never pays again for what was judged.
        self.revision = digest(identity(self.settings))
        self.tally = Judged()
        self._halted = False

    def read_snapshots(self, retry: bool) -> Judged:
        unread = pending.unread_snapshots(self.home.store, "judge", self.revision, retry)
        return self._run(_SNAPSHOTS, pending.with_texts(self.home.store, unread), unread.num_rows, "Judging snapshots")

    def read_markets(self, retry: bool) -> Judged:
        unread = pending.unread_markets(self.home.store, self.revision, retry)
        return self._run(_MARKETS, pending.as_markets(unread), unread.num_rows, "Reading result times")

    def _run(self, task: _Task, batches: Iterator[list[Any]], total: int, label: str) -> Judged:
        if total:
            if price_of(self.settings, 1, 1) is None:
                notice(f"`{self.name}` has no price, so the audit's spend is not capped.")
            with track(label, total) as advance:
                run_to_end(self._read_all(task, batches, advance))
        self.tally.left = total - self.tally.judged - self.tally.unjudged
        return self.tally

    async def _read_all(self, task: _Task, batches: Iterator[list[Any]], advance: Advance) -> None:
        async with Gateway(self.home.ledger, self.caps) as gateway:
            try:
                model = gateway.model(self.name, self.settings)
            except ModelUnavailable as error:
                return self._halt(str(error))
            for batch in batches:
                await self._read_batch(task, model, iter(batch), advance)
                if self._halted:
                    break
        self.tally.cost_usd = gateway.spent_usd
        return None

    async def _read_batch(self, task: _Task, shared: Model, items: Iterator[Any], advance: Advance) -> None:
        rows: list[dict[str, Any]] = []
        calls: list[dict[str, Any]] = []

        async def work() -> None:
            while not self._halted and (item := next(items, None)):
                model = shared.with_own_log()
                try:
                    if verdict := await self._verdict(task, model, item):
                        about = {"revision": self.revision, "model": self.name, "wording": item.wording}
                        call_id = model.calls[-1].reply.call_id if model.calls else None
                        rows.append(task.key(item) | about | verdict | {"call_id": call_id})
                        advance()
                finally:
                    calls.extend(call_rows(model, "audit"))

        try:
            await asyncio.gather(*(work() for _ in range(self.settings.concurrency)))
        finally:
            record_calls(self.home.store, calls)
            self.home.store.add(task.table, rows)

    async def _verdict(self, task: _Task, model: Model, item: Any) -> dict[str, Any] | None:
        """The row's findings, or None if the item is left for the next audit."""
        try:
            verdict = await task.judge(model.for_sample(item.failed_call) if item.failed_call else model, item)
        except TransportFailure as failure:
            self.tally.stopped = self.tally.stopped or str(failure)
        except CallFailure as failure:
            self.tally.unjudged += 1
            return {"error": f"{failure.kind}: {failure}"}
        except BudgetExhausted:
            self._halt("the budget is spent")
        except ModelUnavailable as error:
            self._halt(str(error))
        else:
            self.tally.judged += 1
            return verdict
        return None

    def _halt(self, reason: str) -> None:
        self._halted, self.tally.stopped = True, reason
