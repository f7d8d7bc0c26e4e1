"""Where cases meet outcomes: eligibility, exclusions and scores. No forecaster reads these."""

from forecast_assets.store.schema import View
from forecast_assets.store.tables.cases import CASES
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets.store.views.markets import RESOLUTIONS

LOG_SCORE_CLIP = 0.001

CASE_OUTCOMES = View(
    "case_outcomes",
    doc="A case with its outcome, and whether it can be scored.",
    like=(CASES, RESOLUTIONS),
    columns={
        "matured": "Whether its scheduled close had passed when its source's resolutions were last checked.",
        "learnable_at": "Learners may use it for cases after this instant. Null means never.",
        "quotes_odds": "Whether a snapshot of its event captured by as_of quotes odds or a market's price.",
        "excluded": "Why no forecaster is scored on it. Null if it is eligible.",
    },
    sql="""
        WITH checked AS (SELECT origin, source, max(checked_at) AS checked_at FROM resolution_checks GROUP BY ALL),
        leaked AS (
            SELECT c.case_id, arg_min(l.reason, (l.since, l.reason)) AS reason
            FROM cases c JOIN leaks l
                ON l.event_id = c.event_id AND l.since <= c.as_of AND coalesce(l.market_id, c.market_id) = c.market_id
            GROUP BY c.case_id
        ),
        odds AS (SELECT event_id, min(captured_at) AS since FROM snapshots WHERE quotes_odds GROUP BY event_id)
        SELECT c.* EXCLUDE (active, known_at, recorded_at, batch_id), r.outcome, r.resolved_at,
            c.close_at IS NULL OR coalesce(c.close_at <= checked.checked_at, false) AS matured,
            if(r.resolved_at IS NULL, NULL, greatest(r.resolved_at, r.known_at, c.close_at)) AS learnable_at,
            coalesce(odds.since <= c.as_of, false) AS quotes_odds,
            CASE
                WHEN coalesce(r.earliest_at, r.resolved_at) <= c.as_of THEN 'resolved_before_as_of'
                -- Capture saw its markets still trading, whatever their stated close. A pack holds captured ones.
                WHEN c.close_at < c.as_of AND c.origin NOT IN ('capture', 'sandbox', 'pack') THEN 'closed_before_as_of'
                WHEN leaked.reason IS NOT NULL THEN leaked.reason
                WHEN r.status IS NULL THEN 'pending'
                WHEN r.outcome IS NULL THEN r.status
            END AS excluded
        FROM cases c
        LEFT JOIN resolutions r ON r.market_id = c.market_id
        LEFT JOIN checked ON checked.origin = c.origin AND checked.source = c.source
        LEFT JOIN leaked ON leaked.case_id = c.case_id
        LEFT JOIN odds ON odds.event_id = c.event_id
    """,
)

FORECASTER_VERSIONS = View(
    "forecasters",
    doc="One version of a forecaster. An earlier version can be named as forecaster@version.",
    like=(FORECASTERS,),
    columns={"current": "Whether this is the version that was run last."},
    sql="""
        SELECT * EXCLUDE (withdrawn), recorded_at = max(recorded_at) OVER (PARTITION BY forecaster) AS current
        FROM forecasters_history
        WHERE NOT withdrawn
        QUALIFY row_number() OVER (PARTITION BY forecaster, version ORDER BY recorded_at DESC) = 1
    """,
)

CURRENT_FORECASTS = View(
    "forecasts",
    doc="The answer of a forecaster's current version to one case.",
    like=(FORECASTS, FORECASTERS),
    columns={"stale": "True if an import has changed the case since. It is not scored until it is answered again."},
    sql="""
        SELECT f.case_id, f.market_id, f.forecaster, who.model, who.strategy,
            f.* EXCLUDE (case_id, market_id, forecaster), who.verified,
            coalesce(f.input_hash NOT IN (c.input_hash, c.context_hash), false) AS stale
        FROM forecast_versions f
        JOIN current_forecasters who ON who.forecaster = f.forecaster AND who.version = f.version
        JOIN cases c ON c.case_id = f.case_id
        WHERE f.status <> 'skipped'
    """,
)

ATTEMPTS = View(
    "attempts",
    doc="An up-to-date answer, failure or skip on an eligible case, by any version of any forecaster.",
    like=(FORECASTS, FORECASTER_VERSIONS, CASE_OUTCOMES),
    columns={
        "brier": "(probability - outcome) squared. Lower is better, and always 0.5 scores 0.25.",
        "log_score": f"Minus the log of the probability given to the outcome, clipped at {LOG_SCORE_CLIP}.",
        "market_brier": "The Brier score of the case's price. Null if it has none.",
        "before_release": "True if the case lies between the model's stated cutoff and its release.",
    },
    sql=f"""
        SELECT c.case_id, c.market_id, c.event_id, c.source, c.domain, c.as_of, f.forecaster, f.probability, c.outcome,
            (f.probability - c.outcome) ** 2 AS brier,
            CASE WHEN f.status = 'ok' THEN
                -ln(least(greatest(abs(1 - c.outcome - f.probability), {LOG_SCORE_CLIP}), 1 - {LOG_SCORE_CLIP}))
            END AS log_score,
            (c.price - c.outcome) ** 2 AS market_brier,
            c.matured, coalesce(c.as_of < who.released, false) AS before_release, c.quotes_odds,
            c.price, c.price_age_days, c.price_flag, c.bid, c.ask, c.close_at, c.resolved_at, c.event_kind, c.rung,
            c.origin, who.model, who.strategy, who.kind, f.version, who.verified, who.time_blind, f.prompt_id,
            f.cost_usd, f.status, f.error_kind, who.current
        FROM forecast_versions f
        JOIN forecasters who ON who.forecaster = f.forecaster AND who.version = f.version
        JOIN case_outcomes c ON c.case_id = f.case_id
        WHERE c.excluded IS NULL
            AND coalesce(c.as_of >= who.starts_at, true)
            AND coalesce(f.input_hash IN (c.input_hash, c.context_hash), true)
    """,
)

SCORES = View(
    "scores",
    doc="An answered case with an outcome, for a forecaster's current version. Early settlers are included.",
    like=(ATTEMPTS,),
    sql="SELECT * EXCLUDE (status, error_kind, current) FROM attempts WHERE current AND status = 'ok'",
)

EXCLUSIONS = View(
    "exclusions",
    doc="A case that is left out, with the first reason. Per forecaster: cases = exclusions + failures + scores.",
    like=(CASES,),
    columns={
        "forecaster": "The forecaster that leaves it out. Null means all of them.",
        "reason": "Such as pending, void, resolved_before_as_of, before_release, no_price, stale or not_run.",
    },
    sql="""
        SELECT case_id, NULL::VARCHAR AS forecaster, excluded AS reason FROM case_outcomes WHERE excluded IS NOT NULL
        UNION ALL
        SELECT * FROM (
            SELECT c.case_id, who.forecaster, CASE
                WHEN c.as_of < who.starts_at
                    THEN CASE WHEN who.starts_at = who.released THEN 'before_release' ELSE 'before_cutoff' END
                WHEN f.status IS NULL THEN CASE who.kind WHEN 'imported' THEN 'not_answered' ELSE 'not_run' END
                WHEN f.input_hash NOT IN (c.input_hash, c.context_hash) THEN 'stale'
                WHEN f.status = 'skipped' THEN f.error_kind
            END AS reason
            FROM case_outcomes c
            CROSS JOIN current_forecasters who
            LEFT JOIN forecast_versions f
                ON f.case_id = c.case_id AND f.forecaster = who.forecaster AND f.version = who.version
            WHERE c.excluded IS NULL
        ) WHERE reason IS NOT NULL
    """,
)

SPEND = View(
    "spend",
    doc="What was paid on one day, for one model, purpose and forecaster.",
    like=(CALLS,),
    columns={
        "day": "The UTC day of the calls.",
        "calls": "How many calls the model answered.",
        "unconfirmed_calls": "Calls that may have been billed, and whose cost never arrived: see lost_calls.",
        "unconfirmed_usd": "The most that those could have cost. Caps count it, and cost_usd does not.",
    },
    sql="""
        SELECT called_at::DATE AS day, model, purpose, forecaster, count(*) FILTER (confirmed) AS calls,
            sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
            sum(if(confirmed, cost_usd, 0)) AS cost_usd, count(*) FILTER (NOT confirmed) AS unconfirmed_calls,
            sum(if(confirmed, 0, cost_usd)) AS unconfirmed_usd
        FROM (
            SELECT called_at, model, purpose, forecaster, input_tokens, output_tokens, cost_usd, true AS confirmed
            FROM calls
            UNION ALL
            SELECT called_at, model, purpose, forecaster, input_tokens, output_tokens, cost_usd, confirmed
            FROM lost_calls
        ) GROUP BY ALL
    """,
)
