"""Snapshots with their audits and the pages behind them, and the leaks that exclude cases."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables import context as tables
from forecast_assets.store.tables.audits import AUDITS, BY_CHECKED_JUDGE
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.evidence import DOCUMENTS, SNAPSHOT_QUERIES, SNAPSHOT_SOURCES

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
