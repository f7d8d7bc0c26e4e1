"""Where each forecaster's backtest stands. The daily loop and the UI go on from here."""

from forecast_assets.store.schema import BOOL, INT, TEXT, Column, Table
from forecast_assets.store.tables.common import FORECASTER

BACKTEST_STATUS = Table(
    "backtest_status",
    doc="The cases that a forecaster was last run on, and why it stopped, if it did. Baselines are not listed.",
    key=("forecaster", "unattended"),
    columns=(
        FORECASTER,
        Column("unattended", BOOL, "True for the daily loop's runs, and false for those that a person started."),
        Column("filter", TEXT, "The run's SQL condition on cases.", nullable=True),
        Column("event_limit", INT, "The most events that it was to take.", nullable=True),
        Column("stopped", TEXT, "Why it is unfinished. Null if it reached the end.", nullable=True),
    ),
)
