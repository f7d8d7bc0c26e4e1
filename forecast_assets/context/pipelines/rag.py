"""Retrieval: a model writes queries and summarises the best pages of each, and a judge drops what is off topic."""

import asyncio

from forecast_assets.context.embeddings import LEXICAL
from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.pipelines.research import MODEL_ERRORS, Query, Research, describe
from forecast_assets.llm.parsing import read_text

_MOST_WORDS = 6
# Every summary in the paper's archive had a relevance of at least 0.3. Shared words give lower cosines.
_PLAINLY_RELEVANT, _PLAINLY_RELEVANT_BY_WORDS = 0.4, 0.2


async def rag(research: Research) -> None:
    texts = research.earlier.queries or dict(enumerate(await _write_queries(research)))
    wanted = [research.query(n, text) for n, text in texts.items() if n not in research.earlier.finished_queries]
    await asyncio.gather(*(_summarise(research, query) for query in wanted))
    if research.drafts:
        await _drop_off_topic(research)
    if research.drafts and not research.usable_snapshots:
        await _restore_relevant_summaries(research)


async def _write_queries(research: Research) -> list[str]:
    count = research.settings.queries
    prompt = prompt_text.prompt("queries", topic=research.topic, today=research.today, count=count, words=_MOST_WORDS)
    reply = await research.models["model"].ask(prompt, max_tokens=40 * count, step="queries")
    lines = read_text(reply, allow_cut_off=True).splitlines()
    whole_lines = lines[:-1] if reply.finish_reason == "length" else lines
    # Cutting a query at the limit that it was given would often remove its date or its subject.
    return prompt_text.tidy_queries(whole_lines, count, most_words=2 * _MOST_WORDS)


async def _summarise(research: Research, query: Query) -> None:
    with research.step(query):
        await research.search(query)
        if not (sources := await research.best_pages(query)):
            return
        pages = [source.page for source in sources]
        reply = await research.summarise("summary", pages)
        if summary := prompt_text.read_unless(reply, "NONE"):
            query.draft = research.draft(query.number, prompt_text.with_sources(summary, pages), sources, "summarised")
        else:
            for source in sources:
                source.reason = "unrelated"


async def _drop_off_topic(research: Research) -> None:
    model, drafts = research.models["off_topic_model"], sorted(research.drafts, key=lambda draft: draft.position)
    prompt = prompt_text.fitted_prompt(model, "off_topic", 10_000, topic=research.topic, notes=[d.text for d in drafts])
    schema = prompt_text.list_schema(
        "unrelated", {"type": "integer", "minimum": 1, "maximum": len(drafts)}, len(drafts)
    )
    try:
        reply = await model.ask(prompt, schema=schema, max_tokens=400, step="off_topic")
        for place in prompt_text.read_choices(reply, "unrelated", len(drafts)):
            drafts[place].dropped = "off_topic"
    except MODEL_ERRORS as error:
        research.caveat = f"Not judged for topic, so all were kept: {describe(error)}"


async def _restore_relevant_summaries(research: Research) -> None:
    """For when every summary was dropped. Asked which to drop, a small model often lists the ones to keep."""
    await research.measure_relevance()
    for draft in research.drafts:
        enough = _PLAINLY_RELEVANT_BY_WORDS if draft.embedder == LEXICAL.name else _PLAINLY_RELEVANT
        if (draft.relevance or 0) >= enough:
            draft.dropped = None
            research.caveat = "The judge dropped every summary, so those closest to the event were kept."
