"""Development and test events, and `cases` as users see it: with its wording and its side of the split."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.cases import CASES, SPLIT_CUTS

# A data series' markets are named event/due date/resolution date.
_IN_SERIES = r"starts_with(market_id, event_id || '/') AND regexp_matches(market_id, '(/\d{4}-\d\d-\d\d){2}$')"

CASE_SPLITS = View(
    "case_splits",
    doc="A case's side of the split. It goes with its whole event, unless that is a data series, which never ends.",
    like=(CASES, SPLIT_CUTS),
    columns={
        "series": "Whether it is of a data series. The next three columns are then its own, and not its event's.",
        "first_asked": "The earliest as_of of its event's cases.",
        "last_learnable": "When the last of its event's markets had settled and closed. Null while one is pending.",
        "settled": "Whether any of its event's markets has settled as YES, NO or otherwise.",
        "cut": "The stored cut, or else the median first_asked of settled events. A series counts once for each date.",
        "split": "dev if last_learnable is before the cut, test if first_asked is at or after it, and else unused.",
    },
    sql=f"""
        WITH asked AS MATERIALIZED (
            SELECT case_id, market_id, event_id, as_of, close_at, option_markets IS NULL AS has_own_market,
                {_IN_SERIES} AS series, if(series, market_id, '') AS part
            FROM built_cases
        ),
        spans AS MATERIALIZED (
            SELECT c.event_id, c.part, min(c.as_of) AS first_asked, count(r.resolved_at) > 0 AS settled,
                -- A void with no time has no outcome to wait for.
                if(
                    bool_and(r.resolved_at IS NOT NULL OR r.status IS NOT DISTINCT FROM 'void'),
                    max(greatest(r.resolved_at, r.known_at, c.close_at)) FILTER (r.resolved_at IS NOT NULL),
                    NULL
                ) AS last_learnable
            FROM asked c LEFT JOIN resolutions r USING (market_id)
            -- An exclusive event's choice case settles by the event's markets.
            WHERE has_own_market GROUP BY c.event_id, c.part
        )
        SELECT case_id, event_id, series, first_asked, settled, last_learnable, cut,
            CASE WHEN first_asked >= cut THEN 'test' WHEN last_learnable < cut THEN 'dev' ELSE 'unused' END AS split
        FROM asked JOIN spans USING (event_id, part), (
            SELECT coalesce(
                (SELECT arg_max(cut, recorded_at) FROM split_cuts),
                (SELECT median(first_asked) FROM (SELECT DISTINCT event_id, first_asked FROM spans WHERE settled))
            ) AS cut
        )
    """,
)

EVENT_SPLITS = View(
    "event_splits",
    doc="An event's side of the split, from case_splits.",
    like=(CASE_SPLITS,),
    columns={
        "first_asked": "The earliest as_of of its cases.",
        "last_learnable": "When the last of its markets had settled and closed. Null while one is pending.",
        "settled": "Whether any of its markets has settled as YES, NO or otherwise.",
        "split": "dev, test or unused. Null for a data series whose cases lie on more than one side.",
    },
    sql="""
        SELECT event_id, min(first_asked) AS first_asked, bool_or(settled) AS settled,
            if(count(last_learnable) = count(*), max(last_learnable), NULL) AS last_learnable, min(cut) AS cut,
            if(min(split) = max(split), min(split), NULL) AS split
        FROM case_splits GROUP BY event_id
    """,
)

WORDED_CASES = View(
    "cases",
    doc="One market at one instant, as known at that instant. It holds no outcome.",
    like=(CASES,),
    columns={
        "question": "The question as it was worded at as_of.",
        "split": "dev, test or unused: its side of the split. See case_splits.",
        "traders": "Traders so far, in the quote that gave its price. Null if that was not known at as_of.",
    },
    sql="""
        SELECT c.*, coalesce(w.question, c.event_title) AS question, s.split, t.traders
        FROM built_cases c
        LEFT JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at
        LEFT JOIN case_splits s ON s.case_id = c.case_id
        LEFT JOIN (
            SELECT case_id, max(traders) AS traders FROM (
                SELECT case_id,
                    if(option_markets IS NULL, traders, max(traders) OVER (PARTITION BY event_id, as_of)) AS traders
                FROM built_cases c LEFT JOIN (
                    -- Most quotes are of markets with no case, and the view `prices` would first go through them all.
                    FROM prices_history WHERE traders IS NOT NULL AND NOT withdrawn
                        AND market_id IN (SELECT market_id FROM built_cases c)
                ) p ON p.market_id = c.market_id
                    AND p.quoted_at = c.as_of - to_microseconds(round(c.price_age_days * 86400e6)::BIGINT)
            ) GROUP BY case_id
        ) t ON t.case_id = c.case_id
    """,
)
