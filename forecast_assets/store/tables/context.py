"""Frozen web evidence."""

from forecast_assets.store.schema import BOOL, FLOAT, INT, TEXT, TIME, Column, Table
from forecast_assets.store.tables.common import EVENT_ID, ORIGIN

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
