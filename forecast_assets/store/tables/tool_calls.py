"""What forecasters looked up, and whether the same lookups still give the same results."""

from forecast_assets.store.schema import BOOL, INT, TEXT, Column, Table

TRAIL_ID = Column("trail_id", TEXT, "A forecast's tool calls, as one list: joins to forecasts.trail_id.")
CORPUS_HASH = "A hash of the documents that the case could see"

TOOL_CALLS = Table(
    "tool_calls",
    view="trails",
    doc="One tool call behind any answer that was ever stored. The view tool_calls has those of current forecasts.",
    key=("trail_id", "step"),
    columns=(
        TRAIL_ID,
        Column("step", INT, "Its place among the forecast's tool calls, from 1. Samples come one after another."),
        Column("tool", TEXT, "search, read, or the name of a strategy's own function."),
        Column("arguments", TEXT, "Its arguments, as JSON. Those of a bad call are as the model wrote them."),
        Column("result", TEXT, "What the caller was given: text, or JSON. That of a failed call has the key `error`."),
        Column("failed", BOOL, "Whether the call was refused, or its function raised an exception."),
        Column("caller", TEXT, "model, or code for a strategy's or a bot's own call.", choices=("model", "code")),
        Column("sample", TEXT, "Which of several independent conversations made it.", nullable=True),
        Column("result_hash", TEXT, "A hash of a search's or a read's uncut result. Null for others.", nullable=True),
        Column("corpus_hash", TEXT, f"{CORPUS_HASH}. Null unless it is a search or a read.", nullable=True),
    ),
)

TRAIL_CHECKS = Table(
    "trail_checks",
    doc="The last time that a forecast's searches and reads were made again, because its documents had changed.",
    key=("trail_id",),
    columns=(
        TRAIL_ID,
        Column("corpus_hash", TEXT, f"{CORPUS_HASH} at the check."),
        Column("changed_step", INT, "The first call with another result. Null if there is none.", nullable=True),
    ),
)
