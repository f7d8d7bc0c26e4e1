"""What all who call a model share: the daily cap, and the record that the `calls` and `spend` views show."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
import pyarrow as pa

from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.model import Message, Model
from forecast_assets.store.store import Store
from forecast_assets.store.tables.forecasts import CALLS
from forecast_assets.utils.clock import utc_now


def daily_cap(home: Home) -> Cap:
    """The cap that all schedules and sensors share for the UTC day."""
    return Cap(f"daily:{home.now():%Y-%m-%d}", home.settings.backtest.daily_budget_usd)


def call_rows(
    model: Model, purpose: str, forecaster: str | None = None, case_id: str | None = None
) -> list[dict[str, Any]]:
    """A row for each call in the model's log, to pass to `record_calls`."""
    return [
        {
            "call_id": call.reply.call_id,
            "purpose": purpose,
            "forecaster": forecaster,
            "case_id": case_id,
            "step": str(call.step),
            "model": model.name,
            "served_by": call.reply.served_by or None,
            "prompt": _transcript(call.request.messages),
            "reply": call.reply.text or call.reply.refusal or "",
            "reasoning": call.reply.reasoning,
            "logprobs": orjson.dumps(call.reply.logprobs).decode() if call.reply.logprobs else None,
            "finish_reason": call.reply.finish_reason,
            "input_tokens": call.reply.input_tokens,
            "output_tokens": call.reply.output_tokens,
            "cost_usd": call.reply.cost_usd,
            "called_at": call.reply.paid_at or utc_now(),
            "cached": call.reply.cached,
        }
        for call in model.calls
    ]


def record_calls(store: Store, rows: Iterable[dict[str, Any]]) -> int:
    """Store the calls that are not stored yet. Only a reply from the cache can be, so only those are looked up."""
    first: dict[str, dict[str, Any]] = {}
    for row in rows:
        first.setdefault(row["call_id"], row)
    if replayed := [call_id for call_id, row in first.items() if row["cached"]]:
        sql = "SELECT DISTINCT call_id FROM calls_history SEMI JOIN replayed USING (call_id) WHERE NOT withdrawn"
        for call_id in store.query(sql, replayed=pa.table({"call_id": replayed}))[0].to_pylist():
            del first[call_id]
    return store.append(CALLS, [{k: v for k, v in row.items() if k != "cached"} for row in first.values()])


def _transcript(messages: Sequence[Message]) -> str:
    if len(messages) == 1:
        return messages[0]["content"]
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
