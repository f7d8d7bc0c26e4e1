"""A market's wording: all that a screen or a judge is told about it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class MarketWording:
    """It has no price, no outcome and no actual closing time, so no verdict can depend on them."""

    question: str
    title: str | None = None
    rules: str | None = None
    opened_at: datetime | None = None
    close_at: datetime | None = None
