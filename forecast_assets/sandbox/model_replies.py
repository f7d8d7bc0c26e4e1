"""What the imitation model says, and the bodies in which it says it."""

import hashlib
import json
import math
import random
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson

from forecast_assets.llm.messages import ToolCall
from forecast_assets.llm.tokens import estimate_tokens
from forecast_assets.questions.answers import QUANTILES
from forecast_assets.questions.numeric_range import as_date, as_number

_DIMENSIONS = 64
_QUESTION = re.compile(r"^Question: (.+)$", re.MULTILINE)
_HIT = re.compile(r'"document_id":"(\w+)".*?"captured_at":"([^"]+)"')
_SENTENCES = (
    "Events of this kind usually take longer than planned.",
    "The latest reports point both ways.",
    "Little time is left before the close.",
    "The base rate is a better guide than the headlines.",
    "Those involved have good reason to see it through.",
)
_OPTION = re.compile(r'^- ("(?:[^"\\]|\\.)*")', re.MULTILINE)
_RANGE = re.compile(r"^The question's range is (.+?) to (.+?)\. The", re.MULTILINE)
_UNIT = re.compile(r"^The outcome is a number, in (.+)\.$", re.MULTILINE)
_CHOICE = "Exactly one of these options will come true:"


@dataclass(frozen=True, slots=True, kw_only=True)
class Scripted:
    """A reply in full. With a `status` other than 200, `text` is the error's message. `raw` replaces the whole body."""

    text: str | None = ""
    finish_reason: str = "stop"
    refusal: str | None = None
    reasoning: str | None = None
    # The probability of each alternative for the first token, such as {"Yes": 0.6, "No": 0.2}.
    token_probabilities: Mapping[str, float] | None = None
    # Per cited page: `url` and `title`.
    citations: Sequence[Mapping[str, str]] = ()
    searches: int = 1
    # Per call: the function's name, and its arguments as a mapping or as the text that the model wrote.
    tool_calls: Sequence[tuple[str, Mapping[str, Any] | str]] = ()
    # Thinking that is billed and counts against the token cap, and is neither shown nor reported.
    hidden_tokens: int = 0
    # Of the input tokens: those read from the provider's prompt cache, and those written to it.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    # Sent as `usage.cost`, as OpenRouter does.
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    usage: bool = True
    status: int = 200
    code: str | None = None
    param: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    raw: bytes | None = None
    delay: float | None = None
    reset: bool = False


def prompt_of(body: Mapping[str, Any]) -> str:
    """The text of all the messages in a request to either API."""
    messages = body.get("messages") or body.get("input") or ""
    if isinstance(messages, str):
        return messages
    return "\n\n".join(str(message.get("content") or message.get("output") or "") for message in messages)


def tool_results(body: Mapping[str, Any]) -> list[str]:
    """What the tools have returned so far, in a request to either API."""
    messages = body.get("messages") or body["input"]
    results = (m for m in messages if m.get("role") == "tool" or m.get("type") == "function_call_output")
    return [result.get("content", result.get("output")) for result in results]


def thought_signature(call_id: str) -> dict[str, Any]:
    """What Gemini adds to a tool call, and wants back with it."""
    return {"google": {"thought_signature": f"signed-{call_id}"}}


def token_cap(body: Mapping[str, Any]) -> int | None:
    return body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")


def _searches(body: Mapping[str, Any]) -> bool:
    return {"type": "web_search"} in body.get("tools", ())


def _tool_calls(body: Mapping[str, Any], answer: Scripted) -> list[ToolCall]:
    earlier = len(tool_results(body)) if answer.tool_calls else 0
    return [
        ToolCall(f"call_{earlier + i}", name, given if isinstance(given, str) else orjson.dumps(given).decode())
        for i, (name, given) in enumerate(answer.tool_calls)
    ]


def research(body: Mapping[str, Any]) -> Scripted | None:
    """Given a case's tools, it searches for the question and reads the newest hit. None once it is to answer."""
    offered = {tool.get("function", tool).get("name") for tool in body.get("tools", ())}
    if "search" not in offered or body.get("tool_choice") == "none":
        return None
    if not (results := tool_results(body)):
        asked = _QUESTION.search(prompt := prompt_of(body))
        return Scripted(tool_calls=[("search", {"query": (asked[1] if asked else prompt)[:200], "limit": 5})])
    if len(results) == 1 and "read" in offered and (hits := _HIT.findall(results[0])):
        return Scripted(tool_calls=[("read", {"document_id": max(hits, key=lambda hit: hit[1])[0]})])
    return None


def default_answer(body: Mapping[str, Any]) -> Scripted:
    """An answer that depends only on the model's name and the prompt, in the form that the request asks for."""
    if calls := research(body):
        return calls
    prompt = prompt_of(body)
    chance = random.Random(hashlib.sha256(f"{body.get('model')}\n{prompt}".encode()).digest())
    probability, sentence = chance.randint(2, 98) / 100, chance.choice(_SENTENCES)
    if body.get("logprobs"):
        tokens = {"Yes": 0.9 * probability, "No": 0.9 * (1 - probability), "Maybe": 0.05}
        return Scripted(text="Yes" if probability >= 0.5 else "No", token_probabilities=tokens)
    asked = body.get("response_format", {}).get("json_schema") or body.get("text", {}).get("format") or {}
    page = {"url": f"https://news.example/{chance.randrange(10**6)}", "title": sentence}
    citations = [page] if _searches(body) else []
    if answer := _unskilled_answer(prompt, chance):
        text = orjson.dumps({"rationale": sentence} | answer).decode()
    elif schema := asked.get("schema"):
        text = orjson.dumps(_instance(schema, schema, chance)).decode()
    elif "<probability>" in prompt:
        text = f"<reasoning>{sentence}</reasoning>\n<probability>{probability}</probability>"
    elif citations:
        text = sentence
    else:
        text = orjson.dumps({"reasoning": sentence, "probability": probability}).decode()
    return Scripted(text=text, citations=citations)


def _instance(schema: Mapping[str, Any], root: Mapping[str, Any], chance: random.Random) -> Any:
    if "$ref" in schema:
        return _instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root, chance)
    if "anyOf" in schema:
        return _instance(schema["anyOf"][0], root, chance)
    if "enum" in schema or "const" in schema:
        return chance.choice(schema.get("enum") or [schema["const"]])
    kind = schema.get("type", "object")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            return {key: _instance(inner, root, chance) for key, inner in schema.get("properties", {}).items()}
        case "array":
            length = min(max(3, schema.get("minItems", 0)), schema.get("maxItems", math.inf))
            items = [_instance(schema.get("items", {"type": "string"}), root, chance) for _ in range(length)]
            # A list with one entry for each of some ids names each of them once.
            ids = schema.get("items", {}).get("properties", {}).get("id", {}).get("enum", ())
            return [item | {"id": ids[i]} for i, item in enumerate(items)] if len(ids) == length else items
        case "number":
            low = schema.get("minimum", 0)
            return round(low + (schema.get("maximum", low + 1) - low) * chance.randint(2, 98) / 100, 6)
        case "integer":
            low = schema.get("minimum", 0)
            return chance.randint(low, schema.get("maximum", low + 3))
        case "boolean":
            return chance.random() < 0.5
        case "string":
            return chance.choice(_SENTENCES)[: schema.get("maxLength")]
    return None


def token_counts(body: Mapping[str, Any], answer: Scripted) -> tuple[int, int]:
    """Input and output tokens. Like a real server, it bills no more output than the request allows."""
    calls = "".join(call.name + call.arguments for call in _tool_calls(body, answer))
    written = estimate_tokens((answer.text or "") + (answer.reasoning or "") + calls) + answer.hidden_tokens
    written = min(written, token_cap(body) or written)
    return answer.input_tokens or estimate_tokens(prompt_of(body)), answer.output_tokens or written


def chat_body(body: Mapping[str, Any], answer: Scripted) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": answer.text}
    message |= {"refusal": answer.refusal, "reasoning": answer.reasoning}
    logprobs = _logprobs(answer.token_probabilities) if body.get("logprobs") and answer.token_probabilities else None
    finish = answer.finish_reason
    if calls := _tool_calls(body, answer):
        message["tool_calls"] = [call.to_json() | {"extra_content": thought_signature(call.id)} for call in calls]
        finish = "tool_calls"
    if answer.hidden_tokens >= (token_cap(body) or math.inf):
        message, finish = {"role": "assistant", "content": None}, "length"
    return {
        "id": "chatcmpl-sandbox",
        "object": "chat.completion",
        "created": 0,
        "model": body.get("model"),
        "choices": [{"index": 0, "finish_reason": finish, "message": message, "logprobs": logprobs}],
        "usage": _usage(body, answer, "prompt_tokens", "completion_tokens"),
    }


def _usage(body: Mapping[str, Any], answer: Scripted, input_name: str, output_name: str) -> dict[str, Any] | None:
    read, written = token_counts(body, answer)
    cache = {"cached_tokens": answer.cached_tokens, "cache_write_tokens": answer.cache_write_tokens}
    usage = {input_name: read, output_name: written, "total_tokens": read + written, f"{input_name}_details": cache}
    return usage | ({} if answer.cost_usd is None else {"cost": answer.cost_usd}) if answer.usage else None


def _logprobs(probabilities: Mapping[str, float]) -> dict[str, Any]:
    ranked = sorted(probabilities.items(), key=lambda entry: -entry[1])
    top = [{"token": token, "logprob": math.log(p) if p else -9999.0, "bytes": None} for token, p in ranked]
    return {"content": [top[0] | {"top_logprobs": top}]}


def response_body(body: Mapping[str, Any], answer: Scripted) -> dict[str, Any]:
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "queries": ["news"]}}
    notes = [{"type": "url_citation", "start_index": 0, "end_index": 0, **page} for page in answer.citations]
    part = {"type": "output_text", "text": answer.text, "annotations": notes}
    content = [{"type": "refusal", "refusal": answer.refusal} if answer.refusal else part]
    cut_off = answer.finish_reason == "length"
    output: list[dict[str, Any]] = [search] * (answer.searches if _searches(body) else 0)
    if calls := _tool_calls(body, answer):
        output.append({"type": "reasoning", "id": f"rs_{calls[0].id}", "summary": [], "encrypted_content": "opaque"})
    if answer.text or not calls:
        output.append({"type": "message", "role": "assistant", "content": content})
    output += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
    return {
        "model": body.get("model"),
        "status": "incomplete" if cut_off else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
        "output": output,
        "usage": _usage(body, answer, "input_tokens", "output_tokens"),
    }


def embeddings_body(body: Mapping[str, Any]) -> dict[str, Any]:
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    tokens = sum(map(estimate_tokens, texts))
    return {
        "object": "list",
        "model": body.get("model"),
        "data": [{"object": "embedding", "index": i, "embedding": _embed(text)} for i, text in enumerate(texts)],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _embed(text: str) -> list[float]:
    """A hashed bag of words, so that texts that share words are close."""
    vector = [0.0] * _DIMENSIONS
    for word in re.findall(r"\w+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def _unskilled_answer(prompt: str, chance: random.Random) -> dict[str, Any] | None:
    """A valid answer to whatever options or range a prompt describes. None if it describes neither."""
    if options := options_asked(prompt):
        return choice_answer({option: chance.uniform(0.1, 1) for option in options})
    if not (found := _RANGE.search(prompt)):
        return None
    date = "The outcome is a date." in prompt
    low, high = (
        as_number(datetime.fromisoformat(end.removesuffix(" UTC"))) if date else float(end) for end in found.groups()
    )
    middle = chance.uniform(0.3, 0.7)
    return quantile_answer(prompt, date, [low + (high - low) * (middle + (level - 0.5) / 2) for level in QUANTILES])


def options_asked(prompt: str) -> list[str]:
    return list(map(json.loads, _OPTION.findall(prompt.rpartition(_CHOICE)[2]))) if _CHOICE in prompt else []


def choice_answer(weights: dict[str, float]) -> dict[str, Any]:
    return {"probabilities": {option: round(weight / sum(weights.values()), 4) for option, weight in weights.items()}}


def quantile_answer(prompt: str, date: bool, values: list[float]) -> dict[str, Any]:
    written = [as_date(round(value)).isoformat() if date else value for value in values]
    unit = _UNIT.search(prompt)
    return ({"unit": unit[1]} if unit else {}) | {"quantiles": dict(zip(map(str, QUANTILES), written, strict=True))}
