"""Snapshots with their audits and pages, the documents that can be searched, and the leaks that exclude cases."""

from datetime import date

from forecast_assets.store.schema import View
from forecast_assets.store.tables import context as tables
from forecast_assets.store.tables.audits import AUDITS, BY_CHECKED_JUDGE
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.context import DOCUMENT_CAPTURES, DOCUMENTS, SNAPSHOT_QUERIES, SNAPSHOT_SOURCES

SNAPSHOTS = View(
    "snapshots",
    doc="A usable snapshot. A flag is true if any screen raised it, and null if no screen could tell.",
    like=(tables.SNAPSHOTS, AUDITS),
    columns={"judged": "Whether a model that passed the judges' check has read it and given a usable verdict."},
    sql=f"""
        SELECT s.* EXCLUDE (usable), a.* EXCLUDE (snapshot_id) REPLACE (coalesce(a.judged, false) AS judged)
        FROM snapshot_texts s
        LEFT JOIN (
            SELECT snapshot_id, bool_or(states_outcome) AS states_outcome, bool_or(quotes_odds) AS quotes_odds,
                arg_max(evidence, screen) AS evidence, arg_max(odds_evidence, screen) AS odds_evidence,
                bool_or({BY_CHECKED_JUDGE}) AS judged
            FROM audits GROUP BY snapshot_id
        ) a USING (snapshot_id)
    """,
)

LEAKS = View(
    "leaks",
    doc="An instant from which an outcome was public. Cases at or after it are excluded for every forecaster.",
    like=(CASES,),
    columns={
        "market_id": "The market concerned. Null means all of the event's markets.",
        "since": "The first instant that is affected.",
        "reason": "As in exclusions: snapshot_states_outcome, document_states_outcome, rules_state_outcome or "
        "outcome_known_before_close.",
        "evidence": "The passage that gives the result, or the reason why the result was due by then.",
    },
    # A verdict on a wording starts at the first case that has that wording. A later edit, such as a date added once
    # the outcome was known, must not reach back and select among earlier cases.
    sql="""
        WITH asked AS MATERIALIZED (SELECT event_id, market_id, as_of, worded_at FROM built_cases)
        SELECT event_id, NULL::VARCHAR AS market_id, min(captured_at) AS since, 'snapshot_states_outcome' AS reason,
            arg_min(evidence, (captured_at, snapshot_id)) AS evidence
        FROM snapshots WHERE states_outcome GROUP BY event_id
        UNION ALL
        -- Only the markets that were asked then: a data series keeps its event from one round to the next.
        SELECT c.event_id, c.market_id, min(greatest(a.captured_at, c.worded_at)), 'document_states_outcome',
            arg_min(a.evidence, (a.captured_at, a.passage_id))
        FROM passage_audits a JOIN asked c USING (event_id, as_of) WHERE a.states_outcome
        GROUP BY c.event_id, c.market_id
        UNION ALL
        -- The whole event, since a prompt may show the rules of its other markets.
        SELECT c.event_id, NULL, min(c.as_of), 'rules_state_outcome', arg_min(a.evidence, (c.as_of, a.evidence))
        FROM rules_audits a JOIN asked c USING (market_id, worded_at) WHERE a.states_outcome GROUP BY c.event_id
        UNION ALL
        SELECT c.event_id, c.market_id, min(c.as_of), 'outcome_known_before_close', arg_min(t.reasoning, c.as_of)
        FROM result_times t
        JOIN asked c ON c.market_id = t.market_id AND c.worded_at = t.worded_at AND c.as_of >= t.public_at
        GROUP BY c.event_id, c.market_id
    """,
)


SNAPSHOT_DOCUMENTS = View(
    "snapshot_documents",
    doc="A page that a query found, with the query and the extracted text.",
    like=(SNAPSHOT_SOURCES, SNAPSHOT_QUERIES, DOCUMENTS),
    sql="""
        SELECT s.*, q.query, d.text
        FROM snapshot_sources s
        LEFT JOIN snapshot_queries q USING (event_id, day, pipeline, query_number)
        LEFT JOIN documents d USING (document_id)
    """,
)


# A publication date may be tomorrow's, or in a zone that is ahead.
PUBLICATION_LEEWAY_DAYS = 2
# A missing time that was saved as 0, or seconds that were read as milliseconds, falls in January 1970.
UNSET_TIMES = (date(1969, 12, 31), date(1970, 1, 31))

CORPUS_CAPTURES = View(
    "corpus_captures",
    doc="Every sighting of a document: those that were imported, and the pages that snapshots fetched. "
    "One whose time of capture cannot be right, as when it was published days later, is left out.",
    like=(DOCUMENT_CAPTURES,),
    # From the history, since a rerun replaces a source's row, and must not take the earlier fetch out of the past.
    # Wikipedia's `published_at` is the day that a page is about, and its page can be begun before that.
    sql=f"""
        SELECT document_id, url, title, captured_at, published_at, language, proven, origin FROM document_captures
        WHERE captured_at::DATE NOT BETWEEN '{UNSET_TIMES[0]}' AND '{UNSET_TIMES[1]}' AND (
            origin = 'wikipedia' OR (published_at > captured_at + INTERVAL {PUBLICATION_LEEWAY_DAYS} DAY) IS NOT true
        )
        UNION ALL
        SELECT document_id, coalesce(final_url, url), title, fetched_at, NULL, NULL, true, 'capture'
        FROM snapshot_sources_history
        WHERE NOT withdrawn AND document_id IS NOT NULL AND fetched_at IS NOT NULL AND safety <> 'unsafe'
    """,
)

FIRST_SIGHTING = """
    row_number() OVER (
        PARTITION BY document_id ORDER BY captured_at, proven DESC, url, title, published_at, language, origin
    ) = 1
"""

CORPUS = View(
    "corpus",
    doc="Each document that a search can find, with its text and its first sighting.",
    like=(DOCUMENT_CAPTURES, DOCUMENTS),
    sql=f"""
        SELECT c.*, d.text FROM documents d JOIN (FROM corpus_captures QUALIFY {FIRST_SIGHTING}) c USING (document_id)
    """,
)

NEWS_DAYS = View(
    "news_days",
    doc="How much of one day's news has been imported.",
    like=(tables.NEWS_READS,),
    columns={"bytes": "How much was downloaded or read.", "documents": "The articles that were kept."},
    sql="""
        SELECT day, source, sum(bytes)::BIGINT AS bytes, sum(documents)::BIGINT AS documents
        FROM news_reads GROUP BY day, source
    """,
)
