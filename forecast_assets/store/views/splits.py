"""Development and test events, and `cases` as users see it: with its wording and its side of the split."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.splits import SPLIT_CUTS

EVENT_SPLITS = View(
    "event_splits",
    doc="An event's side of the split. Until a cut is stored, it is the median of settled events' first_asked.",
    like=(CASES, SPLIT_CUTS),
    columns={
        "first_asked": "The earliest as_of of its cases.",
        "last_learnable": "When the last of its markets had settled and closed. Null while one is pending.",
        "settled": "Whether any of its markets has settled as YES, NO or otherwise.",
        "split": "dev if all its outcomes were learnable before the cut, test if it was first asked at or after the "
        "cut, and else unused.",
    },
    sql="""
        WITH spans AS MATERIALIZED (
            SELECT c.event_id, min(c.as_of) AS first_asked, count(r.resolved_at) > 0 AS settled,
                if(count(r.resolved_at) = count(*), max(greatest(r.resolved_at, r.known_at, c.close_at)), NULL)
                    AS last_learnable
            FROM built_cases c LEFT JOIN resolutions r USING (market_id)
            -- An exclusive event's choice case settles by the event's markets.
            WHERE c.option_markets IS NULL GROUP BY c.event_id
        )
        SELECT *,
            CASE WHEN first_asked >= cut THEN 'test' WHEN last_learnable < cut THEN 'dev' ELSE 'unused' END AS split
        FROM spans, (
            SELECT coalesce(
                (SELECT arg_max(cut, recorded_at) FROM split_cuts),
                (SELECT median(first_asked) FROM spans WHERE settled)
            ) AS cut
        )
    """,
)

WORDED_CASES = View(
    "cases",
    doc="One market at one instant, as known at that instant. It holds no outcome.",
    like=(CASES,),
    columns={
        "question": "The question as it was worded at as_of.",
        "split": "dev, test or unused: its event's side of the split. See event_splits.",
    },
    sql="""
        SELECT c.*, coalesce(w.question, c.event_title) AS question, s.split
        FROM built_cases c
        LEFT JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
        LEFT JOIN event_splits s ON s.event_id = c.event_id
    """,
)
