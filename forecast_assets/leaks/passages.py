"""The passages that forecasters' searches and reads gave them, as texts for the audit."""

from typing import Any

import pyarrow as pa

from forecast_assets.leaks.pending import BATCH, STILL_UNREAD, Backlog, UnreadText, unread_by
from forecast_assets.leaks.texts import AuditText, MarketWording
from forecast_assets.store.store import Store
from forecast_assets.store.tables.audits import PASSAGE_AUDITS
from forecast_assets.store.tables.tool_calls import TOOL_CALLS

_WITHDRAWN = """
    SELECT document_id FROM document_captures_history ANTI JOIN corpus_captures USING (document_id) WHERE withdrawn
"""
# In an order that a run cut short cannot tie to outcomes.
_UNREAD = f"""
    WITH readers AS (
        SELECT DISTINCT trail_id, event_id, as_of FROM forecast_versions JOIN built_cases USING (case_id)
        WHERE trail_id IS NOT NULL AND WANTED
    ),
    given AS (
        SELECT event_id, as_of, passage_id, document_id, min(captured_at) AS captured_at, any_value(text) AS text
        FROM passages_read JOIN readers USING (trail_id) ANTI JOIN ({_WITHDRAWN}) USING (document_id) GROUP BY ALL
    ),
    asked AS (
        SELECT c.event_id, c.as_of, list(
            {{question: m.question, title: c.event_title, rules: m.rules, opened_at: m.opened_at, close_at: m.close_at}}
            ORDER BY c.market_id
        ) AS wordings, md5(to_json(wordings))[:16] AS wording
        FROM (FROM built_cases SEMI JOIN readers USING (event_id, as_of)) c
        JOIN market_wordings m ON m.market_id = c.market_id AND m.known_at = c.worded_at
        GROUP BY c.event_id, c.as_of
    )
    SELECT g.*, v.wordings, v.wording,
        if(a.revision = $revision AND a.wording = v.wording, a.call_id, NULL) AS failed_call,
        if(a.wording = v.wording, a.evidence, NULL) AS earlier_evidence
    FROM given g JOIN asked v USING (event_id, as_of)
    LEFT JOIN (FROM passage_audits WHERE screen = $screen) a USING (event_id, as_of, passage_id)
    WHERE {STILL_UNREAD}
    ORDER BY md5(event_id), as_of, passage_id
"""
_EVERY_PASSAGE = _UNREAD.replace("WANTED", "true")
_WANTED_PASSAGES = _UNREAD.replace("WANTED", "trail_id IN (SELECT trail_id FROM wanted)")
# The columns of a verdict that says nothing.
BLANK_VERDICT = "event_id, as_of, passage_id, screen, document_id, captured_at"


def unread_passages(
    store: Store, screen: str, revision: str, retry: bool = False, wanted: pa.Table | None = None
) -> Backlog:
    """The passages that this revision of a screen has not read beside the questions for which they were found.

    Given `wanted`, only those of its `trail_id`s that no checked judge has read either.
    """

    def one(row: dict[str, Any]) -> UnreadText:
        wordings = tuple(MarketWording(**wording) for wording in row.pop("wordings"))
        given = AuditText(row.pop("text"), wordings, row["captured_at"])
        failed_call, earlier_evidence = row.pop("failed_call"), row.pop("earlier_evidence")
        return UnreadText(row | {"screen": screen}, given, failed_call, earlier_evidence)

    if not store.files.of(TOOL_CALLS):
        return Backlog(0, ())
    asked = unread_by(store, screen, revision, retry, wanted is not None)
    unread = (
        store.query(_EVERY_PASSAGE, asked) if wanted is None else store.query(_WANTED_PASSAGES, asked, wanted=wanted)
    )
    starts = range(0, unread.num_rows, BATCH)
    return Backlog(unread.num_rows, (list(map(one, unread.slice(start, BATCH).to_pylist())) for start in starts))


def forget_withdrawn(store: Store) -> None:
    """Supersede what was found in documents whose import has been undone, so that they exclude no case."""
    if store.files.of(PASSAGE_AUDITS):
        sql = f"""
            SELECT {BLANK_VERDICT}, 'withdrawn' AS revision
            FROM passage_audits SEMI JOIN ({_WITHDRAWN}) USING (document_id) WHERE states_outcome OR quotes_odds
        """
        store.add(PASSAGE_AUDITS, store.query(sql))
