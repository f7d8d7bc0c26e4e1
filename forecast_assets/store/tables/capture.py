"""The daily capture's own records: which events it follows, what it tried, and what it set aside."""

from forecast_assets.store.schema import DATE, TIME, Column, Table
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
