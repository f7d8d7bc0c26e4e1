"""What lies behind each snapshot: the attempt, its queries, and the pages that they found."""

from forecast_assets.store.schema import BOOL, DATE, FLOAT, INT, TEXT, TEXTS, TIME, Column, Table
from forecast_assets.store.tables.common import EVENT_ID

_ATTEMPT = (
    EVENT_ID,
    Column("day", DATE, "The UTC day of the run."),
    Column("pipeline", TEXT, "rag, grounded, news or extractive."),
)
_ATTEMPT_KEY = ("event_id", "day", "pipeline")
_QUERY_NUMBER = Column("query_number", INT, "The query's place among those of that event, day and pipeline.")

SNAPSHOT_ATTEMPTS = Table(
    "snapshot_attempts",
    doc="How far one pipeline got with one event on one day.",
    key=_ATTEMPT_KEY,
    columns=(
        *_ATTEMPT,
        Column(
            "status",
            TEXT,
            "complete, even if nothing was found; or partial or failed, which a rerun that day takes up again.",
            choices=("complete", "partial", "failed"),
        ),
        Column("snapshots", INT, "Usable snapshots so far that day."),
        Column("error", TEXT, "The first thing that went wrong.", nullable=True),
        Column("fallback", BOOL, "True if it ran because another pipeline's model or budget gave out."),
        Column("call_ids", TEXTS, "The model calls of this run: joins to calls.call_id.", nullable=True),
    ),
)

SNAPSHOT_QUERIES = Table(
    "snapshot_queries",
    doc="One search, or one report asked of a model that searches by itself.",
    key=(*_ATTEMPT_KEY, "query_number"),
    columns=(
        *_ATTEMPT,
        _QUERY_NUMBER,
        Column("query", TEXT, "What was searched for. Null where the model chose its own searches.", nullable=True),
        Column("kind", TEXT, "web, news or model.", choices=("web", "news", "model")),
        Column("engine", TEXT, "ddgs, searxng, or the searching model's name."),
        Column("results", INT, "Pages found. Null if the search failed, which is not the same as 0.", nullable=True),
        Column("error", TEXT, "Why the query is unfinished.", nullable=True),
        Column("snapshot_id", TEXT, "The snapshot that it led to. For news, see snapshot_sources.", nullable=True),
    ),
)

SNAPSHOT_SOURCES = Table(
    "snapshot_sources",
    doc="One page that a query found, and why it was kept or dropped.",
    key=(*_ATTEMPT_KEY, "query_number", "url"),
    columns=(
        *_ATTEMPT,
        _QUERY_NUMBER,
        Column("rank", INT, "Its place in the search results, from 1."),
        Column("url", TEXT, "The address that was found."),
        Column("final_url", TEXT, "Where redirects led, if elsewhere.", nullable=True),
        Column("title", TEXT, "The page's title.", nullable=True),
        Column("blurb", TEXT, "The search engine's excerpt.", nullable=True),
        Column("fetched_at", TIME, "When it was downloaded. Null if it was not.", nullable=True),
        Column("claimed_date", TEXT, "The day that the page or the engine gives. It proves nothing.", nullable=True),
        Column("safety", TEXT, "Safe Browsing's verdict.", choices=("safe", "unsafe", "unchecked")),
        Column("score", FLOAT, "TF-IDF cosine between the page and the event's markets.", nullable=True),
        Column("kept", BOOL, "Whether it went into a usable snapshot."),
        Column("reason", TEXT, "Why it was kept or dropped, such as summarised, ranked_out, robots or http_404."),
        Column("document_id", TEXT, "Its extracted text: joins to documents.", nullable=True),
        Column("snapshot_id", TEXT, "The snapshot that it went into.", nullable=True),
    ),
)

DOCUMENTS = Table(
    "documents",
    doc="The extracted text of a page, stored once however often and wherever it is found.",
    key=("document_id",),
    columns=(Column("document_id", TEXT, "A hash of the text."), Column("text", TEXT, "The page's main content.")),
)
