"""An exchange's exclusive event as one choice case, whose options are the markets that are asked at that instant."""

import pyarrow as pa

from forecast_assets.home import Home

NO_LISTED_OPTION = "None of these"
# A long shot often has no bid and no trade. An offer this low still says what it is worth.
_LOWEST_ASKS = 0.02

_BUILD = f"""
    WITH members AS (
        SELECT b.*, w.question, split_part(w.question, ' — ', 1) AS stem,
            coalesce(b.price, if(b.ask <= {_LOWEST_ASKS}, b.ask / 2, NULL)) AS share
        FROM built b JOIN market_wordings w ON w.market_id = b.market_id AND w.known_at = b.worded_at
        WHERE b.event_kind = 'mutually_exclusive' AND b.event_markets > 1 AND b.question_type IS NULL
            AND b.origin IN ('capture', 'sandbox', 'pack')
    ),
    events AS (
        SELECT event_id, as_of, min(COLUMNS(['source', 'domain', 'origin', 'opened_at', 'event_kind', 'snapshots'])),
            max(COLUMNS(['close_at', 'worded_at', 'price_age_days', 'event_markets', 'input_hash', 'context_hash'])),
            min(stem) = max(stem) AND bool_and(stem <> question) AS labelled,
            if(labelled, min(stem), min(event_title)) AS event_title,
            list(market_id ORDER BY market_id) AS option_markets,
            if(labelled, list(question[length(stem) + 4:] ORDER BY market_id), list(question ORDER BY market_id))
                AS listed,
            if(count(share) = count(*) AND sum(share) > 0, list(share ORDER BY market_id), NULL) AS shares,
            -- These two list every possibility. Elsewhere, exclusive means only that at most one market wins.
            min(source) IN ('manifold', 'metaculus') AS exhaustive
        FROM members GROUP BY event_id, as_of
    ),
    choices AS (
        SELECT *, event_id || ':choice' AS market_id,
            if(exhaustive, listed, list_append(listed, '{NO_LISTED_OPTION}')) AS options,
            if(exhaustive OR shares IS NULL, shares, list_append(shares, greatest(0, 1 - list_sum(shares)))) AS weights
        FROM events
    )
    SELECT {{case_id}} AS case_id,
        * EXCLUDE (labelled, listed, shares, exhaustive, weights) REPLACE (
            if(weights IS NULL, NULL, price_age_days) AS price_age_days,
            md5(concat(input_hash, list_transform(weights, lambda w: round(w * 1e9)::BIGINT)::VARCHAR))[:16]
                AS input_hash,
            md5(concat(context_hash, list_transform(weights, lambda w: round(w * 1e9)::BIGINT)::VARCHAR))[:16]
                AS context_hash
        ),
        'choice' AS question_type, md5(array_to_string(list_prepend('choice', options), chr(31)))[:16] AS answer_form,
        list_transform(weights, lambda w: w / list_sum(weights)) AS crowd, true AS active, as_of AS known_at
    FROM choices
    WHERE list_unique(options) = len(options) AND NOT list_contains(options, '') AND event_title IS NOT NULL
    ORDER BY as_of, market_id
"""


def with_choice_cases(home: Home, built: pa.Table, case_id_sql: str) -> pa.Table:
    """The cases that were just built, and the choice cases that follow from them."""
    choices = home.store.query(_BUILD.replace("{case_id}", case_id_sql), built=built)
    return home.store.query("FROM built UNION ALL BY NAME FROM choices", built=built, choices=choices)
