"""What forecasters can search."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.corpus import DOCUMENT_CAPTURES
from forecast_assets.store.tables.evidence import DOCUMENTS

CORPUS_CAPTURES = View(
    "corpus_captures",
    doc="Every sighting of a document: those that were imported, and the pages that snapshots fetched.",
    like=(DOCUMENT_CAPTURES,),
    # From the history, since a rerun replaces a source's row, and must not take the earlier fetch out of the past.
    sql="""
        SELECT document_id, url, title, captured_at, published_at, language, proven, origin FROM document_captures
        UNION ALL
        SELECT document_id, coalesce(final_url, url), title, fetched_at, NULL, NULL, true, 'capture'
        FROM snapshot_sources_history
        WHERE NOT withdrawn AND document_id IS NOT NULL AND fetched_at IS NOT NULL AND safety <> 'unsafe'
    """,
)

CORPUS = View(
    "corpus",
    doc="Each document that a search can find, with its text and its first sighting.",
    like=(DOCUMENT_CAPTURES, DOCUMENTS),
    sql="""
        SELECT c.*, d.text FROM documents d JOIN (
            FROM corpus_captures QUALIFY row_number() OVER (
                PARTITION BY document_id ORDER BY captured_at, proven DESC, url, title, published_at, language, origin
            ) = 1
        ) c USING (document_id)
    """,
)
