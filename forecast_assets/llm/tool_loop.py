"""The conversation behind `model.ask(tools=...)`: runs the tools that the model calls, until it answers."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from forecast_assets.errors import ForecastError
from forecast_assets.llm.errors import BudgetExhausted, CallFailure
from forecast_assets.llm.messages import Message, Reply, Request, ToolCall, ToolUse
from forecast_assets.llm.parsing.reply_parts import without_thoughts, writes_a_tool_call
from forecast_assets.llm.tokens import estimate_input_tokens
from forecast_assets.llm.tools import BadToolCall, Tool, as_text, error_text
from forecast_assets.utils.hashing import digest

if TYPE_CHECKING:
    from forecast_assets.llm.model import Model

MOST_CALLS_PER_TURN = 8
LONGEST_RESULT = 16_000
_SHORTEST_USEFUL_RESULT = 400
_USUAL_REPLY_TOKENS = 800
# `estimate_input_tokens` counts four characters to a token. JSON with ids, dates and addresses takes about three.
_DENSITY, _CHARACTERS_PER_TOKEN = 4 / 3, 3
_LAST_TURN: Message = {"role": "user", "content": "You can call no more tools. Give your answer now, as first asked."}
_NOT_RUN: Message = {
    "role": "user",
    "content": "Your call arrived as plain text, so it was not run. Call the tool again, or give your answer.",
}


async def answer_with_tools(
    model: "Model", request: Request, functions: Sequence[Callable[..., Any]], max_steps: int, step: str
) -> Reply:
    """The model's first reply that calls no tool. It gets `max_steps` turns, and fewer if its window fills up."""
    if max_steps < 1:
        raise ValueError(f"max_steps must be 1 or more, not {max_steps}")
    if request.web_search:
        raise ValueError("a call takes tools or web_search, not both")
    tools = {tool.schema["name"]: tool for tool in map(Tool.of, functions)}
    if len(tools) < len(functions):
        raise ValueError("two tools have the same name")
    request = replace(request, tools=tuple(tool.schema for tool in tools.values()))

    wrote_a_call = False
    for turn in range(max_steps - 1):
        if turn and _room(model, request) < 2 * _SHORTEST_USEFUL_RESULT:
            break
        reply = with_call_ids(await model.complete(request, step))
        if not (calls := reply.tool_calls):
            if not _calls_in_text(reply, tools):
                return reply
            request = _continued(request, {"role": "assistant", "content": reply.text})
            # After twice in a row, the server is unlikely ever to understand a call, and each try is paid for.
            if wrote_a_call or turn == max_steps - 2:
                break
            request, wrote_a_call = _continued(request, _NOT_RUN), True
            continue
        message = {**reply.message, "tool_calls": list(map(_resendable, reply.message["tool_calls"]))}
        request, wrote_a_call = _continued(request, message), False
        for number, call in enumerate(calls):
            # Half of the room is kept for later turns.
            most = max(_SHORTEST_USEFUL_RESULT, min(LONGEST_RESULT, _room(model, request) // 2))
            allowed = number < MOST_CALLS_PER_TURN
            request = _continued(request, call.result(await _run(model, tools, call, most, allowed)))

    reply = await model.complete(replace(_continued(request, _LAST_TURN), tool_choice="none"), step)
    if reply.tool_calls or _calls_in_text(reply, tools):
        raise CallFailure("out_of_steps", "the model still called a tool when it had to answer")
    return reply


def with_call_ids(reply: Reply) -> Reply:
    """The reply with an id for each call that has none of its own. Some servers send none, yet demand them back."""
    ids = [call.id for call in reply.tool_calls]
    if all(ids) and len(set(ids)) == len(ids):
        return reply
    # The same on every run, or the next request would miss the cache. Mistral takes only nine letters and digits.
    calls = [
        call
        if ids[number] and ids[number] not in ids[:number]
        else call | {"id": digest(reply.call_id, number, length=9)}
        for number, call in enumerate(reply.message["tool_calls"])
    ]
    return replace(reply, whole_message={**reply.message, "tool_calls": calls})


def _calls_in_text(reply: Reply, tools: dict[str, Tool]) -> bool:
    """Whether the model called a tool in a form that the server did not understand."""
    text, _ = without_thoughts(reply.text)
    as_code = re.search(rf"^[\[` ]*(?:{'|'.join(map(re.escape, tools))})\(.*\)[\]` ]*\Z", text, re.MULTILINE)
    return bool(as_code) or writes_a_tool_call(text)


async def _run(model: "Model", tools: dict[str, Tool], call: ToolCall, most: int, allowed: bool) -> str:
    """Runs and logs one call. Returns what the model is told, in about `most` characters at most."""
    failed = False
    try:
        if not allowed:
            raise BadToolCall(f"Not run: a turn may make {MOST_CALLS_PER_TURN} calls.")
        if call.name not in tools:
            raise BadToolCall(f"There is no tool `{call.name[:64]}`. There are: {', '.join(tools)}.")
        work = tools[call.name].bound_to(call.arguments)
        result = work() if inspect.iscoroutinefunction(work) else await model.run_blocking(work)
        result = await result if inspect.isawaitable(result) else result
        whole = as_text(result)
        shown = whole if len(whole) <= most else as_text(result, most)
    except (BudgetExhausted, CallFailure, ForecastError):
        raise  # Not the call's fault, and nothing that the model could put right.
    except Exception as error:
        whole = shown = error_text(error)
        failed = True
    # A case logs its own searches and reads, whoever makes them. Such an entry is completed, not repeated.
    wanted = ("code", call.name, digest(whole))
    use = next((u for u in reversed(model.tool_uses) if (u.caller, u.tool, u.result_hash) == wanted), None)
    if use is None:
        model.tool_uses.append(use := ToolUse(call.name, call.arguments, shown, failed))
    use.caller, use.result, use.sample = "model", shown, model.index
    return shown


def _continued(request: Request, message: Message) -> Request:
    return replace(request, messages=(*request.messages, message))


def _room(model: "Model", request: Request) -> int:
    """The characters of tool results that still fit in the window, beside the reply."""
    if model.context_tokens is None:
        return 2 * LONGEST_RESULT
    used = estimate_input_tokens(request) * _DENSITY + (request.max_tokens or _USUAL_REPLY_TOKENS)
    return int((model.context_tokens - used) * _CHARACTERS_PER_TOKEN)


def _resendable(call: dict[str, Any]) -> dict[str, Any]:
    """The call with `{}` for arguments that are no JSON object. llama.cpp and vLLM refuse a history with those."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(orjson.loads(ToolCall.from_json(call).arguments), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}
