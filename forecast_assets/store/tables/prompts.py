"""The prompts that reflection and evolution have learned."""

from forecast_assets.store.schema import BOOL, FLOAT, INT, TEXT, TEXTS, TIME, Column, Table
from forecast_assets.store.tables.common import FORECASTER, VERSION

PROMPTS = Table(
    "prompts",
    doc="One version of a learner's forecasting instructions. Any of them runs as a forecaster: see prompt_id.",
    key=("prompt_id",),
    columns=(
        Column("prompt_id", TEXT, "The prompt: joins to forecasts.prompt_id, and is the strategy option prompt_id."),
        FORECASTER,
        VERSION,
        Column("number", INT, "The update that produced it. 0 is the starting prompt."),
        Column("parents", TEXTS, "The prompt_id of each prompt that it was written from. Empty for the starting one."),
        Column("text", TEXT, "The instructions. The question and the reply's format are added around them."),
        Column("critique", TEXT, "Reflection: the model's critique of the parent's forecasts.", nullable=True),
        Column("summary", TEXT, "What was found and changed, in a sentence or two.", nullable=True),
        Column("rejected", TEXT, "Why the model's rewrite was not used, so that text is the parent's.", nullable=True),
        Column("learned_from", TIME, "It reflects nothing known after this instant. Null for number 0.", nullable=True),
        Column("case_ids", TEXTS, "The training cases of its update."),
        Column("batch_brier", FLOAT, "Reflection: the parent's Brier score on those cases.", nullable=True),
        Column("fitness", FLOAT, "Evolution: its own Brier score on those cases, a failure counting 1.", nullable=True),
        Column("generation", INT, "Evolution: the generation that bred it. 0 is the incumbent.", nullable=True),
        Column("chosen", BOOL, "True for the one prompt of its update that answers later cases."),
        Column("update_id", TEXT, "A hash of the learner and of all that it had seen by this update."),
        Column("outdated", BOOL, "True once a correction or an import has changed what the update learned from."),
        Column("time_blind", BOOL, "True if it was trained on a split that ignores time."),
        Column("test_share", FLOAT, "Time-blind: the share of events held out.", nullable=True, bounds=(0, 1)),
        Column("seed", INT, "The seed that split the events and ordered the training cases."),
    ),
)
