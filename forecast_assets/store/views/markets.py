"""The latest word on each event and market, and which days the capture covers."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables import markets as tables
from forecast_assets.store.tables.markets import CAPTURE_ATTEMPTS

_LATEST_FIRST = "ORDER BY origin = 'history', known_at DESC"

EVENTS = View(
    "events",
    doc="An event, in its latest wording. A rebuilt wording counts only if there is no other.",
    like=(tables.EVENTS,),
    sql=f"SELECT * FROM event_wordings QUALIFY row_number() OVER (PARTITION BY event_id {_LATEST_FIRST}) = 1",
)

MARKETS = View(
    "markets",
    doc="A market, in its latest wording. A rebuilt wording counts only if there is no other.",
    like=(tables.MARKETS,),
    sql=f"SELECT * FROM market_wordings QUALIFY row_number() OVER (PARTITION BY market_id {_LATEST_FIRST}) = 1",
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


CAPTURE_DAYS = View(
    "capture_days",
    doc="One source on one day, from its first attempt to its last, with the days between on which nothing ran.",
    like=(CAPTURE_ATTEMPTS,),
    columns={
        "status": "complete, incomplete (part of the list was read) or missed.",
        "markets": "How many markets were recorded by the day's best attempt.",
        "error": "The day's last error, unless the day was completed.",
    },
    sql="""
        WITH tried AS (
            SELECT source, day, bool_or(complete) AS complete, max(kept) AS markets,
                arg_max(error, recorded_at) AS error
            FROM capture_attempts_history WHERE step = 'capture' GROUP BY ALL
        ),
        calendar AS (
            SELECT source, unnest(generate_series(min(day), max(day), INTERVAL 1 DAY))::DATE AS day
            FROM tried GROUP BY source
        )
        SELECT source, day,
            CASE WHEN complete THEN 'complete' WHEN markets > 0 THEN 'incomplete' ELSE 'missed' END AS status,
            coalesce(markets, 0) AS markets, if(complete, NULL, error) AS error
        FROM calendar LEFT JOIN tried USING (source, day)
    """,
)
