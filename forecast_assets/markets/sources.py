"""Opens a source by name, and reads its records while setting aside those that cannot be read."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from forecast_assets.home import Home
from forecast_assets.markets.client import Client
from forecast_assets.markets.exchange import Exchange, ExchangeError, Listing
from forecast_assets.markets.history import History, PastMarket
from forecast_assets.markets.kalshi import Kalshi
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.metaculus import Metaculus
from forecast_assets.markets.polymarket import Polymarket
from forecast_assets.settings.capture import SourceSettings
from forecast_assets.settings.section import explain
from forecast_assets.store.schema import Row
from forecast_assets.utils.hashing import digest

# When a service changes its replies, every record fails in the same way, so a sample is enough.
_MOST_REJECTS_KEPT = 1000
_MOST_FAILURES_IN_A_ROW = 3
# Metaculus shows an ordinary account neither past crowd forecasts nor closed questions.
HISTORY_SOURCES = ("polymarket", "kalshi", "manifold")
_Read = TypeVar("_Read")


@dataclass(slots=True)
class Reading:
    """A market as it was read at one instant, with the domain that capture gives it."""

    market_id: str
    event_id: str
    listing: Listing
    read_at: datetime
    domain: str = "Other"


# The markets of one event.
Event = list[Reading]


@dataclass
class ExchangeSession:
    """An open connection to one exchange, with counts of the records that could and could not be read."""

    home: Home
    name: str
    exchange: Exchange
    readable: int = 0
    rejected: int = 0
    rejects: list[Row] = field(default_factory=list)
    # The markets that `look_up` could not ask about, with the reason.
    unanswered: dict[str, str] = field(default_factory=dict)

    def open_markets(self) -> Iterator[Reading]:
        """The open list. It raises where it breaks, so that the caller keeps what came before."""
        for page in self.exchange.pages():
            yield from self.read(page)

    def look_up(self, market_ids: Sequence[str]) -> Iterator[Reading]:
        """The named markets as they are now. Those of a failed request go to `unanswered`, and the rest are asked."""
        waiting = set(market_ids)
        queue, failures, reason = iter(market_ids), 0, ""
        while asked := list(islice(filter(waiting.__contains__, queue), self.exchange.markets_per_lookup)):
            if failures < _MOST_FAILURES_IN_A_ROW:
                try:
                    records = self.exchange.lookup([market_id.partition(":")[2] for market_id in asked])
                except ExchangeError as error:
                    failures, reason = failures + 1, str(error)
                else:
                    failures = 0
                    # One record can answer for several markets, which then need no request of their own.
                    for reading in self.read(records):
                        if reading.market_id in waiting:
                            waiting.remove(reading.market_id)
                            yield reading
                    continue
            self.unanswered |= dict.fromkeys(asked, reason)

    def check_shape(self) -> None:
        """Raise if so much was unreadable that the service must have changed its replies."""
        if self.rejected and (not self.readable or self.rejected >= max(20, self.readable / 4)):
            raise ExchangeError(
                f"the reply's shape has changed: {self.rejected:,} of {self.rejected + self.readable:,} records "
                f"could not be read ({self.rejects[0]['reason']}). They are in the view `rejects`."
            )

    def read(self, records: Iterable[Any]) -> Iterator[Reading]:
        read_at = self.home.now()
        for listing in self._parse(self.exchange.read, records, read_at):
            yield Reading(f"{self.name}:{listing.key}", f"{self.name}:{listing.event_key}", listing, read_at)

    @property
    def history(self) -> History:
        if self.name not in HISTORY_SOURCES:
            raise ExchangeError(f"{self.name} does not serve its history. These do: {', '.join(HISTORY_SOURCES)}.")
        return cast(History, self.exchange)

    def read_past(self, records: Iterable[Any]) -> list[PastMarket]:
        return list(self._parse(self.history.read_past, records, self.home.now()))

    def _parse(self, read: Callable[[Any], list[_Read]], records: Iterable[Any], read_at: datetime) -> Iterator[_Read]:
        for record in records:
            try:
                markets = read(record)
            except ValueError as error:
                self._set_aside(record, explain(error) if isinstance(error, ValidationError) else str(error), read_at)
                continue
            self.readable += bool(markets)
            yield from markets

    def _set_aside(self, record: Any, reason: str, read_at: datetime) -> None:
        self.rejected += 1
        if len(self.rejects) < _MOST_REJECTS_KEPT:
            text = json.dumps(record, ensure_ascii=False)
            own_id = (record.get("ticker") or record.get("id")) if isinstance(record, dict) else None
            self.rejects.append(
                {
                    "source": self.name,
                    "record_id": str(own_id or digest(text))[:200],
                    "day": read_at.date(),
                    "reason": reason[:300],
                    "record": text[:20_000],
                    "origin": self.home.capture_origin,
                }
            )


@contextmanager
def open_source(home: Home, name: str) -> Iterator[ExchangeSession]:
    sources = home.settings.sources
    token = _metaculus_token(home) if name == "metaculus" else None
    # Capture and resolution may run at once, and an exchange counts their requests together.
    rate_file = home.data / f".rate-{name}.sqlite"
    with ExitStack() as stack:

        def connect(settings: SourceSettings) -> Client:
            client = Client(settings, origin=home.capture_origin, token=token, rate_file=rate_file)
            return stack.enter_context(closing(client))

        client = connect(sources.named(name))
        adapters: dict[str, Callable[[], Exchange]] = {
            "kalshi": lambda: Kalshi(client),
            "manifold": lambda: Manifold(client, sources.manifold.multiple_choice),
            "polymarket": lambda: Polymarket(client, *map(connect, sources.polymarket.for_history())),
            "metaculus": lambda: Metaculus(client, sources.metaculus.multiple_choice, sources.metaculus.numeric),
        }
        yield ExchangeSession(home, name, adapters[name]())


def _metaculus_token(home: Home) -> str:
    if home.capture_origin == "sandbox":
        return "sandbox-token"
    variable = home.settings.sources.metaculus.token_env
    token = os.environ.get(variable, "").strip()
    if not token or not token.isascii() or not token.isprintable():
        raise ExchangeError(f"it needs an API token in the environment variable {variable}.")
    return token
