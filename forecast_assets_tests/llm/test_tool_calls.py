import pytest

from forecast_assets.home.spending import call_rows
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import BudgetExhausted, ModelUnavailable
from forecast_assets.sandbox.model_api import Scripted, tool_results

SEARCH = {
    "name": "search",
    "description": "Finds documents.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
}
QUESTION = {"role": "user", "content": "Will the ferry run?"}


def researcher(body):
    if found := tool_results(body):
        return f"Read {' and '.join(found)}."
    return Scripted(text=None, tool_calls=[("search", {"query": "ferry"}), ("search", "{broken")])


async def research(model):
    first = await model.chat([QUESTION], tools=[SEARCH])
    results = [call.result(f"<{call.arguments}>") for call in first.tool_calls]
    return await model.chat([QUESTION, first.message, *results], tools=[SEARCH], tool_choice="none"), model


@pytest.mark.parametrize(
    ("table", "key", "requests"),
    [
        ({}, "messages", 2),
        ({"provider": "openai", "model": "gpt-6-luna"}, "input", 2),
        ({"provider": "openai", "model": "gpt-6-luna", "reasoning_effort": "none"}, "messages", 2),
        ({"model": "gpt-6-luna"}, "input", 3),
    ],
    ids=["chat", "responses", "no reasoning", "told to use responses"],
)
def test_a_conversation_with_tools_is_cached_whole(rig, table, key, requests):
    rig.api.answer = researcher
    for cached in (False, True):
        reply, _ = rig.run(research, **table)
        assert (reply.text, reply.tool_calls, reply.cached) == ('Read <{"query":"ferry"}> and <{broken>.', (), cached)
    last = rig.api.requests[-1]
    assert (len(rig.api.requests), last["tool_choice"]) == (requests, "none")
    assert ("encrypted_content" if key == "input" else "thought_signature") in str(last[key][1])


def test_tools_are_part_of_the_cache_key(rig):
    async def work(model):
        await model.ask([QUESTION])
        for options in ({}, {"tools": [SEARCH]}, {"tools": [SEARCH], "tool_choice": "required"}):
            await model.chat([QUESTION], **options)

    rig.run(work)
    assert (rig.gateway.paid_calls, rig.gateway.cached_calls) == (3, 1)


def test_tools_count_towards_the_worst_case(rig):
    priced = {"usd_per_million_input": 1000, "usd_per_million_output": 0, "caps": [Cap("run", 2)]}
    rig.run(lambda model: model.chat([QUESTION], tools=[SEARCH]), **priced)
    with pytest.raises(BudgetExhausted):
        rig.run(lambda model: model.chat([QUESTION], tools=[SEARCH | {"description": "x" * 2000}]), **priced)


def test_tool_calls_are_logged(rig):
    rig.api.answer = researcher
    first, second = call_rows(rig.run(research)[1], "forecast")
    assert first["reply"] == 'search({"query":"ferry"})\nsearch({broken)'
    assert f"[assistant]\n{first['reply']}\n\n[tool]\n" in second["prompt"]


def test_a_model_without_tools_says_so_and_still_chats(rig):
    async def work(model):
        with pytest.raises(ModelUnavailable, match="cannot call tools"):
            await model.chat([QUESTION], tools=[SEARCH])
        return await model.ask("Rain?")

    rig.api.refuse = ["tools"]
    assert rig.run(work).text
