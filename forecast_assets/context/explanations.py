"""Asks a model that can search the web how markets resolved. Reflection learns from the answers."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

import pyarrow as pa

from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.pipelines.research import MODEL_ERRORS, describe
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import call_rows, open_gateway, record_calls
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.model import Model
from forecast_assets.llm.presets import resolve
from forecast_assets.store.schema import Row
from forecast_assets.store.tables.context import EXPLANATIONS
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.clock import as_utc, zoneless
from forecast_assets.utils.progress import notice

# An account written later than this has more hindsight than anyone had at settlement.
_PROMPTLY = timedelta(days=3)


def explain_new_settlements(home: Home, caps: Sequence[Cap]) -> int:
    """Explain the followed markets that have just settled, if an `explanation_model` is set."""
    if not home.settings.context.explanation_model:
        return 0
    settled = home.store.query(
        """
        SELECT market_id FROM resolutions
        SEMI JOIN (FROM case_times WHERE origin IN ('capture', 'sandbox')) USING (market_id)
        WHERE coalesce(resolved_at, known_at) >= ?
        """,
        [zoneless(home.now()) - _PROMPTLY],
    )
    return explain(home, settled["market_id"].to_pylist(), caps)


def explain(home: Home, market_ids: Sequence[str], caps: Sequence[Cap]) -> int:
    """Explain those of the markets that settled YES or NO and were not asked about before. Returns how many it did.

    If the model fails or the budget runs out, it prints a notice and leaves the rest for the next call.
    """
    if not (name := home.settings.context.explanation_model):
        raise ForecastError(
            'Explanations need a model that can search: add explanation_model = "NAME" under [context].'
        )
    markets = home.store.rows(
        """
        SELECT market_id, question, rules, outcome, resolved_at, coalesce(resolved_at, r.known_at) AS settled_at
        FROM resolutions r JOIN markets USING (market_id)
        SEMI JOIN wanted USING (market_id) ANTI JOIN explanations_history USING (market_id)
        WHERE outcome IS NOT NULL ORDER BY settled_at, market_id
        """,
        wanted=pa.table({"market_id": pa.array(market_ids, pa.string())}),
    )
    return run_to_end(_explain_all(home, name, markets, caps)) if markets else 0


async def _explain_all(home: Home, name: str, markets: list[Row], caps: Sequence[Cap]) -> int:
    rows: list[Row] = []
    waiting: list[Exception] = []

    async def ask(market: Row) -> None:
        try:
            rows.append(await _explanation(home, model, market))
        except MODEL_ERRORS as error:
            waiting.append(error)

    async with open_gateway(home, caps, "explanation") as gateway:
        model = gateway.model(name, resolve(name, home.settings.models))
        try:
            await asyncio.gather(*map(ask, markets))
        finally:
            record_calls(home.store, call_rows(model, "explanation"))
            home.store.append(EXPLANATIONS, rows)
    if waiting:
        notice(f"{len(waiting):,} settled markets are not explained yet. {describe(waiting[0])}")
    return sum(row["text"] is not None for row in rows)


async def _explanation(home: Home, model: Model, market: Row) -> Row:
    prompt = prompt_text.prompt("explanation", market=market)
    reply = await model.ask(prompt, web_search=True, max_tokens=1000, step="explanation")
    try:
        text = prompt_text.read_unless(reply, "UNKNOWN")
    except CallFailure:
        text = None
    now = home.now()
    return {
        "market_id": market["market_id"],
        "captured_at": now,
        "known_at": now,
        "text": text,
        "at_settlement": now - as_utc(market["settled_at"]) <= _PROMPTLY,
        "model": model.name,
        "urls": [cited["url"] for cited in reply.citations],
        "call_id": reply.call_id,
    }
