"""The daily capture's own records: which events it follows, what it tried, and what it set aside."""

from forecast_assets.store.schema import BOOL, DATE, INT, TEXT, TIME, Column, Table
from forecast_assets.store.tables.common import DOMAIN, EVENT_ID, ORIGIN, SOURCE

FOLLOWED = Table(
    "followed",
    doc="An event that was drawn to get cases and snapshots until it closes.",
    key=("event_id",),
    columns=(
        EVENT_ID,
        SOURCE,
        DOMAIN,
        Column("followed_on", DATE, "The UTC day on which it was drawn."),
        Column("close_at", TIME, "The last scheduled close of its markets, as known on that day."),
        ORIGIN,
    ),
)

CAPTURE_ATTEMPTS = Table(
    "capture_attempts",
    doc="How the latest attempt to read one source went on one day. The history has each attempt that differed.",
    key=("source", "step", "day"),
    columns=(
        SOURCE,
        Column("step", TEXT, "capture (the open list) or resolve (settlements).", choices=("capture", "resolve")),
        Column("day", DATE, "The UTC day on which the attempt began."),
        Column("complete", BOOL, "Whether it reached the end. What an incomplete attempt read is kept."),
        Column("seen", INT, "Open markets listed, or markets asked about."),
        Column("kept", INT, "Markets that passed the filters, or that the source still knew."),
        Column("rejected", INT, "Records that could not be read: see rejects."),
        Column("error", TEXT, "Why it is incomplete.", nullable=True),
        ORIGIN,
    ),
)

REJECTS = Table(
    "rejects",
    doc="A record from an exchange that could not be read, and was set aside.",
    key=("source", "record_id", "day"),
    columns=(
        SOURCE,
        Column("record_id", TEXT, "The record's own id, or failing that a hash of it."),
        Column("day", DATE, "The UTC day on which it was received."),
        Column("reason", TEXT, "What is wrong with it."),
        Column("record", TEXT, "The record as JSON, cut at 20,000 characters."),
        ORIGIN,
    ),
)
