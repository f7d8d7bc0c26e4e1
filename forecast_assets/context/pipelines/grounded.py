"""Several independent reports from a model that searches the web by itself."""

import asyncio

from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.pipelines.research import Query, Research, SourcePage
from forecast_assets.context.web.reader import Page
from forecast_assets.llm.parsing import read_text

_REPORT_TOKENS = 2500


async def grounded(research: Research) -> None:
    engine = research.models["grounded_model"].name
    numbers = sorted(set(range(research.settings.grounded_reports)) - research.earlier.finished_queries)
    await asyncio.gather(*(_report(research, research.query(number, None, "model", engine)) for number in numbers))


async def _report(research: Research, query: Query) -> None:
    with research.step(query):
        # The date in the prompt also keeps yesterday's report from coming out of the cache.
        prompt = prompt_text.prompt("report", topic=research.topic, today=research.today)
        model = research.models["grounded_model"].for_sample(query.number)
        reply = await model.ask(prompt, web_search=True, max_tokens=_REPORT_TOKENS, step="report")
        text = read_text(reply)
        titles = {cited["url"]: cited.get("title") or "" for cited in reply.citations}
        verdicts = await research.web.safe_browsing.screen(titles)
        query.sources = [SourcePage(Page(url=url, title=titles[url], safety=verdicts[url]), "cited") for url in titles]
        if missing := [f"{titles[url]} {url}".strip() for url in titles if url not in text]:
            text = "\n".join([text, "", "Sources:", *missing])
        query.draft = research.draft(query.number, text, query.sources, "cited")
        if "unsafe" in verdicts.values():
            query.draft.dropped = "cites_unsafe_page"
