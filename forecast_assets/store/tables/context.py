"""Frozen web evidence: snapshots with their queries and pages, imported documents, and how markets resolved."""

from datetime import datetime

from forecast_assets.store.schema import BOOL, DATE, FLOAT, INT, TEXT, TEXTS, TIME, Column, Table
from forecast_assets.store.tables.common import EVENT_ID, MARKET_ID, ORIGIN
from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.unicode import valid_text

SNAPSHOT_ID = Column("snapshot_id", TEXT, "The snapshot: a hash of its event, pipeline, time and text.")

SNAPSHOTS = Table(
    "snapshots",
    view="snapshot_texts",
    doc="One summary of the evidence about one event at one time.",
    key=("snapshot_id",),
    where="usable",
    columns=(
        SNAPSHOT_ID,
        EVENT_ID,
        Column("pipeline", TEXT, "rag, grounded, news, extractive or imported; withheld if a pack left out its text."),
        Column("captured_at", TIME, "When it was finished. Only cases at or after this instant see it."),
        Column("position", INT, "Its place among the snapshots of that event, pipeline and day."),
        Column("text", TEXT, "The evidence, as forecasters see it."),
        Column("relevance", FLOAT, "Cosine between the embeddings of the text and of the event.", nullable=True),
        Column("embedder", TEXT, "What made those embeddings. Only its own cosines are comparable.", nullable=True),
        Column("usable", BOOL, "False if it was dropped as off topic or unsafe, or replaced by a correction."),
        ORIGIN,
    ),
)


def snapshot_id(event_id: str, pipeline: str, captured_at: datetime, text: str) -> str:
    """A hash of the arguments. A time with no zone is UTC."""
    return digest(event_id, pipeline, as_utc(captured_at).isoformat(), valid_text(text))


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


DOCUMENT_CAPTURES = Table(
    "document_captures",
    doc="One sighting of an imported text. A page that was edited has a row for each version.",
    key=("capture_id",),
    columns=(
        Column("capture_id", TEXT, "A hash of the document, address, title and time."),
        Column("document_id", TEXT, "A hash of the text: joins to documents."),
        Column("url", TEXT, "Where it was found.", nullable=True),
        Column("title", TEXT, "Its title at that time.", nullable=True),
        Column("captured_at", TIME, "When it is known to have had this text. Only searches from then on find it."),
        Column("published_at", TIME, "When it says that it was published. This proves nothing.", nullable=True),
        Column("language", TEXT, "Its language, such as en, where it states one.", nullable=True),
        Column("proven", BOOL, "False if captured_at is only a publication date that the user accepted."),
        Column(
            "origin",
            TEXT,
            "table, warc, wikipedia, forecast-news or cc-news; capture for a page that a snapshot fetched.",
        ),
    ),
)

WIKIPEDIA_REVISIONS = Table(
    "wikipedia_revisions",
    doc="Which revision one of Wikipedia's Current events pages had at one instant. It spares asking again.",
    key=("day", "asked_at"),
    columns=(
        Column("day", DATE, "The day that the page is about."),
        Column("asked_at", TIME, "The instant that was asked about: a case's as_of."),
        Column("revision_id", INT, "Wikipedia's number for it. Null if the page did not exist yet.", nullable=True),
        Column("revised_at", TIME, "When that revision was saved.", nullable=True),
    ),
)

NEWS_READS = Table(
    "news_reads",
    doc="One stretch of a file of news that an import has read. It spares reading it again.",
    key=("run", "step"),
    columns=(
        Column("run", TEXT, "The import: its batch_id."),
        Column("step", INT, "Its place among that import's reads."),
        Column("source", TEXT, "forecast-news or cc-news."),
        Column("day", DATE, "The day on which the file's articles were crawled."),
        Column("file", TEXT, "The file's path in its source."),
        Column("size", INT, "The file's size in bytes."),
        Column("length", INT, "Its rows if it is Parquet, and its bytes if it is WARC.", nullable=True),
        Column("start", INT, "The first row or byte that was taken."),
        Column("stop", INT, "The one after the last. Equal to start if nothing was taken."),
        Column("bytes", INT, "How much was downloaded or read for it."),
        Column("documents", INT, "The documents that passed the filters."),
        Column("needed", INT, "Where the allowance ran out, the bytes that going on would take.", nullable=True),
        Column("sites", TEXTS, "The domains that were kept. Empty means all."),
        Column("languages", TEXTS, "The languages that were kept. Empty means all."),
    ),
)


EXPLANATIONS = Table(
    "explanations",
    doc="A search model's account of how a market resolved. Only reflection reads it, and only once it was captured.",
    key=("market_id",),
    where="text IS NOT NULL",
    columns=(
        MARKET_ID,
        Column("captured_at", TIME, "When the account was written. It can tell of anything up to this instant."),
        Column("text", TEXT, "The account. Null, and so only in the history, if there was none.", nullable=True),
        Column("at_settlement", BOOL, "True if captured soon after settlement; false if searched for later."),
        Column("model", TEXT, "The model's name in the settings.", nullable=True),
        Column("urls", TEXTS, "The pages that it cites.", nullable=True),
        Column("call_id", TEXT, "The call that produced it: joins to calls.", nullable=True),
    ),
)
