"""Writes replies and their cost into the ledger, within a transaction that the caller has begun."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import orjson
import sqlalchemy as sa

from forecast_assets.llm.budget import LostCall
from forecast_assets.llm.ledger.database import change
from forecast_assets.llm.messages import Reply
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.redaction import redacted

_STORE = "INSERT INTO ledger_replies (key, model, reply) VALUES (:key, :model, :reply) ON CONFLICT DO NOTHING"
_SPEND = (
    "INSERT INTO ledger_spend AS s (scope, usd) VALUES (:scope, :usd) "
    "ON CONFLICT (scope) DO UPDATE SET usd = s.usd + excluded.usd"
)
_COUNT = (
    "INSERT INTO ledger_days AS d (day, model, calls, input_tokens, output_tokens, usd) "
    "VALUES (:day, :model, 1, :input, :output, :usd) ON CONFLICT (day, model) DO UPDATE SET calls = d.calls + 1, "
    "input_tokens = d.input_tokens + excluded.input_tokens, output_tokens = d.output_tokens + excluded.output_tokens, "
    "usd = d.usd + excluded.usd"
)
_BALANCE = sa.text(
    "SELECT (SELECT coalesce(sum(usd), 0) FROM ledger_spend WHERE scope = :scope), "
    "(SELECT coalesce(sum(usd), 0) FROM ledger_reservations WHERE scope = :scope)"
)
_LIST_CALL = "INSERT INTO ledger_lost_calls (id, holder, call) VALUES (:id, :holder, :call)"


@dataclass(frozen=True, slots=True)
class Payment:
    """A completed call. Its reply is stored under `reply.call_id`."""

    model: str
    reply: Reply
    usd: float

    def __post_init__(self) -> None:
        # Here, so that the reply that is used now is the one that is replayed later.
        object.__setattr__(self, "reply", redacted(self.reply))


def balances(connection: sa.Connection, scopes: Collection[str]) -> tuple[dict[str, float], dict[str, float]]:
    spent, held = {}, {}
    for scope in scopes:
        spent[scope], held[scope] = map(float, connection.execute(_BALANCE, {"scope": scope}).one())
    return spent, held


def record(
    connection: sa.Connection, payments: Sequence[Payment], lost: Sequence[LostCall], scopes: Collection[str]
) -> bool:
    """Store and charge. Returns whether every reply was new."""
    replies = [{"key": p.reply.call_id, "model": p.model, "reply": orjson.dumps(p.reply).decode()} for p in payments]
    all_new = change(connection, _STORE, *replies) == len(payments)
    list_lost_calls(connection, lost)
    days = [_day_row(p.reply.paid_at or utc_now(), p.model, p.reply, p.usd) for p in payments]
    days += [_day_row(call.at, call.spender.model, call, call.usd) for call in lost if call.confirmed]
    change(connection, _COUNT, *days)
    charge(connection, scopes, sum(payment.usd for payment in payments) + sum(call.usd for call in lost))
    return all_new


def charge(connection: sa.Connection, scopes: Collection[str], usd: float) -> None:
    change(connection, _SPEND, *({"scope": scope, "usd": usd} for scope in scopes if usd))


def _day_row(at: datetime, model: str, used: Reply | LostCall, usd: float) -> dict[str, object]:
    day = at.date().isoformat()
    return {"day": day, "model": model, "input": used.input_tokens, "output": used.output_tokens, "usd": usd}


def list_lost_calls(connection: sa.Connection, calls: Sequence[LostCall], holder: str = "") -> None:
    """With a `holder`, these are calls in flight, which count as lost only if that process dies."""
    change(connection, _LIST_CALL, *({"id": c.id, "holder": holder, "call": orjson.dumps(c).decode()} for c in calls))
