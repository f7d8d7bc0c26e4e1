"""Each forecaster's versions in order, the forecasters that results show, and what their tools returned."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.forecasters import EVERY_VERSION, VERSION_LABELS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS, TOOL_CALLS
from forecast_assets.store.views.scores import FORECASTER_VERSIONS

_HIDDEN = f"""EXISTS (
    FROM hidden_forecasters h WHERE h.forecaster = f.forecaster AND h.version IN (f.version, '{EVERY_VERSION}')
)"""

VERSIONS_IN_ORDER = View(
    "forecaster_versions",
    doc="One version of a forecaster, with its time and label. options has your prompt, version_sources your code.",
    like=(FORECASTER_VERSIONS, VERSION_LABELS),
    columns={
        "created_at": "When it was first run, or imported (UTC).",
        "hidden": "Whether `forecast hide` has left it out of the results.",
        "previous": "Whether forecaster@previous names it: the last that was current before, and is not hidden.",
    },
    sql=f"""
        WITH described AS (
            SELECT f.*, made.created_at, l.label, {_HIDDEN} AS hidden, f.current OR EXISTS (
                FROM hidden_forecasters h WHERE h.forecaster = f.forecaster AND h.version = f.version
            ) AS passed_over
            FROM forecasters f
            JOIN (
                SELECT forecaster, version, min(known_at) AS created_at
                FROM forecasters_history WHERE NOT withdrawn GROUP BY ALL
            ) made USING (forecaster, version)
            LEFT JOIN version_labels l USING (forecaster, version)
        )
        SELECT * EXCLUDE (passed_over),
            NOT passed_over AND recorded_at = max(recorded_at) OVER (PARTITION BY forecaster, passed_over) AS previous
        FROM described
    """,
)

SHOWN_FORECASTERS = View(
    "shown_forecasters",
    doc="A forecaster in its current version, unless `forecast hide` has left it out of the results.",
    like=(FORECASTERS,),
    sql=f"SELECT * FROM current_forecasters f WHERE NOT {_HIDDEN}",
)


CURRENT_TOOL_CALLS = View(
    "tool_calls",
    doc="One search, read or other tool call behind the answer of a forecaster's current version to one case.",
    like=(FORECASTS, TOOL_CALLS),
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
    like=(TOOL_CALLS,),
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
