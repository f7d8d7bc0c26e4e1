"""What the leak audit found. Nothing here was made with sight of a resolution."""

from forecast_assets.store.schema import BOOL, TEXT, TIME, Column, Table
from forecast_assets.store.tables.common import EVENT_ID, MARKET_ID
from forecast_assets.store.tables.context import SNAPSHOT_ID

REVISION = Column("revision", TEXT, "The rules, or the model and prompt, that judged. A new one supersedes the old.")
WORDING = Column("wording", TEXT, "A hash of the question's wording that was read.", nullable=True)
MODEL = Column("model", TEXT, "The judging model's name in the settings.", nullable=True)
ERROR = Column("error", TEXT, "Why it is unjudged. Null if it was judged.", nullable=True)
CALL_ID = Column("call_id", TEXT, "The judge's call: joins to calls.call_id.", nullable=True)

AUDITS = Table(
    "audits",
    doc="One screen's latest verdict on one snapshot. No screen sees the resolution.",
    key=("snapshot_id", "screen"),
    columns=(
        SNAPSHOT_ID,
        Column("screen", TEXT, "keyless, or judge for a model.", choices=("keyless", "judge")),
        Column("states_outcome", BOOL, "Whether the text gives the event's result. Null if unjudged.", nullable=True),
        Column("quotes_odds", BOOL, "Whether it quotes odds or a market's price. Null if unjudged.", nullable=True),
        Column("evidence", TEXT, "The passage that gives the result.", nullable=True),
        Column("odds_evidence", TEXT, "The passage that quotes odds.", nullable=True),
        REVISION,
        WORDING,
        MODEL,
        ERROR,
        CALL_ID,
    ),
)

RESULT_TIMES = Table(
    "result_times",
    doc="When a market's result was due to be public, as a model reads its rules. Later cases are excluded.",
    key=("market_id", "worded_at"),
    columns=(
        MARKET_ID,
        Column("worded_at", TIME, "The wording that was read. The verdict applies to the cases that have it."),
        EVENT_ID,
        Column("public_at", TIME, "When the result could first be public. Null if unscheduled.", nullable=True),
        Column("reasoning", TEXT, "The model's stated reason.", nullable=True),
        REVISION,
        WORDING,
        MODEL,
        ERROR,
        CALL_ID,
    ),
)
