"""Live skill beside backtest skill."""

from forecast_assets.store.schema import BOOL, FLOAT, INT, TEXT, Column, Result
from forecast_assets.store.tables.common import FORECASTER, VERSION


def _figure(name: str, doc: str) -> Column:
    return Column(name, FLOAT, doc, nullable=True)


def _side(side: str, cases: str) -> tuple[Column, ...]:
    return (
        Column(f"{side}_n", INT, f"Scored {cases}: matured ones, or all if backtest.include_early is set."),
        Column(f"{side}_events", INT, "The events that those belong to."),
        _figure(f"{side}_skill", "The reference's mean loss minus the forecaster's on those. Positive is better."),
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
        _figure("gap", "live_skill minus backtest_skill. Negative means that the backtest flatters it."),
        _figure("low", "The lower end of the gap's interval. It allows for daily looks where test is sequential."),
        _figure("high", "The upper end of that interval."),
        _figure("p_value", "For a gap of 0, at this one look."),
        _figure("p_holm", "The p-value that decides: corrected for daily looks and for the table's other rows."),
        Column("test", TEXT, "fixed or sequential. Null if the gap cannot be tested.", nullable=True),
        _figure("dates", "The effective weeks of the side with fewer. Under 2.5, the result holds for those only."),
        Column("finding", TEXT, "worse_live or better_live, if only on these dates. Null if neither.", nullable=True),
        Column("established", BOOL, "Whether the finding also allows for the luck that a week's cases share."),
        Column("verdict", TEXT, "The finding in words, or what is missing."),
    ),
)
