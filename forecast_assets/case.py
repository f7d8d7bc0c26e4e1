"""What a forecaster is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Market:
    """One yes/no question, worded and priced as it was at a case's `as_of`."""

    market_id: str
    question: str
    rules: str = ""
    background: str = ""
    close_at: datetime | None = None
    price: float | None = None
    price_age_days: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """One frozen summary of the web's evidence about an event."""

    snapshot_id: str
    pipeline: str
    captured_at: datetime
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One market at one UTC instant: everything a forecaster may see. The outcome lives elsewhere.

    `markets` holds all of the event's markets that are asked at this instant, this one included, ordered by id.
    `snapshots` holds those that the forecaster's `context` and `snapshots` options select, newest day first.
    """

    case_id: str
    as_of: datetime
    market: Market
    event_id: str
    source: str
    domain: str = "Other"
    event_title: str = ""
    event_kind: str = "non_exclusive"
    markets: tuple[Market, ...] = ()
    snapshots: tuple[Snapshot, ...] = ()

    def __post_init__(self) -> None:
        if self.as_of.tzinfo is None:
            raise ValueError("as_of needs a time zone")
        if not self.markets:
            object.__setattr__(self, "markets", (self.market,))

    @property
    def market_id(self) -> str:
        return self.market.market_id

    @property
    def question(self) -> str:
        return self.market.question

    @property
    def rules(self) -> str:
        return self.market.rules

    @property
    def background(self) -> str:
        return self.market.background

    @property
    def close_at(self) -> datetime | None:
        return self.market.close_at

    @property
    def price(self) -> float | None:
        return self.market.price

    @property
    def siblings(self) -> tuple[Market, ...]:
        """The event's other markets."""
        return tuple(market for market in self.markets if market.market_id != self.market_id)


@dataclass(frozen=True, slots=True)
class Forecast:
    """A probability of YES, with the reasoning behind it.

    `details` is stored as JSON in `forecasts.details`. `prompt_id` names the learned prompt that was used, if any.
    `cost_share` is this forecast's part of its calls' cost: below 1 when one call answers several cases.
    """

    probability: float
    reasoning: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    prompt_id: str | None = None
    cost_share: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.probability, bool) or not 0 <= self.probability <= 1:
            raise ValueError(f"a probability lies between 0 and 1, not {self.probability!r}")
