"""Sends calls as a batch, and collects it. After a kill at any point, the next run goes on from the ledger."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from uuid import uuid4

import orjson

from forecast_assets.llm.budget import LostCall, Spender
from forecast_assets.llm.errors import CallFailure, ModelUnavailable
from forecast_assets.llm.ledger import LeaseTaken, Ledger
from forecast_assets.llm.ledger.batches import OpenBatch
from forecast_assets.llm.ledger.charges import Payment
from forecast_assets.llm.messages import Call, Reply
from forecast_assets.llm.providers.base import AttemptBill, PreparedCall, Rephrase, Unsupported
from forecast_assets.llm.providers.batch_api import BatchApi, MayHaveStarted, NotFound, RemoteBatch
from forecast_assets.llm.providers.endpoint import ServerAnswer, check_size
from forecast_assets.llm.providers.remote import RemoteProvider, most_bytes
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.progress import notice
from forecast_assets.utils.services import TemporaryError

MOST_LINES = 50_000
# Half of what the API allows, so that an upload ends within a call's time limit.
MOST_BYTES = 100_000_000
# A batch whose start was never confirmed may take a moment to be listed.
_LISTED_WITHIN = timedelta(seconds=60)
_RESULTS_KEPT = timedelta(days=30)


async def submit(ledger: Ledger, template: OpenBatch, calls: Mapping[str, PreparedCall]) -> None:
    """Send the calls in as few batches like `template` as the API allows, for as long as the caps have room."""
    async with _connected(ledger, template) as (provider, api):
        for lines in _files(calls):
            batch = replace(template, id=uuid4().hex, sent_at=utc_now(), key_hash=provider.endpoint.key_hash)
            with ledger.lease(f"batch:{batch.id}"):
                batch = ledger.batches.open(batch, {key: calls[key] for key in lines})
                if batch.calls:
                    content = b"".join(list(lines.values())[: batch.calls])
                    await _start(ledger, api, batch, content, calls[next(iter(lines))].path)


def _files(calls: Mapping[str, PreparedCall]) -> Iterator[dict[str, bytes]]:
    """Request lines by key, grouped into files. A file serves one endpoint."""
    for path in sorted({call.path for call in calls.values()}):
        lines: dict[str, bytes] = {}
        size = 0
        for key in (key for key, call in calls.items() if call.path == path):
            request = {"custom_id": key, "method": "POST", "url": f"/v1{path}", "body": calls[key].body}
            line = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
            if lines and (len(lines) == MOST_LINES or size + len(line) > MOST_BYTES):
                yield lines
                lines, size = {}, 0
            lines[key] = line
            size += len(line)
        yield lines


async def _start(ledger: Ledger, api: BatchApi, batch: OpenBatch, lines: bytes, path: str) -> None:
    try:
        # Stored before the batch is started, since the file's id is how a later run would find it.
        ledger.batches.update(batch := replace(batch, file_id=await api.upload(lines), sent_at=utc_now()))
        remote = await api.start(batch.file_id, path)
    except ModelUnavailable as error:
        if not isinstance(error, MayHaveStarted):
            ledger.batches.close(batch)
        raise
    ledger.batches.update(replace(batch, remote_id=remote.id))
    reserved = f", and reserved their worst case of ${batch.reserved_usd:,.4f}" if batch.reserved_usd else ""
    notice(f"Sent a batch of {batch.calls:,} calls to `{batch.spender.model}`{reserved}.")


@dataclass
class CollectedBatch:
    """What a batch brought. `failure` says why sending its other calls again would be in vain."""

    spender: Spender
    calls: list[Call] = field(default_factory=list)
    lost: list[LostCall] = field(default_factory=list)
    rejections: list[Reply] = field(default_factory=list)
    failure: str = ""

    def add(self, provider: RemoteProvider, key: str, call: PreparedCall, answer: ServerAnswer) -> None:
        """Read one answer as if the call had been made directly. A call that gets no reply goes in a later batch."""
        bill = AttemptBill(possible=True)
        try:
            check_size(len(answer.content), most_bytes(call.request))
            reply = replace(provider.read(call, answer, bill), call_id=key, paid_at=utc_now())
        except (CallFailure, ModelUnavailable, Unsupported, Rephrase, TemporaryError) as error:
            if lost := bill.lost_call(self.spender, call.most_usd, error):
                self.lost.append(lost)
            if isinstance(error, CallFailure):
                self.rejections.append(Reply(text=str(error), failure_kind=error.kind, call_id=key))
            elif isinstance(error, ModelUnavailable):
                self.failure = str(error)
            elif isinstance(error, Unsupported):
                self.failure = str(provider.unavailable(str(error).rstrip(".")))
        else:
            self.calls.append(Call("batch", call.request, reply))
            if rest := bill.unconfirmed_rest(self.spender, call.most_usd, reply):
                self.lost.append(rest)


async def has_ended(ledger: Ledger, batch: OpenBatch) -> bool:
    """Whether `collect` has something to do."""
    if not batch.remote_id:
        return utc_now() - batch.sent_at > _LISTED_WITHIN
    if utc_now() - batch.sent_at > _RESULTS_KEPT:
        return True
    async with _connected(ledger, batch) as (provider, api):
        with suppress(NotFound):
            return (await api.get(batch.remote_id)).ended
        _require_the_sending_key(provider, batch)
    return True


async def collect(ledger: Ledger, batch: OpenBatch, abandon: bool = False) -> CollectedBatch | None:
    """Cache the replies of a batch that has ended. Returns None while it runs, or another process is at work on it.

    If its server cannot be asked about it, this raises, unless the batch is too old to have results or is to be
    abandoned. It is then given up, as is one that the server has forgotten.
    """
    with suppress(LeaseTaken), ledger.lease(f"batch:{batch.id}", wait=False):
        current = next((found for found in ledger.batches.all() if found.id == batch.id), None)
        if current is None:
            return CollectedBatch(batch.spender)
        try:
            async with _connected(ledger, current) as (provider, api):
                if not (collected := await _download(ledger, provider, api, current)):
                    return None
                ledger.batches.save_forms(current, provider.forms)
        except ModelUnavailable as error:
            if not (abandon or utc_now() - current.sent_at > _RESULTS_KEPT):
                advice = "To give that batch up and pay for its calls again, run the backtest with --abandon-batches."
                raise ModelUnavailable(f"{error}\n{advice}") from None
            collected = _give_up(current, "its server cannot be asked for it")
        replies = [*(call.reply for call in collected.calls), *collected.rejections]
        payments = [Payment(batch.spender.model, reply, reply.cost_usd or 0) for reply in replies]
        ledger.batches.close(current, payments, collected.lost)
        return collected
    return None


def _give_up(batch: OpenBatch, cause: str) -> CollectedBatch:
    notice(
        f"Gave up a batch of {batch.calls:,} calls to `{batch.spender.model}`, since {cause}. It counts as "
        f"${batch.reserved_usd:,.4f} of unconfirmed spend, and its calls will be made again."
    )
    lost = LostCall(batch.spender, f"a batch was lost: {cause}", batch.reserved_usd)
    return CollectedBatch(batch.spender, lost=[lost])


def _require_the_sending_key(provider: RemoteProvider, batch: OpenBatch) -> None:
    """A batch that is not found has been forgotten only if it is asked for with the key that sent it."""
    if batch.key_hash != provider.endpoint.key_hash:
        name = batch.remote_id or batch.file_id
        raise provider.unavailable(f"its server cannot find the batch {name}. Use the key that sent it")


async def _download(ledger: Ledger, provider: RemoteProvider, api: BatchApi, batch: OpenBatch) -> CollectedBatch | None:
    collected, age = CollectedBatch(batch.spender), utc_now() - batch.sent_at
    try:
        if not (remote := await _find(ledger, api, batch)):
            patience = min(_LISTED_WITHIN, timedelta(seconds=batch.settings.timeout_seconds))
            never_started = not batch.file_id or age > patience
            return collected if never_started else None
        if not remote.ended:
            return _give_up(batch, "it never ended") if age > _RESULTS_KEPT else None
        results = await api.results(remote)
    except NotFound:
        _require_the_sending_key(provider, batch)
        return _give_up(batch, "its server has forgotten it")
    for key, call in ledger.batches.calls(batch).items():
        if answer := results.get(key):
            collected.add(provider, key, call, answer)
        elif key not in results and remote.status == "completed":
            collected.lost.append(LostCall(batch.spender, "the batch's results leave it out", call.most_usd))
    if remote.status == "failed":
        cause = provider.endpoint.quotable(remote.error).rstrip(".")
        collected.failure = f"The batch {remote.id} failed: {cause}. If it was too large, send less with --limit."
    notice(
        f"Collected a batch from `{batch.spender.model}`: {len(collected.calls):,} of {batch.calls:,} calls answered."
    )
    return collected


async def _find(ledger: Ledger, api: BatchApi, batch: OpenBatch) -> RemoteBatch | None:
    if batch.remote_id:
        return await api.get(batch.remote_id)
    if remote := await api.started_from(batch.file_id) if batch.file_id else None:
        ledger.batches.update(replace(batch, remote_id=remote.id))
    return remote


@asynccontextmanager
async def _connected(ledger: Ledger, batch: OpenBatch) -> AsyncIterator[tuple[RemoteProvider, BatchApi]]:
    """With the settings from when the batch was sent: its address and prices still apply to it."""
    provider = RemoteProvider(batch.spender.model, batch.settings, ledger.batches.forms(batch))
    try:
        yield provider, BatchApi(provider, batch.settings)
    finally:
        await provider.close()
