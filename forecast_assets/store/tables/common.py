"""Columns that several tables share, and the table of batches."""

from forecast_assets.store.schema import TEXT, Column, Table

MARKET_ID = Column("market_id", TEXT, "The market: its source, a colon, and the source's own id.")
EVENT_ID = Column("event_id", TEXT, "The event: a group of markets that move together, and the unit of clustering.")
CASE_ID = Column("case_id", TEXT, "The case: market_id, an @, and as_of.")
SOURCE = Column("source", TEXT, "The exchange or data source that the question comes from.")
DOMAIN = Column("domain", TEXT, "The subject area, such as Politics or Sports.")
ORIGIN = Column("origin", TEXT, "How the row arrived: capture, sandbox, forecastbench, prophet-arena, user or pack.")
FORECASTER = Column("forecaster", TEXT, "model/strategy, or a baseline's or an import's own name.")
VERSION = Column("version", TEXT, "A hash of everything about the forecaster that can change an answer.")

BATCHES = Table(
    "batches",
    doc="A write that spans several files, such as an import. Its rows count only while its state is committed.",
    key=("batch",),
    columns=(
        Column("batch", TEXT, "The batch_id of the rows concerned."),
        Column("state", TEXT, "open, committed or withdrawn.", choices=("open", "committed", "withdrawn")),
        Column("kind", TEXT, "What was written, such as forecastbench or questions."),
        Column("label", TEXT, "Where it came from, such as a file's name."),
    ),
)
