"""The scores of choice, numeric and date questions. `evaluation/typed/scores.py` computes the same for arrays."""

from forecast_assets.questions.numeric_range import BINS, TAIL
from forecast_assets.store.schema import View
from forecast_assets.store.views.outcomes import TYPED_OUTCOMES
from forecast_assets.store.views.scores import ATTEMPTS, BEFORE_RELEASE, IN_TIME, LIVE, LOG_SCORE_CLIP, STALE

# Where in a tail the PIT falls: seeded by the case, so that it is the same in every query.
TAIL_DRAW = "md5_number_lower(case_id) / 2 ** 64"
# The two losses of a row of typed_attempts, multiplied out so that they need no loop over a list.
_REACHED = f"least(greatest(ceil(round({BINS} * position, 9)), 0), {BINS + 1})::INT"
CHOICE_BRIER = """greatest(
    0, list_inner_product(probabilities, probabilities) - 2 * probabilities[list_position(options, outcome_option)] + 1
) / 2"""
CRPS = f"""greatest(
    0, list_inner_product(cdf, cdf) - 2 * coalesce(list_sum(cdf[{_REACHED} + 1:]), 0) + {BINS + 1} - {_REACHED}
) / {BINS + 1}"""
_ABOUT = """matured, before_release, quotes_odds, close_at, resolved_at, origin, model, strategy, kind, version,
            verified, time_blind, cost_usd, live"""

TYPED_ATTEMPTS = View(
    "typed_attempts",
    doc="As attempts, for choice, numeric and date cases.",
    like=(TYPED_OUTCOMES, ATTEMPTS),
    sql=f"""
        SELECT c.case_id, c.market_id, c.event_id, c.source, c.domain, c.as_of, c.question_type, f.forecaster,
            c.options, f.probabilities, c.outcome_option, f.cdf, f.quantiles, f.quantile_values, c.outcome_value,
            c.position, c.open_lower, c.open_upper, c.matured, c.quotes_odds,
            {BEFORE_RELEASE} AS before_release,
            c.close_at, c.resolved_at, c.origin, who.model, who.strategy, who.kind, f.version,
            who.verified, who.time_blind, f.cost_usd, f.status, f.error_kind, who.current,
            c.crowd, {LIVE} AS live, f.predicted_at
        FROM forecast_versions f
        JOIN forecasters who ON who.forecaster = f.forecaster AND who.version = f.version
        JOIN typed_outcomes c ON c.case_id = f.case_id
        WHERE c.excluded IS NULL AND {IN_TIME}
            AND NOT {STALE.format(form="c.answer_form")}
    """,
)

CHOICE_SCORES = View(
    "choice_scores",
    doc="An answered choice case with an outcome, for a forecaster's current version. Early settlers are included.",
    like=(TYPED_ATTEMPTS,),
    columns={
        "probability": "The probability given to the option that came true.",
        "brier": "Half the sum over options of (probability - outcome) squared: from 0 to 1, and lower is better.",
        "log_score": f"Minus the log of that probability, taken as at least {LOG_SCORE_CLIP}.",
        "baseline_score": "Metaculus' baseline score: 0 for a uniform forecast, 100 at best. Clipped as log_score is.",
    },
    sql=f"""
        SELECT case_id, market_id, event_id, source, domain, as_of, forecaster, options, probabilities, outcome_option,
            probabilities[list_position(options, outcome_option)] AS probability,
            {CHOICE_BRIER} AS brier,
            -ln(greatest(probability, {LOG_SCORE_CLIP})) AS log_score,
            100 * (1 - log_score / ln(len(options))) AS baseline_score, {_ABOUT}
        FROM typed_attempts WHERE current AND status = 'ok' AND question_type = 'choice'
    """,
)

NUMERIC_SCORES = View(
    "numeric_scores",
    doc="An answered numeric or date case with an outcome, for a forecaster's current version.",
    like=(TYPED_ATTEMPTS,),
    columns={
        "crps": f"The mean Brier score of the CDF's {BINS + 1} points: from 0 to 1, and lower is better.",
        "baseline_score": "Metaculus' baseline score: 0 for a uniform forecast. Null if the outcome got no chance.",
        "pit": "The CDF at the outcome: uniform on 0 to 1 if calibrated. Beyond the range, drawn within that tail.",
    },
    sql=f"""
        WITH placed AS (
            SELECT *, least(greatest({_REACHED}, 1), {BINS}) AS bin,
                CASE WHEN position < 0 THEN 0 WHEN position > 1 THEN cdf[-1] ELSE cdf[bin] END AS below,
                CASE WHEN position < 0 THEN cdf[1] WHEN position > 1 THEN 1 ELSE cdf[bin + 1] END - below AS mass,
                position BETWEEN 0 AND 1 AS inside,
                if(inside, (1 - {TAIL} * (open_lower::INT + open_upper::INT)) / {BINS}, {TAIL}) AS uniform_mass
            FROM typed_attempts WHERE current AND status = 'ok' AND question_type <> 'choice'
        )
        SELECT case_id, market_id, event_id, source, domain, as_of, question_type, forecaster, quantiles,
            quantile_values, outcome_value, position,
            {CRPS} AS crps,
            50 * ln(if(mass > 0, mass, NULL) / uniform_mass) AS baseline_score,
            below + mass * if(inside, {BINS} * position - bin + 1, {TAIL_DRAW}) AS pit, {_ABOUT}
        FROM placed
    """,
)
