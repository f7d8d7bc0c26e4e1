"""The life of one model's calls: cache, queue, budget, attempts, and cache again."""

import asyncio
import random
from dataclasses import dataclass, field, replace
from itertools import count

from forecast_assets.llm.budget import Reservation
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable
from forecast_assets.llm.health import Health
from forecast_assets.llm.ledger import Payment
from forecast_assets.llm.ledger.batcher import LedgerBatcher
from forecast_assets.llm.model import Reply, Request
from forecast_assets.llm.presets import identity, price_of, runs_on_this_machine
from forecast_assets.llm.providers.base import Provider, Rephrase, TryAgain, Unsupported, kind_of
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.hashing import digest

_LONGEST_BACKOFF_SECONDS = 30
_EVERY_KIND = "every kind"


@dataclass(slots=True)
class Tally:
    spent_usd: float = 0
    paid_calls: int = 0
    cached_calls: int = 0


@dataclass(slots=True)
class PendingCall:
    """One call, and everyone who waits for it."""

    key: str
    request: Request
    waiters: list[asyncio.Future[Reply]] = field(default_factory=list)
    missed_cache: bool = False
    # Sent, and so being paid for, whether or not anyone still waits.
    sent: bool = False
    task: asyncio.Task[None] = field(init=False)

    @property
    def abandoned(self) -> bool:
        return all(waiter.done() for waiter in self.waiters)


class ModelClient:
    """The `Backend` of one model. Each call is its own task, so cancelling a caller cannot lose a paid reply."""

    def __init__(self, name: str, settings: ModelSettings, teller: LedgerBatcher, tally: Tally) -> None:
        self.settings = settings
        self.flights: dict[str, PendingCall] = {}
        self._name = name
        self._teller = teller
        self._tally = tally
        self._fingerprint = _fingerprint(name, settings)
        self._provider: Provider | None = None
        self._health = Health(name, settings.retries)
        # An embedded model already uses every core for one call.
        self._slots = asyncio.Semaphore(1 if settings.local else settings.concurrency)
        self._next_start = 0.0
        self._down: dict[str, str] = {}

    async def complete(self, request: Request) -> Reply:
        key = digest(self._fingerprint, _content(request), length=32)
        if (flight := self.flights.get(key)) is None:
            flight = self.flights[key] = PendingCall(key, request)
            flight.task = asyncio.create_task(self._run(flight))
        waiter = asyncio.get_running_loop().create_future()
        flight.waiters.append(waiter)
        try:
            reply: Reply = await waiter
        except asyncio.CancelledError:
            if flight.abandoned:
                self.ground(flight)
            raise
        self._tally.cached_calls += reply.cached
        return reply

    def ground(self, flight: PendingCall, error: Exception | None = None) -> None:
        """Let a call's waiters go, and stop the call unless it has been sent."""
        for waiter in flight.waiters:
            if error is None:
                waiter.cancel()
            elif not waiter.done():
                waiter.set_exception(error)
        if not flight.sent:
            flight.task.cancel()
            self._forget(flight)

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()

    def _forget(self, flight: PendingCall) -> None:
        if self.flights.get(flight.key) is flight:
            del self.flights[flight.key]

    async def _run(self, flight: PendingCall) -> None:
        try:
            reply = await self._teller.find(flight.key) or await self._call_provider(flight)
            for waiter in flight.waiters:
                if not waiter.done():
                    waiter.set_result(reply)
                    reply = reply if reply.cached or len(flight.waiters) == 1 else replace(reply, cached=True)
        except ModelUnavailable as error:
            self._go_down(_EVERY_KIND, str(error))
        except Unsupported as error:
            self._go_down(kind_of(flight.request), f"The model `{self._name}` cannot be used: {error}")
        except Exception as error:
            self.ground(flight, error)
        finally:
            self._forget(flight)
            for waiter in flight.waiters:
                waiter.cancel()

    def _go_down(self, kind: str, message: str) -> None:
        """Fail every waiting call of this kind at once. Cached replies are still served."""
        message = self._down.setdefault(kind, message)
        for flight in list(self.flights.values()):
            if flight.missed_cache and kind in (_EVERY_KIND, kind_of(flight.request)):
                self.ground(flight, ModelUnavailable(message))

    async def _call_provider(self, flight: PendingCall) -> Reply:
        flight.missed_cache = True
        if message := self._down.get(_EVERY_KIND):
            raise ModelUnavailable(message)
        if message := self._down.get(kind_of(flight.request)):
            raise Unsupported(message)
        self._refuse_unknown_cost()
        self._provider = self._provider or _open(self._name, self.settings)
        # The slot is kept through back-offs, which eases the load on a struggling server, and until the reply is
        # stored, so that a killed process loses no more than `concurrency` replies.
        async with self._slots:
            try:
                reply = await self._keep_trying(self._provider, flight)
            except CallFailure as error:
                self._health.call_failed(error)
                raise
        self._health.replied(flight.request, reply)
        return reply

    def _refuse_unknown_cost(self) -> None:
        unpriced = price_of(self.settings, 0, 0) is None
        if (
            unpriced
            and any(cap.limit_usd <= 0 for cap in self._teller.caps)
            and not runs_on_this_machine(self.settings)
        ):
            raise BudgetExhausted(
                f"The budget is $0 and the model `{self._name}` has no prices, so a call might cost money. "
                "If it is free, set `usd_per_million_input` and `usd_per_million_output` to 0."
            )

    async def _keep_trying(self, provider: Provider, flight: PendingCall) -> Reply:
        attempts, wasted_usd = count(1), 0.0
        while not flight.abandoned:
            try:
                return await self._attempt(provider, flight, wasted_usd)
            except Rephrase as lesson:
                wasted_usd += (lesson.wasted and lesson.wasted.cost_usd) or 0
            except TryAgain as error:
                self._health.attempt_failed(error, attempt := next(attempts))
                backoff = min(self.settings.backoff_seconds * 2 ** min(attempt - 1, 30), _LONGEST_BACKOFF_SECONDS)
                if not flight.abandoned:
                    await asyncio.sleep(max(error.after, backoff * random.uniform(0.5, 1)))
        raise asyncio.CancelledError

    async def _attempt(self, provider: Provider, flight: PendingCall, wasted_usd: float) -> Reply:
        reservation = Reservation(provider.most_usd(flight.request))
        try:
            if reservation.usd and self._teller.caps:
                await self._teller.reserve(reservation)
            await self._keep_pace()
            self._teller.check()
            if provider.most_usd(flight.request) > reservation.usd:
                raise Rephrase  # Another call has just shown that this one may cost more.
            flight.sent = True
            try:
                stored = self._pay(flight.key, await provider.send(flight.request), wasted_usd)
            except Rephrase as lesson:
                if lesson.wasted:
                    self._pay(f"{flight.key}-wasted", lesson.wasted, 0).cancel()
                raise
        finally:
            flight.sent = False
            self._teller.release(reservation)
        return await stored

    def _pay(self, key: str, reply: Reply, wasted_usd: float) -> asyncio.Future[Reply]:
        usd = reply.cost_usd or 0
        self._tally.spent_usd += usd
        self._tally.paid_calls += 1
        cost_usd = reply.cost_usd and reply.cost_usd + wasted_usd
        return self._teller.pay(
            Payment(self._name, replace(reply, call_id=key, paid_at=utc_now(), cost_usd=cost_usd), usd)
        )

    async def _keep_pace(self) -> None:
        if rate := self.settings.requests_per_minute:
            now = asyncio.get_running_loop().time()
            start = max(now, self._next_start)
            self._next_start = start + 60 / rate
            await asyncio.sleep(start - now)


def _fingerprint(name: str, settings: ModelSettings) -> str:
    # These two reach a reply only through the request, which is hashed anyway.
    model = {key: value for key, value in identity(settings).items() if key not in ("temperature", "context_tokens")}
    # Two servers may both call their model "default". The name keeps them apart, and survives a change of address.
    return digest(model, settings.local or settings.provider or f"models.{name}")


def _content(request: Request) -> dict[str, object]:
    """The request without its unset options, so that an option added later leaves existing keys as they are."""
    content = {
        "messages": [dict(message) for message in request.messages],
        "temperature": None if request.temperature is None else float(request.temperature),
        "max_tokens": request.max_tokens,
        "schema": request.schema,
        "logprobs": request.logprobs or None,
        "web_search": request.web_search or None,
        "sample": request.sample or None,
    }
    return {key: value for key, value in content.items() if value is not None}


def _open(name: str, settings: ModelSettings) -> Provider:
    # Imported here, since a run that is answered from the cache should not wait for either library.
    if settings.local:
        from forecast_assets.llm.providers.embedded import EmbeddedProvider

        return EmbeddedProvider(name, settings)
    from forecast_assets.llm.providers.remote import RemoteProvider

    return RemoteProvider(name, settings)
