"""The papers' experiments, and what their analyses publish. Cases weigh equally, and a null figure has a `reason`."""

from dataclasses import replace

from forecast_assets.store.schema import BOOL, DATE, FLOAT, INT, TEXT, TEXTS, TIME, Column, Result, Table
from forecast_assets.store.tables.common import CASE_ID, FORECASTER, figure, interval, optional


def _text(name: str, doc: str) -> Column:
    return optional(name, TEXT, doc)


_MODEL = Column("model", TEXT, "The model's name in the settings.")
_REASON = _text("reason", "Why figures in this row are null. Null if all were estimated.")
_TIME_BLIND = Column("time_blind", BOOL, "True if it rests on a paper's split that ignores time.")
_CLUSTERED_BY = _text("clustered_by", "Which error gave the widest interval: event, as_of (weeks), lasting or floor.")
_TIME = (
    figure("weeks", "The effective number of calendar weeks that its test rests on."),
    _text("caveat", "Set if the weeks are too few, so that the interval and p-value hold only for the cases' dates."),
)
_SIZE = (Column("n", INT, "The scored cases that it rests on."), Column("events", INT, "Their events."))
_PIPELINE = Column("pipeline", TEXT, "The snapshot pipeline that the forecasters with context read.")
_CONTEXT = Column("context", TEXT, "none, or the snapshot pipeline.")
_VERDICT = Column("verdict", TEXT, "The result in words, by p_holm.")
_LEARNER = Column("learner", TEXT, "The forecaster that learned the prompts.")


def _paired(family: str) -> tuple[Column, ...]:
    return (
        FORECASTER,
        _text("against", "The forecaster that it is compared with. Null if there is none."),
        *_SIZE,
        figure("brier", "The forecaster's mean Brier on the cases that both answered."),
        figure("against_brier", "The other's mean Brier on those cases."),
        figure("difference", "brier minus against_brier. Negative favours the forecaster."),
        figure("improvement", "(against_brier - brier) / against_brier."),
        *interval("", "the difference's clustered interval (95% by default)"),
        figure("p_value", "Two-sided and clustered, for this row alone."),
        figure("p_holm", f"The same after Holm's correction over {family}."),
        figure("paper_p_value", "The papers' paired t-test, which takes cases as independent. No verdict uses it."),
        figure("cohens_d", "The difference over the standard deviation of the cases' differences."),
        figure("detectable", "The smallest true difference that this test would find (80% power)."),
        _CLUSTERED_BY,
        *_TIME,
        _VERDICT,
        _REASON,
    )


def _effect(estimate: str, family: str | None = None) -> tuple[Column, ...]:
    holm = (
        figure("p_holm", f"p_value after Holm's correction over {family}."),
        figure("paper_p_holm", "paper_p_value after the same correction."),
    )
    return (
        figure("estimate", estimate),
        figure("standard_error", "Its clustered standard error."),
        *interval("", "its clustered interval (95% by default)"),
        figure("p_value", "Two-sided and clustered. Prefer it to paper_p_value."),
        figure("detectable", "The smallest true effect that the clustered test would find (80% power)."),
        _CLUSTERED_BY,
        *_TIME,
        figure("paper_standard_error", "The paper's own standard error, which takes markets as independent."),
        figure("paper_p_value", "The paper's own two-sided test, from paper_standard_error."),
        *(holm if family else ()),
    )


ANALYSES = Result(
    "analyses",
    doc="One of the papers' analyses, and whether the stored forecasts allow it.",
    key=("position",),
    columns=(
        Column("position", INT, "The order in which to show them."),
        Column("paper", TEXT, "snapshots, conversation, reflection or search."),
        Column("analysis", TEXT, "The view that holds its results."),
        Column("rows", INT, "How many rows that view has."),
        _text("reason", "Why it has no rows, and what to run. Null if it has some."),
        Column("inputs", TEXT, "A hash of what it was computed from. While that stays, it is not computed again."),
    ),
)

SNAPSHOT_MODEL = Result(
    "snapshot_model",
    doc="A term of brier ~ model * granularity + no_context + domain + has_context:days + (1 | market).",
    key=("pipeline", "position"),
    columns=(
        _PIPELINE,
        Column("position", INT, "The order of the terms."),
        Column("term", TEXT, "Such as intercept, model[NAME], market_level, no_context or market_variance."),
        *_effect("The term's coefficient, in Brier. For the two variances, the variance."),
        Column("reference", TEXT, "The levels that the intercept stands for."),
        Column("n", INT, "The forecasts in the fit."),
        Column("markets", INT, "Their markets, each with a random intercept."),
        Column("events", INT, "Their events."),
        _text("engine", "How it was fitted: closed-form. Results from the first release may say statsmodels."),
        _REASON,
    ),
)

GRANULARITY_CONTRASTS = Result(
    "granularity_contrasts",
    doc="One model's event-level minus market-level Brier, from the marginal means of snapshot_model.",
    key=("pipeline", "model"),
    columns=(
        _PIPELINE,
        _MODEL,
        figure("event_level", "Its marginal mean Brier when asked a whole event at once, over context and domain."),
        figure("market_level", "The same when asked one market at a time."),
        *_effect("event_level minus market_level. Negative favours whole events.", "the pipeline's models"),
        *_SIZE,
        _VERDICT,
        _REASON,
    ),
)

_GRANULARITY = Column("granularity", TEXT, "event or market.")
_SNAPSHOTS_SHOWN = (
    _MODEL,
    _PIPELINE,
    _GRANULARITY,
    Column("snapshots", INT, "The most snapshots that the forecaster is shown."),
    Column("against_snapshots", INT, "The most that the other is shown. 0 is no context."),
)

CONTEXT_ENSEMBLE = Result(
    "context_ensemble",
    doc="A forecaster with snapshots in its prompt, against the same forecaster with fewer or none.",
    key=("forecaster", "against"),
    columns=(*_SNAPSHOTS_SHOWN, *_paired("this view")),
)

ENSEMBLE_DOMAINS = Result(
    "ensemble_domains",
    doc="A forecaster with several snapshots in its prompt against the same one with fewer, within one domain.",
    key=("forecaster", "against", "domain"),
    columns=(
        *_SNAPSHOTS_SHOWN,
        Column("domain", TEXT, "The topic."),
        *_paired("this view"),
        figure("market_brier", "The market's mean Brier on the same cases. Null unless all have a price."),
    ),
)

PRICE_IN_PROMPT = Result(
    "price_in_prompt",
    doc="A forecaster that is shown the market's price, against the same one without it, and against the market.",
    key=("forecaster", "against"),
    columns=(_MODEL, _CONTEXT, _GRANULARITY, *_paired("this view")),
)

STALENESS_TREND = Result(
    "staleness_trend",
    doc="The least-squares line of a forecaster's Brier on as_of.",
    key=("forecaster",),
    columns=(
        FORECASTER,
        _MODEL,
        _GRANULARITY,
        _CONTEXT,
        *_SIZE,
        Column("dates", INT, "The days that the cases lie on."),
        *_effect("The change in Brier per 30 days. Positive means that it gets worse.", "this view"),
        figure("skill_slope", "The change in skill per 30 days, on priced cases: net of questions getting harder."),
        figure("skill_p_value", "Its two-sided clustered test."),
        _REASON,
    ),
)

STALENESS_CONTRASTS = Result(
    "staleness_contrasts",
    doc="A model against the newest one in brier ~ model * context + (1 | market), on the cases that all four share.",
    key=("forecaster", "term"),
    columns=(
        replace(FORECASTER, doc="The older model's forecaster with context."),
        Column("against", TEXT, "The newest model's."),
        _MODEL,
        Column("against_model", TEXT, "The model whose cutoff, or else release, is the latest."),
        _PIPELINE,
        Column("term", TEXT, "without context, with context, or model by context: the second minus the first."),
        *_effect(
            "The model's Brier minus the newest's. For model by context, negative means that context helps it more.",
            "this view",
        ),
        *_SIZE,
        _VERDICT,
        _REASON,
    ),
)

STALENESS_POINTS = Result(
    "staleness_points",
    doc="One day on a line of staleness_trend.",
    key=("forecaster", "day"),
    columns=(
        FORECASTER,
        _MODEL,
        _CONTEXT,
        Column("day", DATE, "The day of as_of."),
        Column("n", INT, "Its scored cases."),
        Column("brier", FLOAT, "Their mean Brier."),
        figure("fitted", "The line's value at their mean as_of."),
        figure("low", "The lower edge of the line's clustered band (95% by default)."),
        figure("high", "The upper edge of that band."),
        _REASON,
    ),
)

SHRINKAGE = Result(
    "shrinkage",
    doc="A forecaster shrunk towards 0.5 by p' = (1 - weight) p + weight / 2, and scored on held-out cases.",
    key=("forecaster", "split"),
    columns=(
        FORECASTER,
        _MODEL,
        Column("method", TEXT, "basic, arguments, conversation or sampling."),
        Column("split", TEXT, "walk-forward, or time-blind: the paper's 80/20 split within topics, events whole."),
        _TIME_BLIND,
        figure("weight", "The paper's lambda. Walking forward, the last one fitted."),
        Column("train_n", INT, "The cases that weight was fitted on."),
        optional("learned_from", TIME, "When the last of their outcomes was known."),
        *_SIZE,
        figure("brier", "Mean Brier on the held-out cases, unshrunk."),
        figure("shrunk_brier", "The same after shrinking. Always 0.5 scores 0.25."),
        figure("base_rate_brier", "What the YES rate of the training cases scores on them."),
        figure("shrunk_resolution", "Murphy's resolution after shrinking. Near 0, no information is left."),
        _REASON,
    ),
)

CONVERGENCE = Result(
    "convergence",
    doc="Conversation against a simpler method of the same model, as answered and after shrinking both.",
    key=("forecaster", "against", "stage"),
    columns=(
        _MODEL,
        Column("method", TEXT, "The other's method: basic, arguments, or sampling (the equal-calls control)."),
        Column("stage", TEXT, "raw, or the split by which both were shrunk: walk-forward or time-blind."),
        _TIME_BLIND,
        figure("delta_weight", "The conversation's shrinkage weight minus the other's. Null at the raw stage."),
        *_paired("the rows of its stage"),
    ),
)

CONVERSATION_TOPICS = Result(
    "conversation_topics",
    doc="Conversation against the basic method of the same model, within one domain.",
    key=("forecaster", "against", "domain"),
    columns=(_MODEL, Column("domain", TEXT, "The topic."), *_paired("this view")),
)

CONVERSATION_ROUNDS = Result(
    "conversation_rounds",
    doc="A conversation's group forecast after one round.",
    key=("forecaster", "round"),
    columns=(
        FORECASTER,
        _MODEL,
        Column("round", INT, "0 is before any dialogue."),
        *_SIZE,
        Column("brier", FLOAT, "Mean Brier after this round."),
        Column("confidence", FLOAT, "Mean distance of the probability from 0.5."),
        figure("change", "brier minus that of the first round listed."),
        *interval("", "the change's clustered interval (95% by default)"),
        *_TIME,
        _REASON,
    ),
)

ROUND_TREND = Result(
    "round_trend",
    doc="Whether a conversation's Brier moves with its rounds, and where it stops moving.",
    key=("forecaster", "first_round"),
    columns=(
        _MODEL,
        FORECASTER,
        Column("first_round", INT, "The line starts here: at round 1, and for longer conversations also at 4."),
        Column("last_round", INT, "The line ends here."),
        *_SIZE,
        *_effect("The change in Brier per round.", "this view"),
        optional(
            "plateau_round", INT, "From this round on, no three-round window spans evaluation.target_effect in Brier."
        ),
        Column("plateau", TEXT, "The plateau in words, or why there is none."),
        _REASON,
    ),
)

SWEEPS = Result(
    "sweeps",
    doc="One value of a conversation's option, against the paper's value or else the largest, all else equal.",
    key=("against", "option", "value"),
    columns=(
        _MODEL,
        Column("option", TEXT, "agents, temperature, arguments, rounds or exchanges."),
        Column("value", FLOAT, "The forecaster's value of it."),
        Column("against_value", FLOAT, "The other's value of it."),
        *_paired("this view"),
        _text("tuned", "The sweep's best forecaster on the earlier half of its events, by outcomes known by then."),
        figure("later_brier", "This forecaster's Brier on the later half, which took no part in that choice."),
        figure("against_later_brier", "The other's Brier on the later half."),
    ),
)

DIALOGUE_SCORES = Result(
    "dialogue_scores",
    doc="The CORE-style score of a forecaster's dialogues. This project's own formula: not comparable with CORE.",
    key=("forecaster",),
    columns=(
        FORECASTER,
        _MODEL,
        Column("forecasts", INT, "The forecasts whose dialogues were rated: a seeded sample of at most 100."),
        Column("utterances", INT, "The utterances in them."),
        figure("score", "The mean over forecasts of diversity * (1 - repetition) * (1 - stagnation)."),
        figure("diversity", "The entropy of k-means clusters of the utterances' embeddings, over its maximum."),
        figure("repetition", "1 - distinct / total word trigrams."),
        figure("stagnation", "The mean cosine of consecutive utterances in a dialogue, clipped to 0..1."),
        figure("zipf_exponent", "Minus the log-log slope of word frequency on rank."),
        figure("heaps_exponent", "The log-log slope of vocabulary on words spoken."),
        _text("embeddings", "The embedding model."),
        Column("inputs", TEXT, "A hash of the rated forecasts. While that stays, they are not embedded again."),
        _REASON,
    ),
)

_SPLIT = Column("split", TEXT, "How the shrinkage weights were fitted: walk-forward or time-blind.")
# The figures of `conversation_models`, as sentences and axes name them.
ASSOCIATION_WORDS = {
    "improvement": "the gain from conversation",
    "delta_weight": "the change in shrinkage",
    "score": "the dialogue score",
    "parameters_billions": "model size",
}
ASSOCIATIONS = (("delta_weight", "improvement"), ("parameters_billions", "score"), ("score", "delta_weight"))

CONVERSATION_MODELS = Result(
    "conversation_models",
    doc="One model's gain from conversation, change in shrinkage, dialogue score and size.",
    key=("split", "model"),
    columns=(
        _MODEL,
        FORECASTER,
        _SPLIT,
        _TIME_BLIND,
        figure("improvement", "(basic Brier - conversation Brier) / basic Brier, before shrinking."),
        figure("delta_weight", "The conversation's shrinkage weight minus the basic method's."),
        figure("score", "The CORE-style score of its dialogues."),
        figure("parameters_billions", "The model's size: from that setting, or else the size in its id."),
        _REASON,
    ),
)

MODEL_ASSOCIATIONS = Result(
    "model_associations",
    doc="Whether two figures of conversation_models go together across the models.",
    key=("split", "x", "y"),
    columns=(
        _SPLIT,
        _TIME_BLIND,
        Column("x", TEXT, "A column of conversation_models."),
        Column("y", TEXT, "Another."),
        Column("models", INT, "The models that have both."),
        figure("spearman", "Their rank correlation."),
        figure("p_value", "Two-sided, by permuting the models. Exact up to seven of them."),
        figure("p_holm", "The same after Holm's correction over the split's rows."),
        Column("verdict", TEXT, "The result in words, by p_holm. It describes these models on these cases."),
        _REASON,
    ),
)

FINAL_PROMPTS = Result(
    "final_prompts",
    doc="A learner's last tested prompt against its first: brier ~ is_final + (1 | market).",
    key=("learner",),
    columns=(
        _LEARNER,
        _MODEL,
        _TIME_BLIND,
        optional("final_number", INT, "The last version that was tested."),
        *_SIZE,
        figure("initial_brier", "The first prompt's mean Brier on the cases that both answered."),
        figure("final_brier", "The last prompt's."),
        *_effect("Final minus initial Brier. Negative means that reflection helped.", "this view"),
        figure("changed_share", "The share of later versions whose effect has p_holm below alpha."),
        figure("paper_changed_share", "The same by paper_p_value, uncorrected, as in the thesis."),
        _VERDICT,
        _REASON,
    ),
)

PROMPT_VERSIONS = Result(
    "prompt_versions",
    doc="One learned prompt against the first, in brier ~ C(version) or probability ~ C(version), + (1 | market).",
    key=("learner", "measure", "number"),
    columns=(
        _LEARNER,
        _MODEL,
        _TIME_BLIND,
        Column("measure", TEXT, "brier (sensitivity) or probability (drift)."),
        Column("number", INT, "The version. 0 is the starting prompt, and the reference."),
        Column("prompt_id", TEXT, "Joins to prompts."),
        Column("characters", INT, "The prompt's length."),
        *_SIZE,
        figure("mean", "The measure's mean over those cases."),
        *_effect("The version's effect on the measure.", "the learner's versions"),
        _REASON,
    ),
)

_NUMBER = optional("number", INT, "The prompt's version. Null for all versions together.")
_VERSION = (_LEARNER, _MODEL, _TIME_BLIND, _NUMBER)

PROMPT_CALIBRATION = Result(
    "prompt_calibration",
    doc="How well calibrated one learned prompt is, on the cases that all of the learner's tested prompts answered.",
    key=("learner", "number"),
    columns=(
        *_VERSION,
        *_SIZE,
        Column("brier", FLOAT, "Its mean Brier."),
        Column("ece", FLOAT, "Expected calibration error over ten bins. Lower is better."),
        Column("murphy_reliability", FLOAT, "The part of the Brier score that miscalibration adds."),
        Column("murphy_resolution", FLOAT, "The part that telling outcomes apart takes off."),
        Column("mean_probability", FLOAT, "Its mean probability."),
        Column("yes_rate", FLOAT, "The share of those cases that resolved YES."),
    ),
)

PROMPT_RELIABILITY = Result(
    "prompt_reliability",
    doc="One bin of the reliability curve behind a row of prompt_calibration.",
    key=("learner", "number", "bin"),
    columns=(
        *_VERSION,
        Column("bin", INT, "0 holds probabilities below 0.1, and 9 those from 0.9."),
        Column("n", INT, "The forecasts in the bin."),
        Column("mean_probability", FLOAT, "Their mean probability."),
        Column("yes_rate", FLOAT, "The share of them that resolved YES."),
    ),
)

REFLECTION_CONTROLS = Result(
    "reflection_controls",
    doc="A learned prompt against the starting prompt sampled more often, which is the equal-calls control.",
    key=("forecaster", "against"),
    columns=(_MODEL, _TIME_BLIND, *_paired("this view")),
)

REFLECTION_RANKING = Result(
    "reflection_ranking",
    doc="Two learners, by each case's Brier averaged over all their tested prompts.",
    key=("forecaster", "against"),
    columns=(_TIME_BLIND, *_paired("this view")),
)

PROMPT_LENGTH = Result(
    "prompt_length",
    doc="A term of the least-squares fit ln(characters + 1) ~ version + C(model), over every learned prompt.",
    key=("position",),
    columns=(
        Column("position", INT, "The order of the terms."),
        Column("term", TEXT, "intercept, version or model[NAME]."),
        figure("estimate", "Its coefficient. For version, about the share by which a prompt grows per rewrite."),
        figure("paper_standard_error", "The thesis's standard error, which takes prompts as independent."),
        figure("paper_p_value", "Its two-sided t-test. Too small, since each prompt grows out of the last."),
        figure("r_squared", "The share of variance that the fit explains."),
        Column("n", INT, "The prompts in the fit."),
        _REASON,
    ),
)

PROMPT_TERMS = Result(
    "prompt_terms",
    doc="A word or pair of words that marks a learner's rewrites, by TF-IDF over the text that they changed.",
    key=("learner", "change", "rank"),
    columns=(
        _LEARNER,
        _MODEL,
        Column("change", TEXT, "added or removed."),
        Column("rank", INT, "1 is the most marked."),
        Column("term", TEXT, "The word or words."),
        Column("weight", FLOAT, "Its mean TF-IDF over the learner's rewrites."),
    ),
)

LARGEST_ERRORS = Result(
    "largest_errors",
    doc="One of the five questions of each sort that scratchpads and learned prompts got most wrong, over all models.",
    key=("sort", "rank"),
    columns=(
        _text("forecaster", "Null, since a row is about all of them."),
        _text("model", "Null, likewise."),
        _TIME_BLIND,
        Column("sort", TEXT, "false_positive, false_negative or absolute."),
        Column("rank", INT, "1 is the worst."),
        replace(CASE_ID, doc="The first case of the question that was answered."),
        Column("probability", FLOAT, "The same as mean_probability."),
        Column("outcome", INT, "1 for YES and 0 for NO."),
        Column("mean_probability", FLOAT, "The mean of the question's forecasts, over all models and prompts."),
        Column("sd_probability", FLOAT, "Their standard deviation."),
        optional("forecasts", INT, "How many there are."),
        optional("models", INT, "How many models made them."),
    ),
)

SEARCH_EFFECTS = Result(
    "search_effects",
    doc="An agent or fixed passages against the same model with less, on the cases that all three answered.",
    key=("model", "forecaster", "against"),
    columns=(
        _MODEL,
        Column("condition", TEXT, "agent, or passages for `direct` with the context corpus."),
        Column("against_condition", TEXT, "passages, or none for `direct` with no context."),
        *_paired("the whole view"),
        figure("usd_per_1000", "What the forecaster's answers to those cases cost, per 1,000. Null if unpriced."),
        figure("against_usd_per_1000", "The same for the other."),
    ),
)

BY_PAPER = {
    "snapshots": (
        *(SNAPSHOT_MODEL, GRANULARITY_CONTRASTS, CONTEXT_ENSEMBLE, ENSEMBLE_DOMAINS, PRICE_IN_PROMPT),
        *(STALENESS_TREND, STALENESS_POINTS, STALENESS_CONTRASTS),
    ),
    "conversation": (
        *(CONVERGENCE, SHRINKAGE, CONVERSATION_TOPICS, CONVERSATION_ROUNDS),
        *(ROUND_TREND, SWEEPS, DIALOGUE_SCORES, CONVERSATION_MODELS, MODEL_ASSOCIATIONS),
    ),
    "reflection": (
        *(FINAL_PROMPTS, PROMPT_VERSIONS, PROMPT_CALIBRATION, PROMPT_RELIABILITY),
        *(REFLECTION_CONTROLS, REFLECTION_RANKING, PROMPT_LENGTH, PROMPT_TERMS, LARGEST_ERRORS),
    ),
    "search": (SEARCH_EFFECTS,),
}


EXPERIMENTS = Table(
    "experiments",
    doc="An experiment as it was last run: its forecasters, its filter and its analyses.",
    key=("experiment",),
    columns=(
        Column("experiment", TEXT, "A preset's name, or that of an [experiments.NAME] table."),
        _text("preset", "The paper's preset that it follows. Null for a user's own."),
        Column("description", TEXT, "What it asks, in words."),
        Column("forecasters", TEXTS, "The forecasters that it ran."),
        _text("filter", "The condition on `cases`, with --where. Null for all."),
        optional("event_limit", INT, "The --limit that it was run with."),
        Column("analyses", TEXTS, "The views that hold its results."),
        Column("time_blind", BOOL, "True if part of it follows a paper's split that ignores time."),
    ),
)
