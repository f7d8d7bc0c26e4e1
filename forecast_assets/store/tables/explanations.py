"""How markets resolved, in a search model's words. Never shown to a forecaster."""

from forecast_assets.store.schema import BOOL, TEXT, TEXTS, TIME, Column, Table
from forecast_assets.store.tables.common import MARKET_ID

EXPLANATIONS = Table(
    "explanations",
    doc="A search model's account of how a market resolved. Only reflection reads it, and only once it was captured.",
    key=("market_id",),
    where="text IS NOT NULL",
    columns=(
        MARKET_ID,
        Column("captured_at", TIME, "When the account was written. It can tell of anything up to this instant."),
        Column("text", TEXT, "The account. Null, and so only in the history, if there was none.", nullable=True),
        Column("at_settlement", BOOL, "True if captured soon after settlement; false if searched for later."),
        Column("model", TEXT, "The model's name in the settings.", nullable=True),
        Column("urls", TEXTS, "The pages that it cites.", nullable=True),
        Column("call_id", TEXT, "The call that produced it: joins to calls.", nullable=True),
    ),
)
