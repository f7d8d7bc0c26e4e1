"""Reading the bodies that OpenAI-compatible servers send."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from forecast_assets.llm.model import Reply, Request
from forecast_assets.llm.presets import price_of
from forecast_assets.llm.tokens import estimate_input_tokens, estimate_tokens
from forecast_assets.settings.models import ModelSettings

ABSENT = -9999.0

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_FINISH_REASONS = {"max_tokens": "length", "max_output_tokens": "length", "model_length": "length"}


@dataclass(frozen=True, slots=True)
class ApiError:
    """An error, in whichever of its many shapes the server sent it."""

    status: int
    message: str
    # The error's `type` and `code`.
    codes: str = ""
    param: str = ""


def load(content: bytes) -> Any:
    """The JSON in a body, or None."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        pass
    # A reply with -Infinity or half a character in it was paid for too.
    try:
        lenient = json.dumps(json.loads(content.decode(errors="replace")), ensure_ascii=False)
        return json.loads(_LONE_SURROGATE.sub("\ufffd", lenient))
    except (ValueError, RecursionError):
        return None


def read_complaint(status: int, body: Any) -> ApiError:
    if isinstance(body, list) and body:
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return ApiError(status, str(error or ""))
    if status == 200:
        code = str(error.get("code"))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
    # OpenRouter keeps the words of the provider behind it here.
    upstream = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
    message = " ".join(str(part) for part in (error.get("message") or error.get("detail"), upstream) if part)
    return ApiError(status, message, f"{error.get('type')} {error.get('code')}", str(error.get("param") or ""))


def error_within(body: Any) -> ApiError | None:
    """The error in a response whose status was 200."""
    match body:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            return read_complaint(200, {"error": error})
        case {"choices": [{"finish_reason": "error" | "abort"}, *_]} | {"status": "failed" | "cancelled"}:
            return ApiError(500, "the server gave up on the reply")
    return None


def read_chat(body: Any, request: Request, settings: ModelSettings) -> tuple[Reply, bool]:
    """A chat completion, and whether the model reasoned before it answered."""
    choice = body["choices"][0]
    message, usage = choice["message"], body.get("usage") or {}
    text = _text(message.get("content"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    hidden = _count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    input_tokens = _count(usage.get("prompt_tokens")) or estimate_input_tokens(request)
    output_tokens = _count(usage.get("completion_tokens")) or estimate_tokens(text + reasoning)
    # Some servers bill reasoning and count it only in the total.
    if usage.get("prompt_tokens"):
        output_tokens = max(output_tokens, _count(usage.get("total_tokens")) - input_tokens)
    finish = str(choice.get("finish_reason") or "stop").lower()
    reply = Reply(
        text=text,
        finish_reason=_FINISH_REASONS.get(finish, finish),
        refusal=_text(message.get("refusal")) or None,
        reasoning=reasoning or None,
        logprobs=tuple(map(_alternatives, (choice.get("logprobs") or {}).get("content") or ())),
        citations=_citations(note.get("url_citation") or {} for note in message.get("annotations") or ()),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=price_of(settings, input_tokens, output_tokens),
        served_by=str(body.get("model") or ""),
    )
    return reply, bool(hidden or reasoning or "<think>" in text)


def read_response(body: Any, request: Request, settings: ModelSettings) -> tuple[Reply, bool]:
    """A result of the Responses API, and whether the model reasoned before it answered."""
    output, usage = body["output"], body.get("usage") or {}
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    text = "\n\n".join(_text(part["text"]) for part in parts if part["type"] == "output_text")
    actions = [item.get("action") or {} for item in output if item["type"] == "web_search_call"]
    searches = sum(action.get("type", "search") == "search" for action in actions)
    input_tokens = _count(usage.get("input_tokens")) or estimate_input_tokens(request)
    output_tokens = _count(usage.get("output_tokens")) or estimate_tokens(text)
    finish = "stop"
    if body.get("status") == "incomplete":
        finish = str((body.get("incomplete_details") or {}).get("reason") or "length")
    reply = Reply(
        text=text,
        finish_reason=_FINISH_REASONS.get(finish, finish),
        refusal=" ".join(_text(part["refusal"]) for part in parts if part["type"] == "refusal") or None,
        citations=_citations(note for part in parts for note in part.get("annotations") or ()),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=price_of(settings, input_tokens, output_tokens, searches),
        served_by=str(body.get("model") or ""),
    )
    return reply, any(item["type"] == "reasoning" for item in output)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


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
