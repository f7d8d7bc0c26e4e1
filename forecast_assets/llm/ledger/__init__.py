"""What every process shares about model calls: cached replies, money spent and set aside, and leases."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from forecast_assets.errors import ForecastError
from forecast_assets.llm.budget import Cap, CapDecision, LostCall, Reservation, decide
from forecast_assets.llm.ledger.batches import BatchTable
from forecast_assets.llm.ledger.charges import Payment, balances, list_lost_calls, record
from forecast_assets.llm.ledger.database import LedgerDatabase, change
from forecast_assets.llm.ledger.holders import Holder
from forecast_assets.llm.messages import Reply
from forecast_assets.utils.progress import notice

_KEYS_PER_QUERY = 500
_LEASE_POLL_SECONDS = 0.2

_FIND = sa.text("SELECT key, reply FROM ledger_replies WHERE key IN :keys").bindparams(
    sa.bindparam("keys", expanding=True)
)
_RESERVE = "INSERT INTO ledger_reservations (id, scope, usd, holder) VALUES (:id, :scope, :usd, :holder)"
_UNLIST_CALL = "DELETE FROM ledger_lost_calls WHERE id = :id"
_ALLOT = "INSERT INTO ledger_shares (scope, name, usd) VALUES (:scope, :name, :usd) ON CONFLICT DO NOTHING"
_SET_DEAREST = (
    "INSERT INTO ledger_dearest_calls (model, usd) VALUES (:model, :usd) "
    "ON CONFLICT (model) DO UPDATE SET usd = excluded.usd"
)
_TAKE = "INSERT INTO ledger_leases (name, holder) VALUES (:name, :holder) ON CONFLICT DO NOTHING"
_LESSEE = sa.text("SELECT host, pid FROM ledger_leases JOIN ledger_holders ON id = holder WHERE name = :name")


@dataclass(frozen=True, slots=True)
class DayTotal:
    day: date
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    usd: float


class LeaseTaken(ForecastError):
    """Another process holds the lease."""


class Ledger:
    """A SQLite file or a PostgreSQL database, safe to use from many threads, processes and machines.

    What a process on another machine holds is freed `ttl_seconds` after its last heartbeat.
    """

    def __init__(self, url: str, *, ttl_seconds: float = 30) -> None:
        self._database = LedgerDatabase(url)
        self._holder = Holder(self._database, ttl_seconds)
        self.batches = BatchTable(self._database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._holder.close()
        self._database.close()

    def find(self, keys: Sequence[str]) -> dict[str, Reply]:
        """The cached replies among these keys."""
        found = {}
        with self._database.reading() as connection:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                for key, stored in connection.execute(_FIND, {"keys": keys[start : start + _KEYS_PER_QUERY]}).all():
                    found[key] = self._decode(key, stored)
        return found

    def check(self) -> int:
        """Read the whole cache and return the number of replies. Raises if any part is damaged."""
        with self._database.reading() as connection:
            if connection.dialect.name == "sqlite":
                verdict = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
                if verdict != "ok":
                    raise self._database.damaged(verdict.splitlines()[-1])
            everything = sa.text("SELECT key, reply FROM ledger_replies").execution_options(stream_results=True)
            return sum(bool(self._decode(key, stored)) for key, stored in connection.execute(everything))

    def reserve(self, wanted: Sequence[Reservation], caps: Sequence[Cap]) -> list[CapDecision]:
        """Set each amount aside under all the caps or under none."""
        self._holder.register()
        scopes = {cap.scope for cap in caps}
        with self._database.writing() as connection:
            verdicts = decide(wanted, caps, *balances(connection, scopes))
            if CapDecision.WAIT in verdicts and self._holder.release_dead_holders(connection):
                verdicts = decide(wanted, caps, *balances(connection, scopes))
            granted = [r for r, verdict in zip(wanted, verdicts, strict=True) if verdict is CapDecision.GRANTED]
            rows = [{"id": r.id, "scope": s, "usd": r.usd, "holder": self._holder.id} for r in granted for s in scopes]
            change(connection, _RESERVE, *rows)
            in_flight = [LostCall(r.spender, "the process ended during the call", r.usd, id=r.id) for r in granted]
            list_lost_calls(connection, in_flight, self._holder.id)
        return verdicts

    def settle(
        self,
        payments: Sequence[Payment],
        released: Sequence[Reservation],
        caps: Sequence[Cap],
        lost: Sequence[LostCall] = (),
    ) -> bool:
        """Store replies and lost calls, charge both to the caps and release reservations, all at once.

        Returns False if some other process had stored a reply under one of the keys. The earlier reply stays.
        """
        ids = [{"id": reservation.id} for reservation in released]
        with self._database.writing() as connection:
            change(connection, "DELETE FROM ledger_reservations WHERE id = :id", *ids)
            change(connection, _UNLIST_CALL, *ids)
            return record(connection, payments, lost, {cap.scope for cap in caps})

    @contextmanager
    def taking_lost_calls(self) -> Iterator[list[LostCall]]:
        """The lost calls so far, those of dead processes too. They leave the ledger if the block succeeds."""
        with self._database.writing() as connection:
            self._holder.release_dead_holders(connection)
            rows = connection.execute(sa.text("SELECT call FROM ledger_lost_calls WHERE holder = ''")).scalars().all()
        calls = list(map(TypeAdapter(LostCall).validate_json, rows))
        yield calls
        if calls:
            self._database.write(_UNLIST_CALL, *({"id": call.id} for call in calls))

    def spent(self, scope: str) -> float:
        """Dollars charged to a cap's scope, unconfirmed ones too. Calls in flight are not counted."""
        with self._database.reading() as connection:
            return balances(connection, [scope])[0][scope]

    def dearest_call(self, model: str) -> float | None:
        """What `set_dearest_call` last stored under this key."""
        rows = self._database.read("SELECT usd FROM ledger_dearest_calls WHERE model = :model", model=model)
        return rows[0].usd if rows else None

    def set_dearest_call(self, model: str, usd: float) -> None:
        self._database.write(_SET_DEAREST, {"model": model, "usd": usd})

    def totals(self) -> list[DayTotal]:
        """What was paid on each UTC day for each model. A model with no prices counts calls and tokens only."""
        query = "SELECT day, model, calls, input_tokens, output_tokens, usd FROM ledger_days ORDER BY 1, 2"
        return [DayTotal(date.fromisoformat(day), *rest) for day, *rest in self._database.read(query)]

    def allot(self, scope: str, shares: Mapping[str, float]) -> dict[str, float]:
        """Store the shares that the scope lacks and return all that it has, so that a backfill's runs agree."""
        query = sa.text("SELECT name, usd FROM ledger_shares WHERE scope = :scope ORDER BY name")
        with self._database.writing() as connection:
            change(connection, _ALLOT, *({"scope": scope, "name": name, "usd": usd} for name, usd in shares.items()))
            return {row.name: row.usd for row in connection.execute(query, {"scope": scope})}

    @contextmanager
    def lease(self, name: str, wait: bool = True) -> Iterator[None]:
        """Hold a name that only one holder, on any machine, has at a time. A dead process's lease is freed."""
        self._holder.register()
        mine = {"name": name, "holder": self._holder.id}
        if other := self._take(mine):
            if not wait:
                raise LeaseTaken(f"Another run ({other}) is working on {name}. Try again when it has finished.")
            notice(f"Waiting for another run ({other}) to finish with {name}.")
            while self._take(mine):
                time.sleep(_LEASE_POLL_SECONDS)
        try:
            yield
        finally:
            # A failure here must not hide the error that ended the block. The lease then ends with the ledger.
            with suppress(ForecastError):
                self._database.write("DELETE FROM ledger_leases WHERE name = :name AND holder = :holder", mine)

    def _take(self, mine: Mapping[str, str]) -> str | None:
        """Take the lease, or say who has it."""
        with self._database.writing() as connection:
            self._holder.release_dead_holders(connection)
            if change(connection, _TAKE, mine):
                return None
            other = connection.execute(_LESSEE, {"name": mine["name"]}).first()
            return f"process {other.pid} on {other.host.split()[0]}" if other else "an unknown process"

    def _decode(self, key: str, stored: str) -> Reply:
        try:
            fields = orjson.loads(stored)
            fields["logprobs"] = tuple(map(tuple, fields["logprobs"]))
            fields["citations"] = tuple(fields["citations"])
            fields["paid_at"] = fields["paid_at"] and datetime.fromisoformat(fields["paid_at"])
            return Reply(**fields | {"cached": True})
        except (ValueError, TypeError, KeyError):
            raise self._database.damaged(f"the reply {key} cannot be read") from None
