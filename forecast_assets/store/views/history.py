"""How each rebuilt week went, and how what was rebuilt compares with what was captured at the time."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.common import CAPTURED
from forecast_assets.store.tables.history import HISTORY_ATTEMPTS, HISTORY_DRAWS

HISTORY_WEEKS = View(
    "history_weeks",
    doc="One rebuilt week of one source. Its markets_reached are its left_out, already_asked and cases together.",
    like=(HISTORY_ATTEMPTS,),
    columns={
        "events_reached": "How far down the week's order of open events the draw went.",
        "events_drawn": "Those of them with a market that was taken.",
        "markets_reached": "The markets that the events reached had open at as_of.",
        "left_out": "Those that were not taken. history_draws names each, with its reason.",
        "already_asked": "Those taken whose event had another case in the week up to as_of, which stands instead.",
        "cases": "Rebuilt binary cases.",
        "matured": "Those that are settled and past their scheduled close, and so can be ranked.",
        "pending": "Those that have not settled, or have settled and wait for their scheduled close.",
    },
    sql="""
        WITH drawn AS (
            SELECT source, as_of, count(DISTINCT event_key) AS reached, count(*) AS markets, count(left_out) AS dropped,
                count(DISTINCT event_key) FILTER (left_out IS NULL) AS taken
            FROM history_draws GROUP BY ALL
        ),
        built AS (
            SELECT source, as_of, count(*) AS asked, count(*) FILTER (matured AND excluded IS NULL) AS ranked,
                count(*) FILTER (coalesce(excluded = 'pending', NOT matured)) AS waiting
            FROM case_outcomes WHERE origin = 'history' GROUP BY ALL
        )
        SELECT source, as_of, complete, events_per_week, open_events, unreadable,
            coalesce(reached, 0) AS events_reached, coalesce(taken, 0) AS events_drawn,
            coalesce(markets, 0) AS markets_reached, coalesce(dropped, 0) AS left_out,
            coalesce(markets - dropped, 0) - coalesce(asked, 0) AS already_asked, coalesce(asked, 0) AS cases,
            coalesce(ranked, 0) AS matured, coalesce(waiting, 0) AS pending, error
        FROM history_attempts LEFT JOIN drawn USING (source, as_of) LEFT JOIN built USING (source, as_of)
    """,
)

HISTORY_AGREEMENT = View(
    "history_agreement",
    doc="A market that was drawn for a rebuilt week, and was also captured within a day of its as_of.",
    like=(HISTORY_DRAWS,),
    columns={
        "rebuilt_price": "The last live price before as_of, from the exchange's history.",
        "captured_price": "The captured price that is nearest in time to as_of.",
        "same_wording": "Whether question and rules are those captured by then. Null if no rules were captured.",
        "same_close": "Whether the two scheduled closes lie within a day of each other.",
    },
    sql=f"""
        WITH captured AS MATERIALIZED (
            SELECT d.market_id, as_of, source, arg_min(price, (abs(epoch(quoted_at - as_of)), quoted_at)) AS price,
                greatest(as_of, min(quoted_at)) AS worded_by
            FROM history_draws d JOIN prices p ON p.market_id = d.market_id
            WHERE left_out IS NULL AND origin IN {CAPTURED} AND price IS NOT NULL
                AND quoted_at BETWEEN as_of - INTERVAL 1 DAY AND as_of + INTERVAL 1 DAY
            GROUP BY d.market_id, as_of, source
        ),
        rebuilt AS (
            SELECT market_id, as_of, arg_max(p.price, quoted_at) AS price FROM captured JOIN prices p USING (market_id)
            WHERE origin = 'history' AND quoted_at <= as_of GROUP BY ALL
        )
        SELECT c.market_id, c.as_of, c.source, r.price AS rebuilt_price, c.price AS captured_price,
            if(old.rules IS NULL, NULL, old.question = new.question AND trim(old.rules) = trim(coalesce(new.rules, '')))
                AS same_wording,
            abs(epoch(old.close_at - new.close_at)) <= 86400 AS same_close
        FROM captured c JOIN rebuilt r USING (market_id, as_of)
        JOIN market_wordings new ON new.market_id = c.market_id AND new.known_at = c.as_of AND new.origin = 'history'
        JOIN market_wordings old
            ON old.market_id = c.market_id AND old.known_at <= worded_by AND old.origin IN {CAPTURED}
        QUALIFY row_number() OVER (PARTITION BY c.market_id, c.as_of ORDER BY old.known_at DESC) = 1
    """,
)
