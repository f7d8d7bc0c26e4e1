"""What every exchange adapter offers, and the one form into which their records are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Protocol

from forecast_assets.errors import ForecastError
from forecast_assets.markets.quotes import Quote
from forecast_assets.questions.case import Market


class ExchangeError(ForecastError):
    """The exchange cannot be read just now, or no longer answers in the expected shape."""


@dataclass(frozen=True, slots=True)
class Settlement:
    """A row of `resolutions`. It is pending unless the exchange says that it is final."""

    status: str = "pending"
    value: float | None = None
    resolved_at: datetime | None = None
    earliest_at: datetime | None = None

    def known_from(self, moment: datetime | None) -> "Settlement":
        """The same settlement, whose result may have been public at `moment` if that is earlier."""
        so_far = self.earliest_at or self.resolved_at
        return replace(self, earliest_at=moment) if moment and (not so_far or moment < so_far) else self


PENDING = Settlement()


@dataclass(slots=True, kw_only=True)
class Listing:
    """One market as an exchange shows it now. Keys are the exchange's own ids."""

    key: str
    event_key: str
    event_title: str
    # Whether at most one of the event's markets can settle YES.
    exclusive: bool = False
    question: str
    # None if this kind of reply leaves rules out. Empty if the market has none.
    rules: str | None
    background: str | None = None
    # The exchange's own categories or tags, most specific first.
    topics: tuple[str, ...] = ()
    url: str | None = None
    opened_at: datetime | None = None
    close_at: datetime | None = None
    # When the game begins, for a market on one. Its result may be known from then on.
    starts_at: datetime | None = None
    is_open: bool
    quote: Quote
    volume: float | None = None
    traders: int | None = None
    settlement: Settlement = PENDING
    # The type and range of a question that is not binary.
    form: Market | None = None


class Exchange(Protocol):
    """Fetching and parsing are separate, so that an unreadable record does not lose the rest of its page."""

    # How many markets one `lookup` may name.
    batch_size: int

    def pages(self) -> Iterator[list[Any]]:
        """The raw records of the whole open list, a page at a time."""

    def lookup(self, keys: Sequence[str]) -> list[Any]:
        """The raw records of these markets, in whatever state. One that the exchange no longer has is left out."""

    def read(self, record: Any) -> list[Listing]:
        """The markets in a record: none if it is of a kind that is not recorded. Raises ValueError if malformed."""
