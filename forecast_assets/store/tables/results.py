"""What an evaluation publishes. Every mean weighs cases equally unless its comment says otherwise."""

from forecast_assets.store.schema import BOOL, FLOAT, INT, TEXT, Column, Result
from forecast_assets.store.tables.common import FORECASTER, VERSION


def _figure(name: str, doc: str) -> Column:
    return Column(name, FLOAT, doc, nullable=True)


_CLUSTERED_BY = Column("clustered_by", TEXT, "event, or as_of where that gave the wider interval.", nullable=True)
_PRICE_AGE = _figure("price_age_days", "The mean age at as_of of the prices that it is compared with.")

_ACCURACY = (
    Column("n", INT, "Scored cases: matured ones, or all if backtest.include_early is set."),
    Column("events", INT, "The events that those cases belong to."),
    _figure("brier", "Mean Brier score over those cases. Not comparable between different cases."),
    _figure("log_score", "Mean log score over those cases."),
)

_SKILL = (
    Column("priced_n", INT, "Scored cases that have a price."),
    _figure("skill", "The market's Brier minus the forecaster's, on priced cases. Positive beats the market."),
    _figure("skill_low", "The lower end of skill's clustered interval (95% by default)."),
    _figure("skill_high", "The upper end of that interval."),
    Column("priced_events", INT, "The events that the priced cases belong to."),
    _figure("market_brier", "The market's mean Brier score on those priced cases."),
    _figure("skill_ratio", "1 - the forecaster's Brier / the market's, on priced cases."),
    _CLUSTERED_BY,
    _PRICE_AGE,
    Column("sound_n", INT, "Priced cases whose quote is not flagged as doubtful."),
    _figure("sound_skill", "Skill on those cases alone."),
)

_ADJUSTED = (
    Column("index_group", TEXT, "The cases that the Index rests on. Compare only within one group.", nullable=True),
    Column("index_rank", INT, "Place by Index among all who are scored in that group. Needs no price.", nullable=True),
    _figure("brier_index", "100 * (1 - sqrt(adjusted_brier)). 100 is perfect, and always 0.5 gets 50."),
    _figure("adjusted_brier", "Brier less each case's difficulty, shifted so that always 0.5 gets 0.25."),
    _figure("adjusted_low", "The lower end of its bootstrap interval, resampling events within date and source."),
    _figure("adjusted_high", "The upper end of that interval."),
    Column("adjusted_floored", BOOL, "True if adjusted_brier was negative and is shown as 0.", nullable=True),
)

LEADERBOARD = Result(
    "leaderboard",
    doc="A forecaster's current version, ranked by paired skill against the market. Cases weigh equally.",
    key=("forecaster",),
    columns=(
        Column("rank", INT, "Place by skill. Null for the reason in unranked.", nullable=True),
        FORECASTER,
        *_ACCURACY,
        Column("failed", INT, "Cases that would count in n, had the forecaster not failed on them."),
        *_SKILL,
        _figure("cost_usd", "What all of this version's forecasts cost, scored or not. Null if unpriced."),
        Column("unranked", TEXT, "Why it has no rank.", nullable=True),
        Column("early", INT, "Answered cases that settled before their scheduled close."),
        Column("include_early", BOOL, "Whether those count in n. If not, they wait until they mature."),
        Column("before_release", INT, "Cases in n that lie between the model's stated cutoff and its release."),
        Column("verified", BOOL, "False for imported forecasts, which cannot be checked for leaks."),
        *_ADJUSTED,
        _figure("event_brier", "Brier averaged within each event, then across events."),
        _figure("balanced_brier", "The mean of the Brier on YES cases and that on NO cases. Null without both."),
        _figure("ece", "Expected calibration error over ten bins of equal width."),
        _figure("murphy_reliability", "Miscalibration. brier = reliability - resolution + uncertainty + wbv - wbc."),
        _figure("murphy_resolution", "How far the bins' YES rates lie from the overall rate. Higher is better."),
        _figure("murphy_uncertainty", "The variance of the outcomes."),
        _figure("murphy_wbv", "The variance of the probabilities within bins."),
        _figure("murphy_wbc", "Twice the covariance of probability and outcome within bins."),
        _figure("incoherence", "Mean breach of logic: an exclusive event's sum above 1, or a ladder's worst rise."),
        Column("incoherence_n", INT, "Ladders and exclusive events with two or more scored cases at one as_of."),
        _figure("average_return", "Payout of a stake of 1 on each event's best edge, by event. 1 breaks even."),
        Column("return_basis", TEXT, "What average_return paid: asks, prices (no asks) or mixed.", nullable=True),
        _figure("average_return_at_price", "The same if every contract cost the price, with no spread."),
        Column("model", TEXT, "The model's name in the settings. Null for baselines and imports.", nullable=True),
        Column("strategy", TEXT, "The strategy's name in the settings.", nullable=True),
        VERSION,
    ),
)

COMPARISONS = Result(
    "comparisons",
    doc="A pair of forecasters, tested on the cases that both answered. Cases weigh equally.",
    key=("a", "b"),
    columns=(
        Column("a", TEXT, "The forecaster whose name sorts first."),
        Column("b", TEXT, "The other forecaster."),
        Column("n", INT, "Scored cases that both answered."),
        Column("events", INT, "The events that those cases belong to."),
        Column("difference", FLOAT, "a's mean Brier minus b's. Negative favours a."),
        _figure("low", "The lower end of its clustered interval (95% by default), not adjusted for other pairs."),
        _figure("high", "The upper end of that interval."),
        _figure("p_value", "Two-sided, for this pair alone. Null if there is nothing to test; verdict says why."),
        _figure("p_holm", "The same after Holm's correction over every tested pair in this table."),
        _figure("detectable", "The smallest true difference that this pair's own test would find (80% power)."),
        Column("verdict", TEXT, "The result in words."),
        Column("winner", TEXT, "The better forecaster. Null if undecided.", nullable=True),
        Column("provisional", BOOL, "True while cases that both could be scored on have yet to settle or mature."),
        Column("caveat", TEXT, "What qualifies it: failures, imports, few dates and the like.", nullable=True),
        Column("brier_a", FLOAT, "a's mean Brier on the shared cases."),
        Column("brier_b", FLOAT, "b's mean Brier on the shared cases."),
        _figure("standard_error", "The cluster-robust (CR1) standard error of the difference."),
        _CLUSTERED_BY,
        _figure("cohens_d", "The difference over the standard deviation of the cases' differences."),
        Column("more_events", INT, "Further events needed to detect evaluation.target_effect.", nullable=True),
        _figure("price_age_days", "The mean age of the prices, if one of the two is the market."),
    ),
)

ADJUSTED_SCORES = Result(
    "adjusted_scores",
    doc="A forecaster's difficulty-adjusted Brier in one group of cases. The leaderboard shows its broadest group.",
    key=("index_group", "forecaster"),
    columns=(
        FORECASTER,
        *_ADJUSTED,
        Column("n", INT, "Its scored cases in the group."),
        Column("events", INT, "Their events. For an overall group, those of its smaller part."),
    ),
)

SLICES = Result(
    "slices",
    doc="A forecaster's scores on one part of its cases. For exploring: no correction for the many looks is made.",
    key=("forecaster", "dimension", "position"),
    columns=(
        FORECASTER,
        Column("dimension", TEXT, "domain, source, horizon, month, odds, price, release or maturity."),
        Column("slice", TEXT, "The part, such as Politics. Only maturity's early slice reaches outside n."),
        Column("position", INT, "The slice's place in its dimension's natural order."),
        *_ACCURACY,
        *_SKILL,
    ),
)

RELIABILITY = Result(
    "reliability",
    doc="One occupied bin of a forecaster's reliability curve.",
    key=("forecaster", "bin"),
    columns=(
        FORECASTER,
        Column("bin", INT, "0 to 9. Bin k holds probabilities from k/10 up to (k+1)/10, and 1 is in the last."),
        Column("n", INT, "Scored cases in the bin."),
        Column("mean_probability", FLOAT, "Their mean probability."),
        Column("yes_rate", FLOAT, "The share of them that resolved YES."),
    ),
)

FUNNEL = Result(
    "funnel",
    doc="Where the cases go. The rows with no forecaster and one forecaster's rows add up to all cases.",
    key=("forecaster", "step"),
    columns=(
        Column("forecaster", TEXT, "The forecaster. Null for a step that applies to all.", nullable=True),
        Column("step", INT, "The order of the steps."),
        Column("reason", TEXT, "A reason from exclusions, then failed, early, and last of all scored."),
        Column("cases", INT, "Cases that end at this step."),
        Column("reached", INT, "Cases that came as far as this step."),
    ),
)

RESULTS = (LEADERBOARD, COMPARISONS, ADJUSTED_SCORES, SLICES, RELIABILITY, FUNNEL)
