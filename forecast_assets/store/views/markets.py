"""The latest word on each event and market."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables import markets as tables

EVENTS = View(
    "events",
    doc="An event, in its latest wording.",
    like=(tables.EVENTS,),
    sql="SELECT * FROM event_wordings QUALIFY row_number() OVER (PARTITION BY event_id ORDER BY known_at DESC) = 1",
)

MARKETS = View(
    "markets",
    doc="A market, in its latest wording.",
    like=(tables.MARKETS,),
    sql="SELECT * FROM market_wordings QUALIFY row_number() OVER (PARTITION BY market_id ORDER BY known_at DESC) = 1",
)

RESOLUTIONS = View(
    "resolutions",
    doc="A settled market. One that is missing here is pending.",
    like=(tables.RESOLUTIONS,),
    columns={"outcome": "1 for YES, 0 for NO, null for any other settlement."},
    sql="""
        SELECT market_id, CASE status WHEN 'yes' THEN 1 WHEN 'no' THEN 0 END AS outcome, * EXCLUDE (market_id)
        FROM resolution_states
        WHERE status NOT IN ('pending', 'disputed')
    """,
)
