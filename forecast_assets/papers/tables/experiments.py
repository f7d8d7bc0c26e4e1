"""What each run of `forecast backtest --experiment` set up."""

from forecast_assets.store.schema import BOOL, INT, TEXT, TEXTS, Column, Table

EXPERIMENTS = Table(
    "experiments",
    doc="An experiment as it was last run: its forecasters, its filter and its analyses.",
    key=("experiment",),
    columns=(
        Column("experiment", TEXT, "A preset's name, or that of an [experiments.NAME] table."),
        Column("preset", TEXT, "The paper's preset that it follows. Null for a user's own.", nullable=True),
        Column("description", TEXT, "What it asks, in words."),
        Column("forecasters", TEXTS, "The forecasters that it ran."),
        Column("filter", TEXT, "The condition on `cases`, with --where. Null for all.", nullable=True),
        Column("event_limit", INT, "The --limit that it was run with.", nullable=True),
        Column("analyses", TEXTS, "The views that hold its results."),
        Column("time_blind", BOOL, "True if part of it follows a paper's split that ignores time."),
    ),
)
