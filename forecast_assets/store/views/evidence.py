"""Each page behind a snapshot, with its query and its text."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.evidence import DOCUMENTS, SNAPSHOT_QUERIES, SNAPSHOT_SOURCES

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
