"""News: sub-questions become short queries, and each article that the model picks becomes one snapshot."""

import asyncio
from itertools import count

from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.pipelines.research import Query, Research, SourcePage, distinct_pages
from forecast_assets.llm.parsing import read_text

_QUERIES = 3
_MOST_WORDS = 3


async def news(research: Research) -> None:
    texts = research.earlier.queries or dict(enumerate(await _write_queries(research)))
    queries = [research.query(number, text, "news") for number, text in texts.items()]
    await asyncio.gather(*(_search(research, query) for query in queries))
    if not (articles := distinct_pages(source for query in queries for source in query.readable)):
        return
    picked = [
        source for source in await _select(research, articles) if source.page.url not in research.earlier.used_urls
    ]
    room = max(0, research.settings.news_articles - len(research.earlier.positions))
    free = (position for position in count() if position not in research.earlier.positions)
    await asyncio.gather(*(_summarise(research, source, next(free)) for source in picked[:room]))


async def _write_queries(research: Research) -> list[str]:
    model, about = research.models["model"], {"topic": research.topic, "today": research.today}
    reply = await model.ask(prompt_text.prompt("sub_questions", **about), max_tokens=500, step="sub_questions")
    questions = read_text(reply, allow_cut_off=True)
    reply = await model.ask(
        prompt_text.prompt("news_queries", questions=questions, count=_QUERIES, words=_MOST_WORDS, **about),
        schema=prompt_text.list_schema("queries", {"type": "string"}, _QUERIES, _QUERIES),
        max_tokens=400,
        step="queries",
    )
    return prompt_text.tidy_queries(prompt_text.read_list(reply, "queries"), _QUERIES, most_words=2 * _MOST_WORDS)


async def _search(research: Research, query: Query) -> None:
    with research.step(query):
        await research.search(query)


async def _select(research: Research, articles: list[SourcePage]) -> list[SourcePage]:
    most, pages = research.settings.news_articles, [source.page for source in articles]
    reply = await research.models["model"].ask(
        prompt_text.prompt("selection", topic=research.topic, today=research.today, pages=pages, most=most),
        schema=prompt_text.list_schema("ids", {"type": "integer", "minimum": 1, "maximum": len(pages)}, most),
        max_tokens=500,
        step="selection",
    )
    places = prompt_text.read_choices(reply, "ids", len(pages))[:most]
    for place, source in enumerate(articles):
        source.reason = "unused" if place in places else "not_selected"
    return [articles[place] for place in places]


async def _summarise(research: Research, source: SourcePage, position: int) -> None:
    with research.step():
        reply = await research.summarise("article", [source.page])
        research.draft(position, prompt_text.with_sources(read_text(reply), [source.page]), [source], "summarised")
