"""Stores finished research, and reads back what is already done today."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from forecast_assets.context.corpus.adding import add_texts, document_id_of
from forecast_assets.context.pipelines.research import DraftSnapshot, Earlier, Query, Research, SourcePage, describe
from forecast_assets.home.spending import call_rows, record_calls
from forecast_assets.store.schema import Row, Table
from forecast_assets.store.store import Store
from forecast_assets.store.tables.context import (
    DOCUMENTS,
    SNAPSHOT_ATTEMPTS,
    SNAPSHOT_QUERIES,
    SNAPSHOT_SOURCES,
    SNAPSHOTS,
    snapshot_id,
)
from forecast_assets.store.tables.forecasts import CALLS
from forecast_assets.utils.clock import start_of, zoneless

RowsByTable = dict[Table, list[Row]]

# In the order of writing. A query is finished only once its snapshot is stored, so a kill between two files
# leaves work to be done again, and never a snapshot without its sources or one that is taken twice.
TABLES = (DOCUMENTS, CALLS, SNAPSHOT_SOURCES, SNAPSHOT_QUERIES, SNAPSHOTS, SNAPSHOT_ATTEMPTS)


def read_earlier(store: Store, day: date) -> dict[tuple[str, str], Earlier]:
    """What is stored for the day, per event and pipeline."""
    earlier: dict[tuple[str, str], Earlier] = defaultdict(Earlier)

    def rows(sql: str, *parameters: object) -> Iterator[tuple[Earlier, Row]]:
        return ((earlier[row["event_id"], row["pipeline"]], row) for row in store.rows(sql, parameters))

    since = zoneless(start_of(day))
    stored = {
        row["snapshot_id"]: row
        for row in store.rows(
            "SELECT snapshot_id, position, usable FROM snapshots_history WHERE captured_at BETWEEN ? AND ?",
            [since, since + timedelta(days=2)],
        )
    }
    for so_far, row in rows("SELECT event_id, pipeline, status FROM snapshot_attempts WHERE day = ?", day):
        so_far.complete = row["status"] == "complete"
    for so_far, row in rows("FROM snapshot_queries WHERE day = ? ORDER BY query_number", day):
        so_far.queries[row["query_number"]] = row["query"]
        if row["error"] is None and (row["snapshot_id"] is None or row["snapshot_id"] in stored):
            so_far.finished_queries.add(row["query_number"])
    used = """
        SELECT event_id, pipeline, snapshot_id, list(url) FILTER (url IS NOT NULL) AS urls FROM (
            SELECT event_id, pipeline, snapshot_id, url FROM snapshot_sources WHERE day = $1
            UNION ALL SELECT event_id, pipeline, snapshot_id, NULL FROM snapshot_queries WHERE day = $1
        ) GROUP BY ALL
    """
    for so_far, row in rows(used, day):
        if snapshot := stored.get(row["snapshot_id"]):
            so_far.used_urls.update(row["urls"] or ())
            so_far.positions.add(snapshot["position"])
            so_far.usable_snapshots += snapshot["usable"]
    return earlier


def rows_of(research: Research, now: datetime, origin: str) -> RowsByTable:
    """The rows, per table, for one finished `Research`."""
    event = {"event_id": research.topic.event_id, "pipeline": research.pipeline}
    attempt = event | {"day": research.today}
    # A clock that is set back must not date a snapshot before a page that it draws on.
    captured_at = max([now, *(s.page.fetched_at or now for query in research.queries for s in query.sources or ())])

    def id_of(draft: DraftSnapshot | None) -> str | None:
        return snapshot_id(research.topic.event_id, research.pipeline, captured_at, draft.text) if draft else None

    # Two queries can lead to the same words. They are stored once, at the earlier position.
    drafts = {id_of(draft): draft for draft in sorted(research.drafts, key=lambda d: (not d.dropped, -d.position))}
    found = [
        (query, rank, source)
        for query in research.queries
        for rank, source in enumerate(query.sources or (), start=1)
        if not (research.pipeline == "news" and source.page.url in research.earlier.used_urls)
    ]
    calls = [row for model in research.models.values() for row in call_rows(model, "snapshot")]
    usable = research.earlier.usable_snapshots + sum(not draft.dropped for draft in drafts.values())
    outcome = {
        "status": "complete" if not research.errors else "partial" if usable else "failed",
        "snapshots": usable,
        "error": describe(research.errors[0]) if research.errors else research.caveat,
        "fallback": research.fallback,
        "call_ids": [call["call_id"] for call in calls],
    }
    when = {"captured_at": captured_at, "known_at": captured_at, "origin": origin}
    return {
        DOCUMENTS: [{"text": source.page.text} for _, _, source in found if source.page.text],
        CALLS: calls,
        SNAPSHOT_SOURCES: [attempt | _source(q, rank, s) | {"snapshot_id": id_of(s.draft)} for q, rank, s in found],
        SNAPSHOT_QUERIES: [attempt | _query(query) | {"snapshot_id": id_of(query.draft)} for query in research.queries],
        SNAPSHOTS: [event | when | _snapshot(draft) | {"snapshot_id": key} for key, draft in drafts.items()],
        SNAPSHOT_ATTEMPTS: [attempt | outcome],
    }


def write(store: Store, finished: Sequence[RowsByTable]) -> None:
    """Stores all the rows, in one file per table."""
    for table in TABLES:
        rows = [row for one in finished for row in one[table]]
        if table is DOCUMENTS:
            add_texts(store, {document_id_of(row["text"]): row["text"] for row in rows})
        elif table is CALLS:
            record_calls(store, rows)
        else:
            store.append(table, rows)


def _source(query: Query, rank: int, source: SourcePage) -> Row:
    page = source.page
    return {
        "query_number": query.number,
        "rank": rank,
        "url": page.url,
        "final_url": page.final_url,
        "title": page.title or None,
        "blurb": page.blurb or None,
        "fetched_at": page.fetched_at,
        "claimed_date": page.claimed_date,
        "safety": page.safety,
        "score": source.score,
        "kept": source.draft is not None and not source.draft.dropped,
        "reason": (source.draft and source.draft.dropped) or source.reason,
        "document_id": document_id_of(page.text) if page.text else None,
    }


def _query(query: Query) -> Row:
    return {
        "query_number": query.number,
        "query": query.text,
        "kind": query.kind,
        "engine": query.engine,
        "results": None if query.sources is None else len(query.sources),
        "error": query.error,
    }


def _snapshot(draft: DraftSnapshot) -> Row:
    return {name: value for name, value in vars(draft).items() if name != "dropped"} | {"usable": not draft.dropped}
