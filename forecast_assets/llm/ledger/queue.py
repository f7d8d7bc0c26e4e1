"""Queues one gateway's cache reads, reservations and payments, so that several share a transaction."""

import asyncio
from collections.abc import Sequence
from typing import Any

from forecast_assets.llm.budget import Cap, CapDecision, LostCall, Reservation
from forecast_assets.llm.errors import BudgetExhausted
from forecast_assets.llm.ledger import Ledger
from forecast_assets.llm.ledger.charges import Payment
from forecast_assets.llm.messages import Reply

# Nothing tells this process when another one's calls end.
_POLL_SECONDS = 0.05


class LedgerQueue:
    """Serves whatever was asked for during one turn of the event loop, so a busier loop gets more done at once.

    It works on the loop's own thread. A payment is queued without awaiting, so no cancellation can come between a
    reply's arrival and its place in the queue.
    """

    def __init__(self, ledger: Ledger, caps: Sequence[Cap]) -> None:
        self.caps = tuple(caps)
        self.ledger = ledger
        self._lookups: list[tuple[str, asyncio.Future[Reply | None]]] = []
        self._wanted: list[tuple[Reservation, asyncio.Future[None]]] = []
        self._payments: list[tuple[Payment, asyncio.Future[Reply]]] = []
        self._lost: list[LostCall] = []
        self._unconfirmed_usd = 0.0
        self._held: set[Reservation] = set()
        self._released: list[Reservation] = []
        self._due = False
        self._poll: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None

    def check(self) -> None:
        """Once the ledger has failed, no further call may be paid for: its reply could not be kept."""
        if self._failure:
            raise self._failure.with_traceback(None)

    def find(self, key: str) -> asyncio.Future[Reply | None]:
        self.check()
        return self._queue(self._lookups, key)

    def reserve(self, reservation: Reservation) -> asyncio.Future[None]:
        """Waits for calls in flight if they are all that is in the way. Always follow it with `release`."""
        self.check()
        return self._queue(self._wanted, reservation)

    def pay(self, payment: Payment) -> asyncio.Future[Reply]:
        """Gives the reply that the cache now holds."""
        return self._queue(self._payments, payment)

    def charge(self, call: LostCall) -> None:
        self._lost.append(call)
        self._unconfirmed_usd += 0 if call.confirmed else call.usd
        self._schedule()

    def release(self, reservation: Reservation) -> None:
        """Payments and charges queued before this are charged in the same transaction."""
        if reservation in self._held:
            self._held.remove(reservation)
            self._released.append(reservation)
            self._schedule()

    def serve(self) -> None:
        self._due = False
        try:
            self._settle()
            self._reserve()
            self._look_up()
        except Exception as error:
            self._failure = error
            queued: list[tuple[Any, asyncio.Future[Any]]] = [*self._payments, *self._wanted, *self._lookups]
            for _, future in queued:
                if not future.done():
                    future.set_exception(error)
            # Payments stay queued: the ledger may recover before the gateway closes.
            self._wanted, self._lookups = [], []
        except BaseException:
            self._schedule()  # Ctrl-C can land here, and the queues must not be left unserved.
            raise

    def _queue(self, queue: list[Any], item: object) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        queue.append((item, future))
        self._schedule()
        return future

    def _schedule(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self.serve)

    def _settle(self) -> None:
        if not (self._payments or self._released or self._lost):
            return
        payments = [payment for payment, _ in self._payments]
        all_new = self.ledger.settle(payments, self._released, self.caps, self._lost)
        earlier = {} if all_new else self.ledger.find([payment.reply.call_id for payment in payments])
        for payment, future in self._payments:
            if not future.done():
                future.set_result(earlier.get(payment.reply.call_id, payment.reply))
        self._payments, self._released, self._lost = [], [], []

    def _reserve(self) -> None:
        if self._poll:
            self._poll.cancel()
        wanted = [(reservation, future) for reservation, future in self._wanted if not future.done()]
        verdicts = self.ledger.reserve([reservation for reservation, _ in wanted], self.caps) if wanted else []
        for (reservation, future), verdict in zip(wanted, verdicts, strict=True):
            if verdict is CapDecision.GRANTED:
                self._held.add(reservation)
                future.set_result(None)
            elif verdict is CapDecision.REFUSED:
                future.set_exception(self._exhausted(reservation.usd))
        self._wanted = [(reservation, future) for reservation, future in wanted if not future.done()]
        if self._wanted:
            self._poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, self.serve)

    def _exhausted(self, usd: float) -> BudgetExhausted:
        """The error for a call whose worst case is more than the caps have left."""
        left, limit = min((cap.limit_usd - self.ledger.spent(cap.scope), cap.limit_usd) for cap in self.caps)
        message = f"The next call could cost up to ${usd:.4f}, and ${max(left, 0):.4f} of ${limit:.4f} is left."
        if self._unconfirmed_usd:
            message += f" ${self._unconfirmed_usd:.4f} is counted for calls that timed out or broke off."
        return BudgetExhausted(message)

    def _look_up(self) -> None:
        found = self.ledger.find([key for key, _ in self._lookups]) if self._lookups else {}
        for key, future in self._lookups:
            if not future.done():
                future.set_result(found.get(key))
        self._lookups = []
