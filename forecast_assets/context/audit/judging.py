"""Puts one question to a model about many texts: concurrently, under caps, storing each batch as it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from forecast_assets.context.audit.pending import Backlog, UnreadText
from forecast_assets.context.audit.texts import AuditText
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.presets import identity, price_of, resolve, searches_the_web
from forecast_assets.spending import call_rows, open_gateway, record_calls
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import Advance, notice, track

# Returns a dataclass, whose fields become the verdict's columns.
JudgeQuestion = Callable[[Model, AuditText], Awaitable[Any]]
KeepVerdicts = Callable[[list[dict[str, Any]]], object]


@dataclass
class Judged:
    """`unjudged` texts got an unusable reply. `left` ones got none and wait for the next audit: `stopped` says why."""

    judged: int = 0
    unjudged: int = 0
    left: int = 0
    cost_usd: float = 0
    stopped: str | None = None


class Judge:
    """One model's pass over one backlog."""

    def __init__(self, home: Home, name: str, question: JudgeQuestion, caps: Sequence[Cap]) -> None:
        self.home, self.name, self.question, self.caps = home, name, question, caps
        self.settings = resolve(name, home.settings.models)
        if searches_the_web(self.settings):
            raise ForecastError(f"`{name}` searches the web and could look up outcomes. Choose another judge.")
        # Without the prompt, so that a new release never pays again for what was judged.
        self.revision = digest(identity(self.settings))
        self.tally = Judged()
        self._halted = False

    def read(self, backlog: Backlog, keep: KeepVerdicts, label: str) -> Judged:
        """Judge the texts, and pass each batch's rows to `keep`."""
        if backlog.count:
            if price_of(self.settings, 1, 1) is None:
                notice(f"`{self.name}` has no price, so the audit's spend is not capped.")
            with track(label, backlog.count) as advance:
                run_to_end(self._read_all(backlog, keep, advance))
        self.tally.left = backlog.count - self.tally.judged - self.tally.unjudged
        return self.tally

    async def _read_all(self, backlog: Backlog, keep: KeepVerdicts, advance: Advance) -> None:
        async with open_gateway(self.home, self.caps, "audit") as gateway:
            try:
                model = gateway.model(self.name, self.settings)
            except ModelUnavailable as error:
                return self._halt(str(error))
            for batch in backlog.batches:
                await self._read_batch(model, iter(batch), keep, advance)
                if self._halted:
                    break
        self.tally.cost_usd = gateway.spent_usd
        return None

    async def _read_batch(
        self, shared: Model, items: Iterator[UnreadText], keep: KeepVerdicts, advance: Advance
    ) -> None:
        rows: list[dict[str, Any]] = []
        calls: list[dict[str, Any]] = []

        async def work() -> None:
            while not self._halted and (item := next(items, None)):
                model = shared.with_own_log()
                try:
                    if verdict := await self._verdict(model, item):
                        about = {"revision": self.revision, "model": self.name}
                        call_id = model.calls[-1].reply.call_id if model.calls else None
                        rows.append(item.key | about | verdict | {"call_id": call_id})
                        advance()
                finally:
                    calls.extend(call_rows(model, "audit"))

        try:
            await asyncio.gather(*(work() for _ in range(self.settings.concurrency)))
        finally:
            record_calls(self.home.store, calls)
            keep(rows)

    async def _verdict(self, model: Model, item: UnreadText) -> dict[str, Any] | None:
        """The row's findings, or None if the item is left for the next audit."""
        try:
            verdict = await self.question(model.for_sample(item.failed_call) if item.failed_call else model, item.given)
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
            return asdict(verdict)
        return None

    def _halt(self, reason: str) -> None:
        self._halted, self.tally.stopped = True, reason
