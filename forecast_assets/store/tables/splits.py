"""The split into development and test events: where it is cut, and who has seen the test."""

from forecast_assets.store.schema import TEXT, TIME, Column, Table
from forecast_assets.store.tables.common import FORECASTER, VERSION

CUT = Column("cut", TIME, "Development events ended before this instant, and test events were first asked from it on.")

SPLIT_CUTS = Table(
    "split_cuts",
    doc="An instant at which the events were split. The one that was recorded last applies.",
    key=("cut",),
    columns=(CUT,),
)

TEST_OPENINGS = Table(
    "test_openings",
    doc="A version that was run or shown with --split test. `known_at` is when.",
    key=("forecaster", "version", "cut", "seen_until"),
    columns=(
        FORECASTER,
        VERSION,
        CUT,
        Column("seen_until", TIME, "When the newest settled event of the test was first asked."),
        Column("opened_by", TEXT, "backtest, evaluate, compare, report or errors."),
    ),
)
