"""Tries an exchange's routes for capture and for history. A check returns what it saw, or raises `ForecastError`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.markets.history import NOT_OPEN, REASONS, PastMarket
from forecast_assets.markets.sources import ExchangeSession, open_source
from forecast_assets.utils.clock import start_of

# Long enough ago for Kalshi to have moved what settled then to its historical tier.
_LONG_AGO = timedelta(days=120)
_MARKETS_PER_INSTANT = 8
_MOST_PAGES = 30
_ENOUGH_LISTED = 200


def check_capture(home: Home, name: str) -> str:
    with _impatient(home, name) as session:
        readings = list(session.read(next(session.exchange.pages(), [])))
        session.check_shape()
        if not readings:
            raise ForecastError("its first page holds no market of a kind that is recorded.")
    priced = sum(reading.listing.quote.price is not None for reading in readings)
    return f"Its first page has {len(readings):,} markets, {priced:,} with a price.{_unreadable(session)}"


def check_history(home: Home, name: str) -> str:
    today = start_of(home.now().date())
    instants = [today - _LONG_AGO, today]
    with _impatient(home, name) as session:
        markets = _some_past_markets(session, instants)
        if bare := next((market for market in markets if market.listing.rules is None), None):
            session.read_past(session.exchange.lookup([bare.listing.key]))
        session.check_shape()
        if not markets:
            raise ForecastError("the start of its list holds no market that was trading today or 120 days ago.")
        prices = session.history.past_prices(markets, instants)
        if not (priced := {key for (key, _), price in prices.items() if not price.reason}):
            reasons = Counter(price.reason for price in prices.values() if price.reason and price.reason != NOT_OPEN)
            usual = REASONS[reasons.most_common(1)[0][0]]
            raise ForecastError(f"none of {len(markets)} markets has a live past price: {usual}.")
    closes = sum(market.listing.close_at is not None for market in markets)
    found = f"Of {len(markets)} markets, {closes} have a scheduled close and {len(priced)} a live past price."
    return found + _unreadable(session)


def _some_past_markets(session: ExchangeSession, instants: list[datetime]) -> list[PastMarket]:
    """For each instant, the few that ended soonest after it, since old and recent markets need different routes."""
    listed: dict[str, PastMarket] = {}
    for page in islice(session.history.past_pages(instants), _MOST_PAGES):
        listed |= {m.listing.key: m for m in session.read_past(page.records) if any(map(m.was_trading, instants))}
        if len(listed) >= _ENOUGH_LISTED:
            break
    by_end = sorted(listed.values(), key=lambda market: market.ended_at or instants[-1])
    some = (market for t in instants for market in [m for m in by_end if m.was_trading(t)][:_MARKETS_PER_INSTANT])
    return list({market.listing.key: market for market in some}.values())


@contextmanager
def _impatient(home: Home, name: str) -> Iterator[ExchangeSession]:
    """A session that gives up soon, and whose failures name the settings to check."""
    sources = home.settings.sources
    impatient = sources.model_copy(update={name: sources.named(name).model_copy(update={"attempts": 2})})
    try:
        with open_source(Home(home.path, home.settings.model_copy(update={"sources": impatient})), name) as session:
            yield session
    except ForecastError as error:
        cause = str(error).removesuffix(" They are in the view `rejects`.").rstrip(".")
        raise ForecastError(f"{cause}. Check [sources.{name}].") from None


def _unreadable(session: ExchangeSession) -> str:
    return f" Unreadable: {session.rejected:,} ({session.rejects[0]['reason']})." if session.rejected else ""
