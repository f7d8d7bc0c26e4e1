"""The identity of a snapshot, the same whether it was captured or imported."""

from datetime import datetime

from forecast_assets.utils.clock import as_utc
from forecast_assets.utils.hashing import digest


def snapshot_id(event_id: str, pipeline: str, captured_at: datetime, text: str) -> str:
    """A hash of the four. A time with no zone is UTC."""
    # JSON can carry half of a surrogate pair, which the store replaces in the same way.
    return digest(event_id, pipeline, as_utc(captured_at).isoformat(), text.encode(errors="replace").decode())
