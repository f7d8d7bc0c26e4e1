"""No model and no key: searches with the event's own words, and quotes the passages closest to it by embedding."""

import asyncio
import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.pipelines.research import Query, Research, SourcePage, Topic

_SNAPSHOT_CHARACTERS = 2500
_PASSAGE_CHARACTERS = 600
_SHORTEST_PASSAGE = 40
# Embedding is the slow step, so TF-IDF makes a first cut.
_PASSAGES_EMBEDDED = 24
_QUERY_WORDS = 12
_ANGLES = ("latest update", "background history", "official data", "analysis")
_FILLER = {"a", "an", "the", "will", "be", "is", "are", "does", "do", "what", "which", "who", "how", "where", "when"}
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=。)")


class Passage(NamedTuple):
    cosine: float
    # The page's rank, and the passage's place on the page.
    place: tuple[int, int]
    text: str
    source: SourcePage


async def extractive(research: Research) -> None:
    planned = enumerate(plan_queries(research.topic)[: research.settings.queries])
    queries = [research.query(n, *plan) for n, plan in planned if n not in research.earlier.finished_queries]
    found = await asyncio.gather(*(_relevant_passages(research, query) for query in queries))
    quoted: set[str] = set()
    for query, passages in zip(queries, found, strict=True):
        if chosen := _choose(passages, quoted):
            sources = [passage.source for passage in chosen]
            query.draft = research.draft(query.number, _quote(chosen), sources, "quoted")


def plan_queries(topic: Topic) -> list[tuple[str, str]]:
    """Each query's text and kind, the most promising first."""
    title = _keywords(topic.title)
    questions = [(_keywords(market.question), "web") for market in topic.markets[:2]]
    angles = [(f"{title} {angle}", "web") for angle in _ANGLES]
    return list(dict.fromkeys([(title, "web"), (title, "news"), *questions, *angles]))


def split_passages(text: str) -> Iterator[str]:
    """Paragraphs, with long ones cut between sentences where that is possible."""
    for paragraph in text.splitlines():
        pieces = [""]
        for sentence in _SENTENCE_END.split(" ".join(paragraph.split())):
            if len(pieces[-1]) + len(sentence) < _PASSAGE_CHARACTERS:
                pieces[-1] = f"{pieces[-1]} {sentence}".strip()
            else:
                pieces += textwrap.wrap(sentence, _PASSAGE_CHARACTERS)
        yield from (piece for piece in pieces if len(piece) >= _SHORTEST_PASSAGE)


def _keywords(question: str) -> str:
    words = [word for word in re.findall(r"[\w$][\w$%.,'&/-]*", question) if word.lower() not in _FILLER]
    return " ".join(word.rstrip(".,") for word in words[:_QUERY_WORDS]) or question


async def _relevant_passages(research: Research, query: Query) -> list[Passage]:
    with research.step(query):
        await research.search(query)
        passages = []
        for rank, source in enumerate(await research.best_pages(query)):
            source.reason = "no_passage_chosen"
            texts = split_passages(source.page.text)
            passages += [Passage(0, (rank, place), text, source) for place, text in enumerate(texts)]
        subject = research.topic.description
        rough = await research.relevance.by_words(subject, [passage.text for passage in passages])
        likely = _best_first(passages, rough)[:_PASSAGES_EMBEDDED]
        cosines, _ = await research.relevance.by_meaning(subject, [passage.text for passage in likely])
        return [p for p in _best_first(likely, cosines) if p.cosine >= research.settings.min_passage_relevance]
    return []


def _best_first(passages: list[Passage], cosines: list[float]) -> list[Passage]:
    scored = [passage._replace(cosine=cosine) for passage, cosine in zip(passages, cosines, strict=True)]
    return sorted(scored, key=lambda passage: -passage.cosine)


def _choose(passages: list[Passage], quoted: set[str]) -> list[Passage]:
    """The best passages that fit in a snapshot and are in no earlier one. They are added to `quoted`."""
    chosen, room = [], _SNAPSHOT_CHARACTERS
    for passage in passages:
        if passage.text not in quoted and len(passage.text) <= room:
            chosen.append(passage)
            quoted.add(passage.text)
            room -= len(passage.text)
    return chosen


def _quote(passages: list[Passage]) -> str:
    by_page = groupby(sorted(passages, key=lambda passage: passage.place), lambda passage: passage.source.page)
    return "\n\n".join(f"{' … '.join(p.text for p in group)} ({prompt_text.citation(page)})" for page, group in by_page)
