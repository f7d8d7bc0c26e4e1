"""One pipeline's work on one event: the tools that it is given, and what it has found."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

import pyarrow as pa

from forecast_assets.context.pipelines import prompt_text
from forecast_assets.context.relevance import Relevance
from forecast_assets.context.web.reader import Page, WebReader
from forecast_assets.context.web.search import SearchFailed
from forecast_assets.llm.errors import BudgetExhausted, CallFailure, ModelUnavailable
from forecast_assets.llm.messages import Reply
from forecast_assets.llm.model import Model
from forecast_assets.questions.case import Market
from forecast_assets.settings.context import ContextSettings
from forecast_assets.store.store import Store
from forecast_assets.utils.unicode import valid_text

MODEL_STOPPED = (BudgetExhausted, ModelUnavailable)
MODEL_ERRORS = (CallFailure, *MODEL_STOPPED)


@dataclass(frozen=True, slots=True)
class Topic:
    """What a pipeline is told about an event: its wording, and never its prices."""

    event_id: str
    title: str
    markets: tuple[Market, ...]

    @property
    def description(self) -> str:
        """What pages and snapshots are compared with. Questions come first, since embedders read only the start."""
        parts = [self.title, *(m.question for m in self.markets), *(m.rules for m in self.markets)]
        return "\n".join(dict.fromkeys(filter(None, parts)))


def load_topics(store: Store, event_ids: list[str]) -> list[Topic]:
    """The events in their latest wording, in the order given."""
    rows = store.rows(
        """
        SELECT event_id, title, market_id, question, coalesce(rules, '') AS rules, close_at
        FROM wanted JOIN markets USING (event_id) LEFT JOIN events USING (event_id)
        ORDER BY place, market_id
        """,
        wanted=pa.table({"event_id": pa.array(event_ids, pa.string()), "place": pa.arange(0, len(event_ids))}),
    )
    topics = []
    for (event_id, title), group in groupby(rows, lambda row: (row.pop("event_id"), row.pop("title"))):
        markets = tuple(Market(**row) for row in group)
        topics.append(Topic(event_id, title or markets[0].question, markets))
    return topics


@dataclass
class DraftSnapshot:
    """A snapshot that has no `captured_at` yet. `dropped` says why forecasters will not see it."""

    position: int
    text: str
    dropped: str | None = None
    relevance: float | None = None
    embedder: str | None = None


@dataclass
class SourcePage:
    page: Page
    reason: str
    score: float | None = None
    draft: DraftSnapshot | None = None


@dataclass
class Query:
    number: int
    text: str | None
    kind: str
    engine: str
    # None until the search has succeeded.
    sources: list[SourcePage] | None = None
    error: str | None = None
    draft: DraftSnapshot | None = None

    @property
    def readable(self) -> list[SourcePage]:
        return [source for source in self.sources or () if not source.page.dropped]


@dataclass
class Earlier:
    """What earlier runs of the same day have stored."""

    complete: bool = False
    queries: dict[int, str] = field(default_factory=dict)
    finished_queries: set[int] = field(default_factory=set)
    used_urls: set[str] = field(default_factory=set)
    positions: set[int] = field(default_factory=set)
    usable_snapshots: int = 0


@dataclass(kw_only=True)
class Research:
    pipeline: str
    topic: Topic
    today: date
    settings: ContextSettings
    web: WebReader
    relevance: Relevance
    # By the name of the setting that chose each, such as "summary_model".
    models: Mapping[str, Model]
    earlier: Earlier
    fallback: bool = False

    queries: list[Query] = field(default_factory=list)
    drafts: list[DraftSnapshot] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    # A problem that a rerun would not fix.
    caveat: str | None = None

    @property
    def usable_snapshots(self) -> int:
        return self.earlier.usable_snapshots + sum(not draft.dropped for draft in self.drafts)

    @property
    def needs_fallback(self) -> bool:
        """Whether the model is down, the budget is spent, or the model left the event with no usable snapshot."""
        if not self.usable_snapshots and any(draft.dropped == "off_topic" for draft in self.drafts):
            return True
        reasons = MODEL_STOPPED if self.usable_snapshots else MODEL_ERRORS
        return any(isinstance(error, reasons) for error in self.errors)

    def query(self, number: int, text: str | None, kind: str = "web", engine: str | None = None) -> Query:
        self.queries.append(Query(number, text, kind, engine or self.web.engine.name))
        return self.queries[-1]

    def draft(self, position: int, text: str, sources: list[SourcePage], reason: str) -> DraftSnapshot:
        self.drafts.append(DraftSnapshot(position, valid_text(text)))
        for source in sources:
            source.draft, source.reason = self.drafts[-1], reason
        return self.drafts[-1]

    @contextmanager
    def step(self, query: Query | None = None) -> Iterator[None]:
        """Notes a failure and goes on, since the rest of today's evidence cannot be gathered tomorrow."""
        try:
            yield
        except Exception as error:
            self.errors.append(error)
            if query:
                query.error = describe(error)

    async def search(self, query: Query) -> None:
        pages = await self.web.find(query.text or "", "news" if query.kind == "news" else "web")
        query.sources = [SourcePage(page, page.dropped or "unused") for page in pages]
        if not query.readable and (later := [page.dropped for page in pages if page.transient]):
            raise SearchFailed(f"none of the pages found could be read ({later[0]})")

    async def best_pages(self, query: Query) -> list[SourcePage]:
        """The query's pages that are closest to the markets by TF-IDF. A text found twice counts once."""
        pages = distinct_pages(query.readable)
        scores = await self.relevance.by_words(self.topic.description, [source.page.text for source in pages])
        for source, score in zip(pages, scores, strict=True):
            source.score = score
        ranked = sorted(pages, key=lambda source: -(source.score or 0))
        for source in ranked[self.settings.pages_per_query :]:
            source.reason = "ranked_out"
        return ranked[: self.settings.pages_per_query]

    async def summarise(self, template: str, pages: list[Page]) -> Reply:
        model, characters = self.models["summary_model"], self.settings.characters_per_page
        prompt = prompt_text.fitted_prompt(model, template, characters, topic=self.topic, today=self.today, pages=pages)
        return await model.ask(prompt, max_tokens=prompt_text.answer_tokens(model), step="summary")

    async def measure_relevance(self) -> None:
        cosines, embedder = await self.relevance.by_meaning(self.topic.description, [d.text for d in self.drafts])
        for draft, cosine in zip(self.drafts, cosines, strict=True):
            draft.relevance, draft.embedder = cosine, embedder


def distinct_pages(sources: Iterable[SourcePage]) -> list[SourcePage]:
    """The first page with each text. The others are marked as duplicates."""
    first: dict[str, SourcePage] = {}
    for source in sources:
        if first.setdefault(source.page.text, source) is not source:
            source.reason = "duplicate"
    return list(first.values())


def describe(error: Exception) -> str:
    said = " ".join(str(error).split())[:400]
    if isinstance(error, BudgetExhausted):
        return f"The budget is spent. {said}".strip()
    return said if isinstance(error, (SearchFailed, *MODEL_ERRORS)) else f"{type(error).__name__}: {said}"
