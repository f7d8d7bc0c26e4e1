"""Each forecast's tool calls."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables import tool_calls as tables
from forecast_assets.store.tables.forecasts import FORECASTS

TOOL_CALLS = View(
    "tool_calls",
    doc="One search, read or other tool call behind the answer of a forecaster's current version to one case.",
    like=(FORECASTS, tables.TOOL_CALLS),
    sql="""
        SELECT f.case_id, f.forecaster, t.step, t.tool, t.arguments, t.result, t.failed, t.caller, t.sample,
            f.version, f.trail_id
        FROM forecast_versions f
        JOIN current_forecasters who ON who.forecaster = f.forecaster AND who.version = f.version
        JOIN trails t ON t.trail_id = f.trail_id
    """,
)

PASSAGES_READ = View(
    "passages_read",
    doc="One text that a search or a read gave to a forecaster: a hit's snippet or a document, under its title.",
    like=(tables.TOOL_CALLS,),
    columns={
        "passage_id": "A hash of the document and the text: joins to passage_audits.",
        "document_id": "The document that it comes from.",
        "captured_at": "When that document was captured.",
        "text": "The text as it was given.",
        "proven": "False if the document was admitted by its publication date alone.",
    },
    sql="""
        SELECT trail_id, step, md5(document_id || text)[:16] AS passage_id, document_id, captured_at, text, proven
        FROM (
            SELECT trail_id, step, p.document_id, p.captured_at, p.proven,
                concat_ws(chr(10), nullif(p.title, ''), coalesce(p.snippet, p.text)) AS text
            FROM (
                SELECT trail_id, step, unnest(from_json(
                    if(tool = 'read', '[' || result || ']', result),
                    '[{"document_id": "VARCHAR", "captured_at": "TIMESTAMP", "title": "VARCHAR",
                        "snippet": "VARCHAR", "text": "VARCHAR", "proven": "BOOLEAN"}]'
                )) AS p
                FROM trails WHERE result_hash IS NOT NULL AND NOT failed
            )
        )
    """,
)
