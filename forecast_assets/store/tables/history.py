"""What `forecast import history` has listed, drawn and asked, so that it can account for it and not ask again."""

from forecast_assets.store.schema import BOOL, INT, TEXT, TEXTS, TIME, Column, Table
from forecast_assets.store.tables.cases import AS_OF
from forecast_assets.store.tables.common import EVENT_ID, MARKET_ID, SOURCE, optional

HISTORY_ATTEMPTS = Table(
    "history_attempts",
    doc="The latest attempt to rebuild one week of one source. The view history_weeks adds what came of it.",
    key=("source", "as_of"),
    columns=(
        SOURCE,
        AS_OF,
        Column("complete", BOOL, "Whether its list ended, and every event that the draw reached was answered for."),
        Column("events_per_week", INT, "How many events were asked for."),
        optional("open_events", INT, "Events that were trading at as_of. Null if the list did not end."),
        optional("unreadable", INT, "Records of the list that could not be read: see rejects."),
        optional("error", TEXT, "Why it is incomplete."),
        Column("origin", TEXT, "capture if the exchange was the real one, and otherwise sandbox."),
    ),
)

HISTORY_DRAWS = Table(
    "history_draws",
    doc="A market of an event that a week's draw reached, and whether it was taken.",
    key=("market_id", "as_of"),
    columns=(
        MARKET_ID,
        AS_OF,
        SOURCE,
        Column("event_key", TEXT, "The exchange's own id of the event, whose hash orders the draw."),
        optional("left_out", TEXT, "Why it was not taken. Null if it was."),
    ),
)

HISTORY_MARKETS = Table(
    "history_markets",
    doc="A market that has rebuilt cases, with what is needed to ask for its settlement and later prices.",
    key=("market_id",),
    columns=(
        MARKET_ID,
        EVENT_ID,
        SOURCE,
        Column("event_key", TEXT, "The exchange's own id of the event."),
        Column("price_ids", TEXTS, "The exchange's other ids under which its prices are kept."),
        Column("opened_at", TIME, "When the market was published."),
        Column("close_at", TIME, "The scheduled close."),
        optional("ended_at", TIME, "When trading really stopped. It hints at the outcome."),
        Column("seen_at", TIME, "When the exchange was last asked how it settled."),
    ),
)

LATER_PRICE_CHECKS = Table(
    "later_price_checks",
    doc="An instant, one or two weeks after a rebuilt case, whose price was asked for. A live one is in prices.",
    key=("market_id", "instant"),
    columns=(
        MARKET_ID,
        Column("instant", TIME, "The instant for which the price was asked."),
        optional("missing", TEXT, "Why there is no price. Null if there is one."),
    ),
)
