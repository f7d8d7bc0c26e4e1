"""The batches that have been sent and not collected. They outlive the process that sent them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import accumulate
from typing import Any
from uuid import uuid4

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from forecast_assets.llm.budget import Cap, LostCall, Spender, usd_left
from forecast_assets.llm.ledger.charges import Payment, balances, charge, record
from forecast_assets.llm.ledger.database import LedgerDatabase, change
from forecast_assets.llm.providers.base import PreparedCall
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.redaction import redactor, restored

_ADD_CALL = "INSERT INTO ledger_batch_calls (batch, key, call) VALUES (:batch, :key, :call)"
_IS_KNOWN = "SELECT 1 FROM ledger_batches WHERE id = :id UNION SELECT 1 FROM ledger_closed_batches WHERE id = :id"
_SAVE = (
    "INSERT INTO ledger_batches (id, batch) VALUES (:id, :batch) ON CONFLICT (id) DO UPDATE SET batch = excluded.batch"
)
_SAVE_FORMS = (
    "INSERT INTO ledger_request_forms (model, forms) VALUES (:model, :forms) "
    "ON CONFLICT (model) DO UPDATE SET forms = excluded.forms"
)


@dataclass(frozen=True, kw_only=True)
class OpenBatch:
    """`fingerprint` is the model's part of a cache key. `origin` is what the sender needs to go on with its work."""

    fingerprint: str
    spender: Spender
    settings: ModelSettings
    caps: tuple[Cap, ...]
    origin: Mapping[str, Any]
    calls: int = 0
    reserved_usd: float = 0
    # The provider's ids: for the uploaded requests, and then for the batch that was made of them.
    file_id: str = ""
    remote_id: str = ""
    # Tells the key that sent it from another, which may not be shown the batch.
    key_hash: str = ""
    sent_at: datetime = field(default_factory=utc_now)
    id: str = field(default_factory=lambda: uuid4().hex)


class BatchTable:
    """A batch's worst case is charged to its caps when it opens, and replaced by its real cost when it closes.

    As an ordinary reservation, it would keep other calls waiting for up to a day.
    """

    def __init__(self, database: LedgerDatabase) -> None:
        self._database = database

    def all(self) -> list[OpenBatch]:
        rows = self._database.read("SELECT batch FROM ledger_batches")
        return sorted((TypeAdapter(OpenBatch).validate_json(row) for (row,) in rows), key=lambda batch: batch.sent_at)

    def keys(self, batch: OpenBatch) -> list[str]:
        rows = self._database.read("SELECT key FROM ledger_batch_calls WHERE batch = :id", id=batch.id)
        return [key for (key,) in rows]

    def calls(self, batch: OpenBatch) -> dict[str, PreparedCall]:
        rows = self._database.read("SELECT key, call FROM ledger_batch_calls WHERE batch = :id", id=batch.id)
        adapter = TypeAdapter(PreparedCall)
        return {key: adapter.validate_json(call) for key, call in rows}

    def usd_left(self, caps: Sequence[Cap]) -> float:
        with self._database.reading() as connection:
            return _usd_free(connection, caps)

    def open(self, batch: OpenBatch, calls: Mapping[str, PreparedCall]) -> OpenBatch:
        """Store the batch with as many of the first calls as its caps allow. If none fits, nothing is stored."""
        with self._database.writing() as connection:
            left = _usd_free(connection, batch.caps)
            totals = [total for total in accumulate(call.most_usd for call in calls.values()) if total <= max(left, 0)]
            if not totals:
                return batch
            batch = replace(batch, calls=len(totals), reserved_usd=totals[-1])
            _store(connection, batch, dict(list(calls.items())[: batch.calls]))
        return batch

    def is_known(self, batch_id: str) -> bool:
        """Whether it is open here, or was."""
        return bool(self._database.read(_IS_KNOWN, id=batch_id))

    def export(self, batch: OpenBatch) -> str:
        """JSON for `restore`. Of each body it has only the temperature, since the rest repeats the request."""
        calls = {
            key: replace(call, body={name: call.body[name] for name in call.body.keys() & {"temperature"}})
            for key, call in self.calls(batch).items()
        }
        return _json({"batch": _plain(batch), "calls": calls})

    def restore(self, exported: str, models: Mapping[str, ModelSettings]) -> None:
        """Open a batch that this ledger has never known, charged to its caps. `models` give back what was redacted."""
        stored = orjson.loads(exported)
        if present := models.get(stored["batch"]["spender"]["model"]):
            stored["batch"]["settings"] = restored(stored["batch"]["settings"], present.model_dump(mode="json"))
        batch = TypeAdapter(OpenBatch).validate_python(stored["batch"])
        calls = TypeAdapter(dict[str, PreparedCall]).validate_python(stored["calls"])
        with self._database.writing() as connection:
            if not connection.execute(sa.text(_IS_KNOWN), {"id": batch.id}).first():
                _store(connection, batch, calls)

    def update(self, batch: OpenBatch) -> None:
        self._database.write(_SAVE, _row(batch))

    def close(self, batch: OpenBatch, payments: Sequence[Payment] = (), lost: Sequence[LostCall] = ()) -> None:
        """Cache its replies and charge their cost in place of its worst case, all at once, and only the first time."""
        scopes, its_id = {cap.scope for cap in batch.caps}, {"id": batch.id}
        with self._database.writing() as connection:
            if change(connection, "DELETE FROM ledger_batches WHERE id = :id", its_id):
                change(connection, "DELETE FROM ledger_batch_calls WHERE batch = :id", its_id)
                change(connection, "INSERT INTO ledger_closed_batches (id) VALUES (:id)", its_id)
                charge(connection, scopes, -batch.reserved_usd)
                record(connection, payments, lost, scopes)

    def forms(self, batch: OpenBatch) -> dict[str, Any]:
        """What earlier batches showed about the parameters that the model takes. Finding that out can take a day."""
        rows = self._database.read("SELECT forms FROM ledger_request_forms WHERE model = :id", id=batch.fingerprint)
        return orjson.loads(rows[0].forms) if rows else {}

    def save_forms(self, batch: OpenBatch, forms: Mapping[str, Any]) -> None:
        self._database.write(_SAVE_FORMS, {"model": batch.fingerprint, "forms": _json(forms)})


def _usd_free(connection: sa.Connection, caps: Sequence[Cap]) -> float:
    spent, held = balances(connection, {cap.scope for cap in caps})
    return usd_left(caps, {scope: spent[scope] + held[scope] for scope in spent})


def _store(connection: sa.Connection, batch: OpenBatch, calls: Mapping[str, PreparedCall]) -> None:
    change(connection, _SAVE, _row(batch))
    redact = redactor()
    change(connection, _ADD_CALL, *({"batch": batch.id, "key": k, "call": redact(_json(c))} for k, c in calls.items()))
    charge(connection, {cap.scope for cap in batch.caps}, batch.reserved_usd)


def _row(batch: OpenBatch) -> dict[str, str]:
    stored = _plain(batch)
    # The rest of the settings, such as a workspace's header, is needed to collect it.
    stored["settings"]["extra_body"] = redactor()(stored["settings"]["extra_body"])
    return {"id": batch.id, "batch": _json(stored)}


def _plain(batch: OpenBatch) -> dict[str, Any]:
    return dict(TypeAdapter(OpenBatch).dump_python(batch, mode="json"))


def _json(value: object) -> str:
    return orjson.dumps(value, default=dict).decode()
