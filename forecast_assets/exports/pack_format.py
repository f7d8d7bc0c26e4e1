"""What a backtest pack holds: a manifest, a dataset card, one Parquet file per table, and the archive's seals."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel

from forecast_assets.settings import Settings
from forecast_assets.store.schema import Result, Table
from forecast_assets.store.tables import all_tables, capture

FORMAT = 1
MANIFEST = "manifest.json"
CARD = "README.md"
# The pipeline of a snapshot whose text was left out. Its id and audit remain, so that a leak still excludes its cases.
WITHHELD = "withheld"

# These steer one home's own work, and would mislead another's. An experiment's filter is SQL, too.
_LOCAL = {
    "batches",
    "case_inputs",
    "import_inputs",
    "snapshot_attempts",
    "experiments",
    "judge_checks",
    "backtest_status",
    "sent_batches",
    "served_models",
    "trial_events",
    "version_sources",
    "split_cuts",
    "test_openings",
    "hidden_forecasters",
}
_BACKTEST_KEYS = {"include_early", "max_price_age_days", "max_snapshot_age_days", "seed"}

Values = dict[str, dict[str, bool | int | float | Literal["auto", "fixed", "sequential"]]]


class PackManifest(BaseModel, frozen=True):
    format: int = FORMAT
    # By the home's clock, which in a sandbox is not the real one.
    created_at: AwareDatetime
    synthetic: bool
    settings: Values
    seal_heads: list[str]
    left_out: list[str]
    rows: dict[str, int]
    # The SHA-256 of every other file.
    files: dict[str, str]


def packable_tables() -> dict[str, Table]:
    """Every table but the results, which are computed again, and a home's working state."""
    local = _LOCAL | {value.name for value in vars(capture).values() if isinstance(value, Table)}
    return {name: table for name, table in all_tables().items() if name not in local and not isinstance(table, Result)}


def file_of(table: str) -> str:
    return f"tables/{table}.parquet"


def deciding_settings(settings: Settings) -> Values:
    """The settings on which cases and the leaderboard depend. None is free text, so none can hold a secret."""
    evaluation = {key: value for key, value in settings.evaluation if isinstance(value, int | float) or key == "test"}
    return {"backtest": settings.backtest.model_dump(include=_BACKTEST_KEYS), "evaluation": evaluation}
