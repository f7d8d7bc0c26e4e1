"""Reading the bodies that OpenAI-compatible servers send."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from forecast_assets.llm.catalogue import BilledUsage
from forecast_assets.llm.messages import Reply, Request, ToolCall, is_filter_stop, tool_calls_in
from forecast_assets.llm.parsing.reply_parts import THOUGHT_TAG
from forecast_assets.llm.presets import cost_of, searches_the_web
from forecast_assets.llm.providers.request_builder import OUTPUT_ITEMS
from forecast_assets.llm.tokens import estimate_input_tokens, estimate_tokens
from forecast_assets.settings.models import ModelSettings
from forecast_assets.utils.unicode import parse_json

ABSENT = -9999.0

_FEW_TOKENS = 16
_PAUSE = re.compile(r"(?:retry|try again) in (\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)
_THINKING_BLOCKS = ("thinking", "reasoning")
_FINISH_REASONS = {"max_tokens": "length", "max_output_tokens": "length", "model_length": "length"}


@dataclass(frozen=True, slots=True)
class ApiError:
    """An error, in whichever of its many shapes the server sent it."""

    status: int
    message: str
    # The error's `type` and `code`, and the causes that OpenRouter names in `metadata` and Gemini in `details`.
    codes: str = ""
    param: str = ""
    # The seconds that the body asks the client to wait.
    pause: float = 0


def load(content: bytes) -> Any:
    """The JSON in a body, or None."""
    try:
        return parse_json(content)
    except (ValueError, RecursionError):
        return None


def read_error(status: int, body: Any) -> ApiError:
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return ApiError(status, str(error or ""))
    if status == 200:
        code = str(error.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    # OpenRouter keeps the words of the provider behind it in `raw`.
    message = " ".join(str(part) for part in (error.get("message") or error.get("detail"), metadata.get("raw")) if part)
    details = _objects(error.get("details"))
    codes = [error.get("type"), error.get("code"), metadata.get("limit_source"), metadata.get("reason")]
    codes += [detail.get("reason") for detail in details]
    for quota in (quota for detail in details for quota in _objects(detail.get("violations"))):
        codes += [quota.get("quotaId"), "quotaValue" in quota and f"limit: {quota['quotaValue']}"]
    pause = _PAUSE.search("".join(f"retry in {d['retryDelay']} " for d in details if "retryDelay" in d) + message)
    seconds = float(pause[1]) / (1000 if pause[2].lower() == "ms" else 1) if pause else 0
    return ApiError(status, message, " ".join(map(str, filter(None, codes))), str(error.get("param") or ""), seconds)


def read_usage(body: Any, settings: ModelSettings) -> Reply | None:
    """What an answer with no usable reply says that it used, as a reply with no text."""
    match body[0] if isinstance(body, list) and body else body:
        case {"usage": dict(usage)} | {"error": {"usage": dict(usage)}}:
            read = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
            written = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
            written = max(written, _count(usage.get("total_tokens")) - read)
            if read or written or _dollars(usage.get("cost")):
                searches = _searches_in(body.get("output")) if isinstance(body, dict) else 0
                cost = _cost(settings, usage, read, written, searches)
                return Reply(text="", input_tokens=read, output_tokens=written, cost_usd=cost)
    return None


def error_within(body: Any) -> ApiError | None:
    """The error in a response whose status was 200."""
    match body:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            return read_error(200, {"error": error})
        case {"choices": [{"finish_reason": "error" | "abort"}, *_]} | {"status": "failed" | "cancelled"}:
            return ApiError(500, "the server gave up on the reply")
    return None


def read_chat(body: Any, request: Request, settings: ModelSettings) -> tuple[Reply, bool]:
    """A chat completion, and whether the model reasoned before it answered."""
    choice = (body["choices"] or [{}])[0]
    message, usage = choice.get("message") or {}, body.get("usage") or {}
    content = message.get("content")
    text = _text(content)
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning")) or _thinking(content)
    written = text + reasoning + "".join(call.name + call.arguments for call in tool_calls_in(message))
    input_tokens = _count(usage.get("prompt_tokens")) or estimate_input_tokens(request)
    output_tokens = _count(usage.get("completion_tokens")) or estimate_tokens(written)
    hidden = _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    # Some servers bill reasoning and count it only in the total.
    if usage.get("prompt_tokens"):
        output_tokens = max(output_tokens, _count(usage.get("total_tokens")) - input_tokens)
        hidden = hidden or output_tokens - (_count(usage.get("completion_tokens")) or estimate_tokens(written))
    # OpenRouter can report a plain stop for what the provider behind it calls a filter.
    native = str(choice.get("native_finish_reason") or "stop")
    finish = (native if is_filter_stop(native) else str(choice.get("finish_reason") or "stop")).lower()
    finish = _FINISH_REASONS.get(finish, finish)
    reply = Reply(
        text=text,
        finish_reason=finish,
        refusal=_text(message.get("refusal")) or None,
        reasoning=reasoning or None,
        logprobs=tuple(map(_alternatives, (choice.get("logprobs") or {}).get("content") or ())),
        citations=_citations(note.get("url_citation") or {} for note in message.get("annotations") or ()),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=_cost(settings, usage, input_tokens, output_tokens),
        served_by=str(body.get("model") or ""),
        whole_message={"role": "assistant", **message} if request.tools and message else None,
    )
    # Thinking that a server neither shows nor counts leaves one trace: far too little text for the tokens used up.
    starved = finish == "length" and (not written or output_tokens > 2 * estimate_tokens(written) + _FEW_TOKENS)
    return reply, bool(hidden or reasoning or starved or THOUGHT_TAG.search(text))


def read_response(body: Any, request: Request, settings: ModelSettings) -> tuple[Reply, bool]:
    """A result of the Responses API, and whether the model reasoned before it answered."""
    output, usage = body["output"], body.get("usage") or {}
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    text = "\n\n".join(_text(part["text"]) for part in parts if part["type"] == "output_text")
    input_tokens = _count(usage.get("input_tokens")) or estimate_input_tokens(request)
    output_tokens = _count(usage.get("output_tokens")) or estimate_tokens(text)
    calls = [
        ToolCall(item["call_id"], item["name"], item["arguments"]).to_json()
        for item in output
        if item["type"] == "function_call"
    ]
    finish = "tool_calls" if calls else "stop"
    if body.get("status") == "incomplete":
        finish = str((body.get("incomplete_details") or {}).get("reason") or "length")
    message = {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {}), OUTPUT_ITEMS: output}
    reply = Reply(
        text=text,
        finish_reason=_FINISH_REASONS.get(finish, finish),
        refusal=" ".join(_text(part["refusal"]) for part in parts if part["type"] == "refusal") or None,
        citations=_citations(note for part in parts for note in part.get("annotations") or ()),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=_cost(settings, usage, input_tokens, output_tokens, _searches_in(output)),
        served_by=str(body.get("model") or ""),
        whole_message=message if request.tools else None,
    )
    return reply, any(item["type"] == "reasoning" for item in output)


def is_empty(reply: Reply) -> bool:
    """Whether the model wrote nothing, and the server gives no reason for that."""
    wrote = reply.text or reply.refusal or reply.reasoning or reply.logprobs or reply.tool_calls
    return not (wrote or reply.finish_reason == "length" or is_filter_stop(reply.finish_reason))


def _cost(
    settings: ModelSettings, usage: Mapping[str, Any], read: int, written: int, searches: int = 0
) -> float | None:
    cache = _object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    if searches_the_web(settings):
        counted = usage.get("num_search_queries") or _object(usage.get("server_tool_use")).get("web_search_requests")
        searches = max(searches, _count(counted), 1)
    billed = BilledUsage(
        read, written, searches, _count(cache.get("cached_tokens")), _count(cache.get("cache_write_tokens"))
    )
    reported = _dollars(usage.get("cost"))
    if reported is not None and usage.get("is_byok"):
        # With the user's own key for the provider behind it, OpenRouter's `cost` is only its fee.
        reported += _dollars(_object(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost_of(settings, billed, reported)


def _searches_in(output: object) -> int:
    actions = (_object(item.get("action")) for item in _objects(output) if item.get("type") == "web_search_call")
    return sum(action.get("type", "search") == "search" for action in actions)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(values: object) -> list[dict[str, Any]]:
    return list(map(_object, values)) if isinstance(values, list) else []


def _dollars(amount: object) -> float | None:
    return float(amount) if isinstance(amount, int | float) and 0 <= amount < math.inf else None


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _thinking(content: Any) -> str:
    """The text of the thinking blocks in a message's content."""
    blocks = [part for part in content if part.get("type") in _THINKING_BLOCKS] if isinstance(content, list) else []
    return "".join(_text(part.get("thinking") or part.get("reasoning") or part.get("text")) for part in blocks)


def _count(tokens: object) -> int:
    return int(tokens) if isinstance(tokens, int | float) and 0 < tokens < 1e9 else 0


def _alternatives(position: Mapping[str, Any]) -> tuple[str, dict[str, float]]:
    listed = [(entry["token"], entry["logprob"]) for entry in position.get("top_logprobs") or ()]
    return position["token"], merge_alternatives(position["token"], position["logprob"], listed)


def merge_alternatives(token: str, logprob: float, listed: list[tuple[str, float]]) -> dict[str, float]:
    """One log-probability for each spelling. Two tokens of a vocabulary can be spelled alike."""
    merged: dict[str, float] = {}
    for spelling, value in listed:
        value = _finite(value)
        if (other := merged.get(spelling)) is not None:
            value = max(value, other) + math.log1p(math.exp(-abs(value - other)))
        merged[spelling] = value
    merged.setdefault(token, _finite(logprob))
    return merged


def _finite(logprob: float | None) -> float:
    return float(logprob) if logprob is not None and math.isfinite(logprob) else ABSENT


def _citations(notes: Any) -> tuple[dict[str, str], ...]:
    titles = {str(note["url"]): str(note.get("title") or "") for note in notes if note.get("url")}
    return tuple({"url": url, "title": title} for url, title in titles.items())
