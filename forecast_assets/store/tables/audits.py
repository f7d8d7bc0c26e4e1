"""What the leak audit found. No screen sees a resolution."""

from forecast_assets.store.schema import BOOL, FLOAT, INT, TEXT, TIME, Column, Table
from forecast_assets.store.tables.common import EVENT_ID, MARKET_ID
from forecast_assets.store.tables.context import SNAPSHOT_ID

REVISION = Column("revision", TEXT, "The rules, or the model and prompt, that judged. A new one supersedes the old.")
WORDING = Column("wording", TEXT, "A hash of the question's wording that was read.", nullable=True)
MODEL = Column("model", TEXT, "The judging model's name in the settings.", nullable=True)
ERROR = Column("error", TEXT, "Why it is unjudged. Null if it was judged.", nullable=True)
CALL_ID = Column("call_id", TEXT, "The judge's call: joins to calls.call_id.", nullable=True)
WORDED_AT = Column("worded_at", TIME, "The wording that was read. The verdict applies to the cases that have it.")
_VERDICT = (
    Column("screen", TEXT, "keyless, or judge for a model.", choices=("keyless", "judge")),
    Column("states_outcome", BOOL, "Whether the text gives the event's result. Null if it cannot tell.", nullable=True),
    Column("quotes_odds", BOOL, "Whether it quotes odds or a market's price. Null if it cannot tell.", nullable=True),
    Column("evidence", TEXT, "The passage that gives the result.", nullable=True),
    Column("odds_evidence", TEXT, "The passage that quotes odds.", nullable=True),
    REVISION,
    WORDING,
    MODEL,
    ERROR,
    CALL_ID,
)

AUDITS = Table(
    "audits",
    doc="One screen's latest verdict on one snapshot. No screen sees the resolution.",
    key=("snapshot_id", "screen"),
    columns=(SNAPSHOT_ID, *_VERDICT),
)

RULES_AUDITS = Table(
    "rules_audits",
    doc="One screen's latest verdict on one wording of a market: its rules and background, or all of a rebuilt one.",
    key=("market_id", "worded_at", "screen"),
    columns=(MARKET_ID, WORDED_AT, EVENT_ID, *_VERDICT),
)

PASSAGE_AUDITS = Table(
    "passage_audits",
    doc="One screen's latest verdict on a passage that a forecaster read, for one event's cases at one instant.",
    key=("event_id", "as_of", "passage_id", "screen"),
    columns=(
        EVENT_ID,
        Column("as_of", TIME, "The instant of the cases for which it was read. It is judged beside their questions."),
        Column("passage_id", TEXT, "The passage: joins to passages_read."),
        Column("document_id", TEXT, "The document that it comes from."),
        Column("captured_at", TIME, "When that document was captured."),
        *_VERDICT,
    ),
)

RESULT_TIMES = Table(
    "result_times",
    doc="When a market's result was due to be public, as a model reads its rules. Later cases are excluded.",
    key=("market_id", "worded_at"),
    columns=(
        MARKET_ID,
        WORDED_AT,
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

JUDGES = Table(
    "judges",
    doc="A model's result on the short check of labelled passages. Only the verdicts of one that passed clear a text.",
    key=("revision",),
    columns=(
        Column("revision", TEXT, "The model with its settings: joins to audits.revision."),
        Column("model", TEXT, "Its name in the settings."),
        Column("passed", BOOL, "Whether it counts as a judge."),
        Column("leaks", INT, "The passages that it read and that state a result. The check ends once it has failed."),
        Column("found", INT, "Those that it flagged."),
        Column("others", INT, "The passages that it read and that state none."),
        Column("cleared", INT, "Those that it answered false."),
    ),
)
# Whether a row of `audits`, `rules_audits` or `passage_audits` is a verdict that counts.
BY_CHECKED_JUDGE = "(states_outcome IS NOT NULL AND revision IN (SELECT revision FROM judges WHERE passed))"

JUDGE_CHECKS = Table(
    "judge_checks",
    doc="How one screen did on the labelled passages of `forecast audit --check`.",
    key=("judge", "flag", "passages"),
    columns=(
        Column("judge", TEXT, "keyless, a model's name, or keyless + that name for the two together."),
        Column("flag", TEXT, "states_outcome or quotes_odds."),
        Column("passages", INT, "The passages that it read."),
        Column("labelled", INT, "Those whose label is true."),
        Column("flagged", INT, "Those that it flagged."),
        Column("found", INT, "Those that it flagged and whose label is true."),
        Column("wrongly_cleared", INT, "Those that it answered false and whose label is true."),
        Column("unjudged", INT, "Those on which it could not tell, or its reply was unusable."),
        Column("recall", FLOAT, "found / labelled.", nullable=True, bounds=(0, 1)),
        Column("precision", FLOAT, "found / flagged. Null if it flagged none.", nullable=True, bounds=(0, 1)),
    ),
)
