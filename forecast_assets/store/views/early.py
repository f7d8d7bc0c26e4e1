"""What the early read scores against in place of an outcome. No forecaster reads this."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.results import EARLY_DAYS
from forecast_assets.store.views.outcomes import CASE_OUTCOMES

LATER_PRICES = View(
    "later_prices",
    doc=f"A priced binary case as it stood {EARLY_DAYS} days after as_of, once those days have passed.",
    like=(CASE_OUTCOMES,),
    columns={
        "later_price": f"The outcome if it had settled by then, or else the last sound price from day {EARLY_DAYS // 2}"
        " on.",
        "settled": "Whether later_price is the outcome.",
    },
    sql=f"""
        WITH checked AS (SELECT origin, source, max(checked_at) AS checked_at FROM resolution_checks GROUP BY ALL),
        due AS MATERIALIZED (
            SELECT case_id, market_id, event_id, source, as_of, outcome, as_of + INTERVAL {EARLY_DAYS} DAY AS read_at,
                coalesce(resolved_at <= read_at, false) AS settled, coalesce(close_at <= read_at, false) AS closed
            FROM case_outcomes LEFT JOIN checked USING (origin, source)
            -- Until the days have passed, only the cases that settled early would be here. A user's file that has no
            -- outcomes comes with no check.
            WHERE coalesce(excluded, 'pending') = 'pending' AND price IS NOT NULL
                AND coalesce(read_at <= checked_at, origin = 'user')
        ),
        quoted AS (
            SELECT case_id, arg_max(price, quoted_at) AS price FROM prices JOIN due USING (market_id)
            WHERE quoted_at BETWEEN as_of + INTERVAL {EARLY_DAYS // 2} DAY AND read_at AND flag IS NULL AND NOT settled
            GROUP BY case_id
        ),
        found AS (
            SELECT *, if(settled, outcome, price) AS later_price,
                avg((price IS NOT NULL)::INT) FILTER (NOT settled AND NOT closed)
                    OVER (PARTITION BY source, as_of::DATE) AS share_quoted
            FROM due LEFT JOIN quoted USING (case_id)
        )
        SELECT case_id, market_id, event_id, as_of, later_price, settled FROM found
        -- Early settlers are mostly YES, and need no price. Where most open markets lack one, as many of them go.
        WHERE later_price IS NOT NULL AND (
            closed OR NOT settled OR coalesce(share_quoted, 1) >= 0.5
            OR md5_number_lower(case_id) / 2 ** 64 < share_quoted
        )
    """,
)
