"""What is kept about forecasters' versions: what each was made of, the user's note on it, and whether it is hidden."""

from forecast_assets.store.schema import BOOL, TEXT, Column, Table
from forecast_assets.store.tables.common import FORECASTER, VERSION

# In `hidden_forecasters`, in place of a version.
EVERY_VERSION = "*"

VERSION_SOURCES = Table(
    "version_sources",
    doc="What a version that was run here was made of, besides forecasters.options. It never goes into a pack.",
    key=("forecaster", "version"),
    columns=(
        FORECASTER,
        VERSION,
        Column("model_settings", TEXT, "The model's settings that can change an answer, as JSON."),
        Column("shipped_texts", TEXT, "The built-in templates that it used, as JSON."),
        Column("code", TEXT, "For your own function: the parts of its file that it depends on.", nullable=True),
        Column("code_file", TEXT, "The strategy file that the code is from. Null for a script.", nullable=True),
        Column("code_texts", TEXT, "Prose that the code reads from elsewhere, such as a file, as JSON.", nullable=True),
        Column("code_hash", TEXT, "A hash of that code and of the plain values that it reads.", nullable=True),
    ),
)

VERSION_LABELS = Table(
    "version_labels",
    doc="The user's note on a version, from --label.",
    key=("forecaster", "version"),
    columns=(FORECASTER, VERSION, Column("label", TEXT, "The note. forecaster@label names the version.")),
)

HIDDEN_FORECASTERS = Table(
    "hidden_forecasters",
    doc="A forecaster, or one version of it, that `forecast hide` has left out of the results.",
    key=("forecaster", "version"),
    where="hidden",
    columns=(
        FORECASTER,
        Column("version", TEXT, f"The hidden version, or {EVERY_VERSION} for all of them."),
        Column("hidden", BOOL, "False once `forecast hide --undo` has brought it back."),
    ),
)
