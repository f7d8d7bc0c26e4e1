"""One model client's view of batches: the calls that are in one already, and those that go into the next."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from forecast_assets.llm.errors import BatchPending, BudgetExhausted, ModelUnavailable
from forecast_assets.llm.ledger import Ledger
from forecast_assets.llm.ledger.batches import OpenBatch
from forecast_assets.llm.messages import Request
from forecast_assets.llm.providers.base import PreparedCall
from forecast_assets.utils.progress import notice

if TYPE_CHECKING:
    from forecast_assets.llm.batch_jobs import CollectedBatch
    from forecast_assets.llm.providers.remote import RemoteProvider


class BatchQueue:
    """Every client has one, since a call that is in a batch must not be paid for directly as well.

    The modules that talk to the server are imported late, so that a run from the cache does not wait for them.
    """

    def __init__(self, ledger: Ledger, template: OpenBatch) -> None:
        self.collected: list[CollectedBatch] = []
        self._ledger, self._template = ledger, template
        # Read before any lookup in the cache, so a batch that another process collects meanwhile is still known.
        self._unchecked = {b.id: b for b in ledger.batches.all() if b.fingerprint == template.fingerprint}
        self._batch_of = {key: batch.id for batch in self._unchecked.values() for key in ledger.batches.keys(batch)}
        self._own = [batch.id for batch in self._unchecked.values() if batch.spender == template.spender]
        self._running: set[str] = set()
        # Per batch that could not be asked about, the reason. Only its own calls are held up.
        self._unreachable: dict[str | None, str] = {}
        self._checking = asyncio.Lock()
        self._provider: RemoteProvider | None = None
        self._queued: dict[str, PreparedCall] = {}
        self._usd_left = 0.0
        self._full = ""

    async def has_collected(self, key: str) -> bool:
        """Whether the call was in a batch that has ended. Raises `BatchPending` if its batch is still running."""
        its_batch = self._batch_of.get(key)
        for batch_id in filter(None, (*self._own, its_batch)):
            async with self._checking:
                if batch_id in self._unchecked:
                    await self._check(self._unchecked[batch_id], needed=batch_id == its_batch)
        if problem := self._unreachable.get(its_batch):
            raise ModelUnavailable(problem)
        if its_batch in self._running:
            raise BatchPending
        return its_batch is not None

    async def _check(self, batch: OpenBatch, needed: bool) -> None:
        from forecast_assets.llm.batch_jobs import collect

        try:
            collected = await collect(self._ledger, batch)
        except ModelUnavailable as error:
            self._unreachable[self._unchecked.pop(batch.id).id] = str(error)
            if not needed:
                notice(f"An earlier batch is still open. {error}")
            return
        del self._unchecked[batch.id]
        if collected is None:
            self._running.add(batch.id)
            return
        self.collected.append(collected)
        if collected.failure:
            raise ModelUnavailable(collected.failure)

    def add(self, key: str, request: Request, least_usd: float) -> BatchPending:
        """Queue the call for the next batch, and return what to raise meanwhile."""
        # Otherwise each run that only asks whether the batch has ended would spend another budget.
        if key in self._queued or self._running.intersection(self._own):
            return BatchPending()
        call = (self._provider or self._open()).prepare(request)
        call = replace(call, most_usd=max(call.most_usd, least_usd))
        if not self._full and call.most_usd > max(self._usd_left, 0):
            self._full = (
                f"The next call could cost up to ${call.most_usd:.4f}, and ${max(self._usd_left, 0):.4f} is left. "
                "A batch holds the worst case of all its calls until it is collected."
            )
        if self._full:
            raise BudgetExhausted(self._full)
        self._queued[key] = call
        self._usd_left -= call.most_usd
        return BatchPending()

    def _open(self) -> "RemoteProvider":
        from forecast_assets.llm.providers.remote import RemoteProvider

        template = self._template
        self._usd_left = self._ledger.batches.usd_left(template.caps)
        self._provider = RemoteProvider(template.spender.model, template.settings, self._ledger.batches.forms(template))
        return self._provider

    async def submit(self) -> None:
        if self._queued:
            from forecast_assets.llm.batch_jobs import submit

            await submit(self._ledger, self._template, self._queued)

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()
