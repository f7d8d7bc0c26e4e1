"""What a screen or a judge is given, and what it answers. None of it says where a text is stored."""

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


@dataclass(frozen=True)
class AuditText:
    """Any text that forecasters may read, with the wording of its event's markets and the time it was saved."""

    text: str
    wordings: tuple[MarketWording, ...]
    saved_at: datetime


@dataclass(frozen=True)
class LeakFlags:
    """A flag is None where the reader cannot tell. A true one comes with the passage that shows it."""

    states_outcome: bool | None = None
    evidence: str | None = None
    quotes_odds: bool | None = None
    odds_evidence: str | None = None
