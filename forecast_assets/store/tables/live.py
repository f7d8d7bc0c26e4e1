"""Live skill beside backtest skill."""

from forecast_assets.store.schema import BOOL, INT, TEXT, Column, Result
from forecast_assets.store.tables.common import FORECASTER, VERSION, figure, interval, optional


def _side(side: str, cases: str) -> tuple[Column, ...]:
    return (
        Column(f"{side}_n", INT, f"Scored {cases}: matured ones, or all if backtest.include_early is set."),
        Column(f"{side}_events", INT, "The events that those belong to."),
        figure(f"{side}_skill", "The reference's mean loss minus the forecaster's on those. Positive is better."),
    )


LIVE_SKILL = Result(
    "live_skill",
    doc="A forecaster's skill on its live forecasts beside its skill in backtests, for one sort of question.",
    key=("question_type", "reference", "forecaster"),
    columns=(
        FORECASTER,
        VERSION,
        Column("question_type", TEXT, "binary, choice, or numeric (with dates). The loss is Brier, or else CRPS."),
        Column("reference", TEXT, "What skill is measured against: market, or uniform where a case has no price."),
        *_side("live", "live forecasts"),
        *_side("backtest", "backtest forecasts"),
        Column("waiting", INT, "Live forecasts whose case has yet to settle or mature."),
        figure("gap", "live_skill minus backtest_skill. Negative means that the backtest flatters it."),
        *interval("", "the gap's interval. It allows for daily looks where test is sequential"),
        figure("p_value", "For a gap of 0, at this one look."),
        figure("p_holm", "The p-value that decides: corrected for daily looks and for the table's other rows."),
        optional("test", TEXT, "fixed or sequential. Null if the gap cannot be tested."),
        figure("dates", "The effective weeks of the side with fewer. Under 2.5, the result holds for those only."),
        optional("finding", TEXT, "worse_live or better_live, if only on these dates. Null if neither."),
        Column("established", BOOL, "Whether the finding also allows for the luck that a week's cases share."),
        Column("verdict", TEXT, "The finding in words, or what is missing."),
    ),
)
