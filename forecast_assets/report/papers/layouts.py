"""How each of the papers' analyses is shown. docs/experiments.md lists the same figures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from forecast_assets.report.papers import plots
from forecast_assets.report.plots.canvas import Plot
from forecast_assets.store.schema import Row


@dataclass(frozen=True)
class Analysis:
    """`query` gives the table's rows and `plotted` the plots' rows, if the view itself does not.

    `columns` are the table's on the page. `printed` are those in the terminal, if it is shown there, under `units`.
    """

    view: str
    title: str
    reading: str
    columns: str
    plots: Callable[[Sequence[Row]], Iterable[Plot]] | None = None
    plotted: str | None = None
    query: str | None = None
    printed: str = ""
    units: str = ""


@dataclass(frozen=True)
class PaperSection:
    """`name` is its name in the view `analyses`, and `source` the paper that it follows, if any."""

    name: str
    title: str
    source: str | None
    preset: str
    analyses: tuple[Analysis, ...]


_PAIRED = "verdict difference interval p_holm paper_p_value brier against_brier n events weeks detectable"
_EFFECT = "estimate interval p_holm paper_p_value n events weeks"
_PAIRED_IN_BRIEF = "n difference interval p_holm verdict"
_EFFECT_IN_BRIEF = "estimate interval p_holm"
_STALENESS = """
    SELECT p.*, t.estimate AS slope, t.low AS slope_low, t.high AS slope_high, t.p_holm
    FROM staleness_points p JOIN staleness_trend t USING (forecaster) ORDER BY forecaster, day
"""
_PROMPTS = """
    SELECT forecaster AS learner, number, length(text) AS characters, prompts.time_blind
    FROM prompts JOIN forecasters USING (forecaster, version)
    WHERE current AND chosen AND NOT outdated ORDER BY ALL
"""
_TERMS = """
    SELECT learner, change, string_agg(term, ', ' ORDER BY rank) AS terms, time_blind
    FROM prompt_terms JOIN forecasters ON forecaster = learner AND current GROUP BY ALL ORDER BY ALL
"""
_ERRORS = """
    SELECT e.*, m.question
    FROM largest_errors e JOIN cases c USING (case_id)
    JOIN market_wordings m ON m.market_id = c.market_id AND m.known_at = c.worded_at
    ORDER BY e.sort, e.rank
"""

_SNAPSHOTS = (
    Analysis(
        "snapshot_model",
        "What moves the Brier score",
        "A mixed model of model, granularity, context, domain and time to resolution, with an intercept per market.",
        "term pipeline estimate interval p_value paper_p_value",
        plots.snapshot_model,
        printed="term estimate interval p_value paper_p_value",
        units="The interval is the paired test's. The paper's p is the mixed model's.",
    ),
    Analysis(
        "granularity_contrasts",
        "A whole event at once, or one market at a time",
        "Each model's marginal means in that fit. A positive gain favours asking a whole event at once.",
        f"model verdict pipeline event_level market_level {_EFFECT}",
        plots.gains("Event level against market level (context: {pipeline})", "{model}"),
        printed=f"model event_level market_level {_EFFECT_IN_BRIEF} verdict",
    ),
    Analysis(
        "context_ensemble",
        "Does context help?",
        "Each forecaster that reads snapshots, against itself with fewer or none.",
        f"forecaster against {_PAIRED}",
        plots.gains(
            "More snapshots against fewer, with their numbers",
            "{forecaster} ({snapshots}) against {against} ({against_snapshots})",
        ),
        printed=f"forecaster against {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "ensemble_domains",
        "Several snapshots against one, by domain",
        "The same comparison within each domain, beside the market's Brier score on those cases.",
        f"forecaster domain {_PAIRED} market_brier",
        plots.gains("{forecaster} against {against}", "{domain}"),
        printed=f"forecaster domain market_brier brier {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "price_in_prompt",
        "Does seeing the price help?",
        "Each forecaster that is shown the market's price, against itself without it, and against the price alone.",
        f"forecaster against {_PAIRED}",
        plots.gains("{forecaster}", "against {against}"),
        printed=f"forecaster against {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "staleness_trend",
        "Do models go stale?",
        "Each point is a day, and the line is the least-squares trend with its band. The gain is per 30 days, "
        "and is negative if the model goes stale. The slope of skill nets out questions that grow harder.",
        f"forecaster context {_EFFECT} dates skill_slope skill_p_value",
        plots.staleness,
        plotted=_STALENESS,
        printed=f"forecaster n dates {_EFFECT_IN_BRIEF} skill_slope",
        units="The gain is per 30 days.",
    ),
    Analysis(
        "staleness_contrasts",
        "Does context make up for an older model?",
        "Each model against the newest, on the same cases. A positive gain for model by context means that context "
        "helps the older model more, as it should if that model is stale.",
        f"model against_model term verdict pipeline {_EFFECT}",
        plots.gains("{forecaster} against {against}", "{term}"),
        printed=f"model against_model term n {_EFFECT_IN_BRIEF} verdict",
        units="For model by context, a gain means that context helps the older model more.",
    ),
)

_CONVERSATION = (
    Analysis(
        "convergence",
        "Does conversation add information?",
        "Conversation against simpler methods, as answered and after both are shrunk towards 50%. A gain that "
        "vanishes after shrinking came from softer confidence alone. Sampling is the equal-calls control.",
        f"forecaster against stage {_PAIRED} delta_weight",
        plots.convergence,
        printed=f"stage forecaster against delta_weight {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "shrinkage",
        "Shrinkage by method",
        "The hollow point is the lead over a coin as answered, and the solid one after shrinking towards 50% by the "
        "weight.",
        "forecaster method split weight brier shrunk_brier base_rate_brier shrunk_resolution train_n n",
        plots.shrinkage,
        printed="forecaster split weight train_n n brier shrunk_brier base_rate_brier",
    ),
    Analysis(
        "conversation_topics",
        "By topic",
        "Conversation against the basic method, within each domain.",
        f"forecaster domain {_PAIRED}",
        plots.gains("{forecaster} against {against}", "{domain}"),
        printed="forecaster domain n difference interval p_holm",
    ),
    Analysis(
        "conversation_rounds",
        "Round by round",
        "Round 0 is before any dialogue. Bars are the intervals of the gain since the first round shown.",
        "forecaster round brier change interval confidence n",
        plots.conversation_rounds,
        printed="forecaster round n brier confidence change interval",
    ),
    Analysis(
        "round_trend",
        "Trend and plateau",
        "The gain is per round.",
        f"forecaster first_round last_round plateau {_EFFECT}",
        printed=f"forecaster first_round last_round {_EFFECT_IN_BRIEF} plateau",
        units="The gain is per round.",
    ),
    Analysis(
        "sweeps",
        "Sweeps",
        "One option is varied at a time. The tuned forecaster was best on the earlier events, and the later Brier "
        "scores took no part in that choice.",
        f"forecaster option value against_value {_PAIRED} tuned later_brier against_later_brier",
        plots.gains("{option}, against {against_value:g} in {against}", "{value:g}"),
        printed=f"model option value against_value {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "dialogue_scores",
        "Quality of the dialogues",
        "Higher is more varied. The CORE-style formula is this project's own, and cannot be compared with the paper's.",
        "forecaster score diversity repetition stagnation zipf_exponent heaps_exponent utterances embeddings",
        printed="forecaster forecasts score diversity repetition stagnation embeddings",
    ),
    Analysis(
        "conversation_models",
        "Model by model",
        "Each point is a model. The paper advises conversation only where it lowers the shrinkage that a model needs.",
        "model split improvement delta_weight score parameters_billions",
        plots.conversation_models,
    ),
    Analysis(
        "model_associations",
        "Associations across models",
        "Rank correlations over those points. The gain and the change in shrinkage come from the same forecasts, so "
        "they share their luck. Fewer than five models can show no association.",
        "term split verdict models spearman p_value p_holm",
        query="SELECT *, replace(y || ' against ' || x, '_', ' ') AS term FROM model_associations ORDER BY split, x",
        printed="split x y models spearman p_holm verdict",
    ),
)

_REFLECTION = (
    Analysis(
        "final_prompts",
        "Did reflection help?",
        "The last prompt that was tested against the first, on the same cases.",
        f"learner verdict initial_brier final_brier {_EFFECT} changed_share",
        plots.final_prompts,
        printed=f"learner final_number n initial_brier final_brier {_EFFECT_IN_BRIEF} verdict",
    ),
    Analysis(
        "prompt_versions",
        "Sensitivity and drift",
        "Each version's gain in Brier and its change in the mean probability, against the starting prompt.",
        f"learner measure number mean {_EFFECT}",
        plots.prompt_versions,
    ),
    Analysis(
        "prompt_calibration",
        "Calibration, version by version",
        "Expected calibration error on the same cases. It has no interval, and runs high on few cases.",
        "learner number ece murphy_reliability murphy_resolution mean_probability yes_rate brier n",
        plots.by_version("ece", "ECE. Down is better."),
        query="FROM prompt_calibration WHERE number IS NOT NULL ORDER BY learner, number",
        printed="learner number n brier ece mean_probability yes_rate",
        units="The row with no number is all versions together.",
    ),
    Analysis(
        "prompt_reliability",
        "Reliability over all versions",
        "Each learner's forecasts from all its tested prompts together. A calibrated one follows the diagonal.",
        "learner mean_probability yes_rate forecasts",
        plots.prompt_reliability,
        query="SELECT *, n AS forecasts FROM prompt_reliability WHERE number IS NULL ORDER BY learner, bin",
    ),
    Analysis(
        "reflection_controls",
        "Against the same calls spent on sampling",
        "The learned prompt against the starting prompt with more samples.",
        f"forecaster against {_PAIRED}",
        printed=f"forecaster against {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "reflection_ranking",
        "Learners against each other",
        "By each case's Brier score, averaged over all of a learner's tested prompts.",
        f"forecaster against {_PAIRED}",
        printed=f"forecaster against {_PAIRED_IN_BRIEF}",
    ),
    Analysis(
        "prompt_length",
        "Length of the prompts",
        "The table is a fit of the logarithm of length. Its p-values are too small, since each prompt grows out of "
        "the last.",
        "term estimate paper_p_value r_squared prompts",
        plots.by_version("characters", "Characters"),
        plotted=_PROMPTS,
        query="SELECT *, n AS prompts FROM prompt_length ORDER BY position",
        printed="term estimate paper_p_value r_squared n",
    ),
    Analysis(
        "prompt_terms",
        "What the rewrites changed",
        "The most marked words first, by TF-IDF.",
        "learner change terms",
        query=_TERMS,
    ),
    Analysis(
        "largest_errors",
        "The thesis's largest errors",
        "The five worst questions of each sort, by their mean forecast over all models and prompts.",
        "sort question mean_probability sd_probability outcome forecasts models",
        query=_ERRORS,
    ),
)

_SEARCH = (
    Analysis(
        "search_effects",
        "Does searching help, and at what cost?",
        "One model with no context, with the best passages, and as an agent, on the cases that all three answered.",
        "forecaster against verdict difference interval p_holm brier against_brier usd_per_1000 against_usd_per_1000 n",
        plots.gains("{model}", "{condition} against {against_condition}"),
        printed=f"forecaster against {_PAIRED_IN_BRIEF}",
    ),
)

PAPERS = (
    PaperSection(
        "snapshots",
        "Snapshots",
        "Forecasting with LLMs: A Dataset for Rapid Backtesting Without Temporal Contamination",
        "snapshots",
        _SNAPSHOTS,
    ),
    PaperSection(
        "conversation",
        "Conversation",
        "Why Multi-Agent Conversations Cannot Fix LLM Forecasting: Evidence from Convergence Analysis",
        "conversation",
        _CONVERSATION,
    ),
    PaperSection(
        "reflection",
        "Reflection",
        "Evaluating the Ability of Large Language Models to Self-Improve on Forecasting Future Events",
        "self-reflection",
        _REFLECTION,
    ),
    PaperSection("search", "Search", None, "search", _SEARCH),
)
