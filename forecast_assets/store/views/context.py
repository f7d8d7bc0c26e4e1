"""Snapshots with their audits, and the leaks that exclude cases."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables import context as tables
from forecast_assets.store.tables.cases import CASES

SNAPSHOTS = View(
    "snapshots",
    doc="A usable snapshot. A flag is true if any screen raised it, and null until one has judged it.",
    like=(tables.SNAPSHOTS, tables.AUDITS),
    sql="""
        SELECT s.* EXCLUDE (usable), a.states_outcome, a.quotes_odds
        FROM snapshot_texts s
        LEFT JOIN (
            SELECT snapshot_id, bool_or(states_outcome) AS states_outcome, bool_or(quotes_odds) AS quotes_odds
            FROM audits GROUP BY snapshot_id
        ) a USING (snapshot_id)
    """,
)

LEAKS = View(
    "leaks",
    doc="An instant from which an outcome was public. Cases at or after it are excluded for every forecaster.",
    like=(CASES,),
    columns={
        "market_id": "The market concerned. Null means all of the event's markets.",
        "since": "The first instant that is affected.",
        "reason": "The reason that exclusions gives.",
    },
    sql="""
        SELECT event_id, NULL::VARCHAR AS market_id, min(captured_at) AS since, 'snapshot_states_outcome' AS reason
        FROM snapshots WHERE states_outcome GROUP BY event_id
    """,
)
