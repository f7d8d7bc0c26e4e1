"""Which events get cases and snapshots, and on which days."""

from datetime import timedelta

from forecast_assets.clock import start_of, zoneless
from forecast_assets.home import Home


def followed_today(home: Home) -> list[str]:
    """The events that get a case at the coming UTC midnight, and so need snapshots today."""
    midnight = zoneless(start_of(home.now().date() + timedelta(days=1)))
    rows = home.store.rows(
        """
        SELECT DISTINCT event_id
        FROM markets SEMI JOIN (FROM case_times WHERE as_of = ? AND origin IN ('capture', 'sandbox')) USING (market_id)
        ORDER BY event_id
        """,
        [midnight],
    )
    return [row["event_id"] for row in rows]
