"""Tries a model: a forecast as JSON, a one-word answer with log-probabilities, and a tool call."""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any
from uuid import uuid4

import orjson

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import call_rows, open_gateway, record_calls
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, TransportFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.model import Model
from forecast_assets.llm.parsing import read_json, read_probability, read_yes_no
from forecast_assets.llm.presets import price_of, resolve, shutdown_warning, window_of
from forecast_assets.llm.providers.endpoint import Endpoint
from forecast_assets.settings.models import ModelSettings
from forecast_assets.strategies.answer_format import object_schema
from forecast_assets.utils.services import TemporaryError

# Over the three requests, with room for a model that thinks first.
USUAL_INPUT_TOKENS, USUAL_OUTPUT_TOKENS = 300, 1000

_QUESTION = "Will a fair coin land heads?"
_SCHEMA = object_schema({"probability": {"type": "number", "minimum": 0, "maximum": 1}})
_TOOL = {
    "name": "search",
    "description": "Searches the news.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}


async def check_model(home: Home, name: str, caps: Sequence[Cap]) -> str:
    """What the model can do. Raises `ForecastError` if it cannot be used as it is configured."""
    # One retry, so that a fault shows in seconds. A batch would take hours.
    settings = resolve(name, home.settings.models).model_copy(update={"retries": 1, "batch": False})
    async with open_gateway(home, caps, "doctor") as gateway:
        # A new sample each time, since a cached reply would say nothing about the server.
        model = gateway.model(name, settings).for_sample("doctor", uuid4().hex)
        try:
            reply = await model.ask(
                f'{_QUESTION} Reply with JSON only: {{"probability": <a number from 0 to 1>}}',
                schema=_SCHEMA,
                max_tokens=60,
                step="json",
            )
            abilities = [
                await _ability("JSON", _json(reply)),
                await _ability("log-probabilities", _logprobs(model)),
                await _ability("tools", _tools(model)),
            ]
        except CallFailure as failure:
            raise ForecastError(f"It gave no reply: {failure}. Check its address and `timeout_seconds`.") from None
        except BudgetExhausted:
            raise ForecastError("Its requests could pass the cap. Raise --budget.") from None
        finally:
            record_calls(home.store, call_rows(model, "doctor"))
    listed = {} if settings.local else await _listing(name, settings)
    facts = "; ".join([*abilities, _window(name, settings, listed), _price(settings, reply)])
    return " ".join(filter(None, (f"{facts}.", _dates(settings, listed))))


async def _ability(name: str, trial: Awaitable[object]) -> str:
    try:
        await trial
    except TransportFailure as failure:
        return f"{name} unknown ({failure})"
    except (CallFailure, ForecastError) as failure:
        return f"no {name} ({str(failure).rstrip('.')})"
    return name


async def _json(reply: Reply) -> None:
    read_json(reply)
    read_probability(reply)


async def _logprobs(model: Model) -> None:
    prompt = f"{_QUESTION} Answer with one word, Yes or No."
    read_yes_no(await model.ask(prompt, logprobs=True, max_tokens=4, step="logprobs"))


async def _tools(model: Model) -> None:
    asked = [{"role": "user", "content": "Search the news for ferries."}]
    reply = await model.chat(asked, tools=[_TOOL], tool_choice="required", max_tokens=100, step="tools")
    if not reply.tool_calls:
        raise CallFailure("unreadable", "it called none")
    read_json(reply.tool_calls[0].arguments)


async def _listing(name: str, settings: ModelSettings) -> dict[str, Any]:
    """What the server says about the model. Many say nothing, which is no fault."""
    endpoint = Endpoint(name, settings)
    try:
        with suppress(TemporaryError, CallFailure, ValueError, LookupError, TypeError):
            if settings.provider == "llama.cpp":
                properties = orjson.loads((await endpoint.get("/../props")).content)
                return {"max_model_len": properties["default_generation_settings"]["n_ctx"]}
            listed = orjson.loads((await endpoint.get("/models")).content)["data"]
            return {entry["id"]: entry for entry in listed}[settings.model]
        return {}
    finally:
        await endpoint.close()


def _window(name: str, settings: ModelSettings, listed: dict[str, Any]) -> str:
    assumed, real = window_of(settings), listed.get("max_model_len") or listed.get("context_length")
    if not isinstance(real, int) or real == assumed:
        return f"window {assumed:,} tokens" if assumed else "window unknown (set `context_tokens` to fit prompts to it)"
    if assumed and assumed > real:
        raise ForecastError(f"Its window is {real:,} tokens, not {assumed:,}. Set `context_tokens` in [models.{name}].")
    if assumed:
        return f"window {real:,} tokens, of which `context_tokens` allows {assumed:,}"
    return f"window {real:,} tokens (set `context_tokens` to fit prompts to it)"


def _price(settings: ModelSettings, reply: Reply) -> str:
    per_input, per_output = price_of(settings, 10**6, 0), price_of(settings, 0, 10**6)
    if per_input is not None and per_output is not None:
        return f"${per_input:g} in and ${per_output:g} out per million tokens" if per_input or per_output else "free"
    if reply.cost_usd is not None:
        return "priced by each reply"
    return "no price, and it reports no cost, so it is taken to be free"


def _dates(settings: ModelSettings, listed: dict[str, Any]) -> str | None:
    if not (settings.released or settings.cutoff):
        return "Set `released` before you backtest it."
    ends = None
    with suppress(ValueError):
        ends = date.fromisoformat(str(listed.get("shutdown_date")))
    return shutdown_warning(settings, ends)
