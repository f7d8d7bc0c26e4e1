"""Puts one question to a model about many texts: concurrently, under caps, storing each batch as it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import call_rows, open_gateway, record_calls
from forecast_assets.leaks.judges import calls_for, judge_texts
from forecast_assets.leaks.pending import Backlog, UnreadText
from forecast_assets.leaks.texts import AuditText
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable, TransportFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.presets import identity, resolve, searches_the_web
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.progress import Advance, track

# For each text of one call, a dataclass whose fields become the verdict's columns, or a CallFailure.
JudgeQuestion = Callable[[Model, Sequence[AuditText]], Awaitable[Sequence[Any]]]
KeepVerdicts = Callable[[list[dict[str, Any]]], object]


@dataclass
class Judged:
    """`unjudged` texts got an unusable reply. `left` ones got none and wait for the next audit: `stopped` says why."""

    judged: int = 0
    unjudged: int = 0
    left: int = 0
    stopped: str | None = None


class Judge:
    """One model, which reads backlogs under the caps."""

    def __init__(self, home: Home, name: str, caps: Sequence[Cap], question: JudgeQuestion = judge_texts) -> None:
        self.home, self.name, self.question, self.caps = home, name, question, caps
        # A verdict is needed before the forecasts are scored, and a batch can take a day.
        self.settings = resolve(name, home.settings.models).model_copy(update={"batch": False})
        if searches_the_web(self.settings):
            raise ForecastError(f"`{name}` searches the web and could look up outcomes. Choose another judge.")
        # Without the prompt, so that a new release never pays again for what was judged.
        self.revision = digest(identity(self.settings))
        self.cost_usd = 0.0
        self._tally, self._halted = Judged(), False

    def read(self, backlog: Backlog, keep: KeepVerdicts, label: str) -> Judged:
        """Judge the texts, and pass each batch's rows to `keep`."""
        self._tally = tally = Judged(stopped=self._tally.stopped if self._halted else None)
        if backlog.count and not self._halted:
            with track(label, backlog.count) as advance:
                run_to_end(self._read_all(backlog, keep, advance))
        tally.left = backlog.count - tally.judged - tally.unjudged
        return tally

    async def _read_all(self, backlog: Backlog, keep: KeepVerdicts, advance: Advance) -> None:
        async with open_gateway(self.home, self.caps, "audit") as gateway:
            try:
                model = gateway.model(self.name, self.settings)
            except ModelUnavailable as error:
                return self._halt(str(error))
            for batch in backlog.batches:
                calls = calls_for([item.given for item in batch], model.context_tokens)
                await self._read_batch(model, map(batch.__getitem__, calls), keep, advance)
                if self._halted:
                    break
        self.cost_usd += gateway.spent_usd
        return None

    async def _read_batch(
        self, shared: Model, groups: Iterator[list[UnreadText]], keep: KeepVerdicts, advance: Advance
    ) -> None:
        rows: list[dict[str, Any]] = []
        calls: list[dict[str, Any]] = []

        async def work() -> None:
            while not self._halted and (items := next(groups, None)):
                model = shared.with_own_log()
                try:
                    verdicts = await self._verdicts(model, items)
                finally:
                    calls.extend(call_rows(model, "audit"))
                call_id = model.calls[-1].reply.call_id if model.calls else None
                about = {"revision": self.revision, "model": self.name, "call_id": call_id}
                for item, verdict in zip(items, verdicts, strict=False):
                    rows.append(item.key | about | self._findings(item, verdict))
                    advance()

        try:
            await asyncio.gather(*(work() for _ in range(self.settings.concurrency)))
        finally:
            record_calls(self.home.store, calls)
            keep(rows)

    async def _verdicts(self, model: Model, items: Sequence[UnreadText]) -> Sequence[Any]:
        """None at all if the items are left for the next audit."""
        if failed_call := next((item.failed_call for item in items if item.failed_call), None):
            model = model.for_sample(failed_call)
        try:
            return await self.question(model, [item.given for item in items])
        except TransportFailure as failure:
            self._tally.stopped = self._tally.stopped or str(failure)
        except CallFailure as failure:
            return [failure] * len(items)
        except BudgetExhausted:
            self._halt("the budget is spent")
        except ModelUnavailable as error:
            self._halt(str(error))
        return ()

    def _findings(self, item: UnreadText, verdict: Any) -> dict[str, Any]:
        if not isinstance(verdict, CallFailure):
            self._tally.judged += 1
            return asdict(verdict)
        self._tally.unjudged += 1
        # A judge that cannot tell does not overrule one that could.
        earlier = {"states_outcome": True, "evidence": item.earlier_evidence} if item.earlier_evidence else {}
        return {"error": f"{verdict.kind}: {verdict}"} | earlier

    def _halt(self, reason: str) -> None:
        self._halted, self._tally.stopped = True, reason
