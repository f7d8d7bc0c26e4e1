"""The identity of a snapshot, the same whether it was captured or imported."""

from datetime import datetime

from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.unicode import valid_text


def snapshot_id(event_id: str, pipeline: str, captured_at: datetime, text: str) -> str:
    """A hash of the arguments. A time with no zone is UTC."""
    return digest(event_id, pipeline, as_utc(captured_at).isoformat(), valid_text(text))
