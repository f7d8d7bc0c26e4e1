"""An imitation of all four exchanges on one loopback port, reached through the real adapters."""

import random
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from forecast_assets.markets.client import SANDBOX_HEADER
from forecast_assets.sandbox import exchange_history as history
from forecast_assets.sandbox import exchange_replies as replies
from forecast_assets.sandbox.exchange_replies import SETTLED, Shown
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.world import World, WorldMarket, quantity_named, quantity_of
from forecast_assets.utils.clock import as_utc

FAULTS = {
    "429": HttpResponse.json({"error": "too many requests"}, 429),
    "500": HttpResponse.text("<h1>Internal Server Error</h1>", 500),
    "reset": HttpResponse(reset=True),
    "stall": HttpResponse(reset=True, delay=3600),
    "broken": HttpResponse(body=b'{"markets": [{"id": "1'),
}
_NOT_FOUND = HttpResponse.json({"message": "Not found"}, 404)
# The states that each word of a list's filter stands for.
_OPEN, _CLOSED = ("open",), ("closed", "disputed")
_ANY = (*_OPEN, *_CLOSED, *SETTLED)
_KALSHI_FILTERS = {"": _ANY, "unopened": (), "open": _OPEN, "paused": (), "closed": _CLOSED, "settled": SETTLED}
_MANIFOLD_FILTERS = {"all": _ANY, "open": _OPEN, "closed": _CLOSED, "resolved": SETTLED}
# Kinds that swamp the real exchange. Here they have no events.
_IDLE_SERIES = [("KXMVESBX", "Exotics", "one_off"), ("KXSBXHOURLY", "Financials", "hourly")]


class Exchanges(LoopbackServer):
    """Serves the world as it is at `now()`, each exchange under its own name.

    A share `fault_rate` of requests meets one of `FAULTS`. No page holds more than `page_size` records. `interfere`
    sees each request first, and may answer it. All are attributes that a test may change while the server runs.
    """

    def __init__(self, world: World, now: Callable[[], datetime]) -> None:
        super().__init__()
        self.world, self.now = world, now
        self.fault_rate = 0.0
        self.page_size = 1000
        self.interfere: Callable[[HttpRequest], HttpResponse | None] = lambda _: None
        self.requests: list[HttpRequest] = []
        self._rulings: dict[str, tuple[str, datetime]] = {}
        self._attempts: Counter[str] = Counter()

    @property
    def source_settings(self) -> dict[str, dict[str, Any]]:
        """The `[sources]` table of a home that captures these exchanges."""
        quick = {"enabled": True, "requests_per_second": 0}
        return {source: {"base_url": f"{self.url}/{source}"} | quick for source in self.world.sources}

    def overrule(self, market_id: str, state: str) -> None:
        """From now on the market is open, closed, disputed, yes, no, void, partial or vanished."""
        self._rulings[market_id] = state, self.now().replace(microsecond=0)

    def respond(self, request: HttpRequest) -> HttpResponse:
        self.requests.append(request)
        response = self.interfere(request) or self._fault(request) or self._route(request)
        return replace(response, headers={**response.headers, SANDBOX_HEADER: "synthetic"})

    def _fault(self, request: HttpRequest) -> HttpResponse | None:
        if not self.fault_rate:
            return None
        self._attempts[asked := f"{request.path} {request.query}"] += 1
        chance = random.Random(f"{self.world.seed} {self._attempts[asked]} {asked}")
        faults = list(FAULTS.values())
        if request.path == "/manifold/search-markets" and not request.param("beforeTime"):
            faults.append(HttpResponse.json([]))  # Manifold's answer when its database query fails.
        return chance.choice(faults) if chance.random() < self.fault_rate else None

    def _route(self, request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/metaculus") and not request.headers.get("authorization", "").startswith("Token "):
            return HttpResponse.text("Permission Error", 403, "text/plain")
        if request.path == "/polymarket/markets/keyset" and "offset" in request.query:
            return HttpResponse.json({"error": "offset is not allowed on keyset routes"}, 422)
        if request.path.startswith("/kalshi") and request.param("status") not in _KALSHI_FILTERS:
            return HttpResponse.json({"error": {"code": "bad_request", "message": "invalid status filter"}}, 400)
        routes: dict[str, Callable[..., Any]] = {
            "/kalshi/series": self._kalshi_series,
            "/kalshi/events": self._kalshi_events,
            "/kalshi/events/(.+)": self._kalshi_event,
            "/kalshi/historical/cutoff": self._kalshi_cutoff,
            "/kalshi/markets/candlesticks": self._kalshi_many_candles,
            "/kalshi/historical/markets/(.+)/candlesticks": self._kalshi_candles,
            "/kalshi/(historical/)?markets": self._kalshi_markets,
            "/kalshi/(historical/)?markets/(.+)": self._kalshi_market,
            "/manifold/search-markets": self._manifold_search,
            "/manifold/market/(.+)": self._manifold_market,
            "/manifold/bets": self._manifold_bets,
            "/polymarket/markets/keyset": self._polymarket_keyset,
            "/polymarket/markets/(.+)": self._polymarket_market,
            "/polymarket/batch-prices-history": self._polymarket_many_prices,
            "/polymarket/trades": self._polymarket_trades,
            "/metaculus/posts/": self._metaculus_posts,
            "/metaculus/posts/(.+)/": self._metaculus_post,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, request.path):
                try:
                    body = route(request, self.now(), *found.groups())
                except history.BadRequest as error:
                    return HttpResponse.json({"error": {"code": "bad_request", "message": str(error)}}, 400)
                return _NOT_FOUND if body is None else HttpResponse.json(body)
        return _NOT_FOUND

    def _kalshi_series(self, _: HttpRequest, now: datetime) -> Any:
        events = map(self.world.numbered, self.world.numbers(now, "kalshi"))
        domains = {event.series: event.domain for event in events}
        series = [(ticker, domain, "custom") for ticker, domain in sorted(domains.items())] + _IDLE_SERIES
        return {"series": [{"ticker": t, "title": t, "category": c, "frequency": f} for t, c, f in series]}

    def _kalshi_events(self, request: HttpRequest, now: datetime) -> Any:
        numbers, after = self.world.numbers(now, "kalshi"), int(request.param("cursor") or -1)
        events = map(self.world.numbered, numbers[bisect_right(numbers, after) :])
        of_series = (event for event in events if request.param("series_ticker") in ("", event.series))
        # An open event can hold settled markets.
        shown = (self._shown(event.markets, now) for event in of_series)
        matching = (markets for markets in shown if any(_kalshi_passes(request, market) for market in markets))
        page = list(islice(matching, limit := self._limit(request, 200)))
        nested = request.param("with_nested_markets").lower() == "true"
        cursor = str(page[-1][0].market.event.number) if len(page) == limit else ""
        return {"events": [replies.kalshi_event(markets, nested) for markets in page], "cursor": cursor}

    def _kalshi_event(self, request: HttpRequest, now: datetime, key: str) -> Any:
        event = self.world.event(key)
        if not (event and event.event_id == f"kalshi:{key}" and (markets := self._shown(event.markets, now))):
            return None
        record = replies.kalshi_event(markets)
        beside = [] if request.param("with_nested_markets").lower() == "true" else record.pop("markets", [])
        return {"event": record, "markets": beside}

    def _kalshi_cutoff(self, _: HttpRequest, now: datetime) -> Any:
        return {"market_settled_ts": replies.iso((now - replies.HISTORICAL_AFTER).replace(microsecond=0))}

    def _kalshi_markets(self, request: HttpRequest, now: datetime, historical: str | None) -> Any:
        """Newest first. The historical tier takes one filter, and none by time or status."""
        tickers, event_key, series = filters = [request.param(n) for n in ("tickers", "event_ticker", "series_ticker")]
        if historical and sum(map(bool, filters)) > 1:
            raise history.BadRequest("tickers, event_ticker and series_ticker are mutually exclusive")
        number, _, last_key = request.param("cursor").partition(" ")
        if tickers:
            found: Iterable[Shown] = self._named("kalshi", tickers.split(","), now)
        else:
            numbers = self.world.numbers(now, "kalshi")
            events = map(self.world.numbered, numbers[: bisect_right(numbers, int(number)) if number else None][::-1])
            chosen = (event for event in events if event_key in ("", event.key) and series in ("", event.series))
            found = (shown for event in chosen for shown in self._shown(event.markets, now))
        matching = (
            shown
            for shown in found
            if shown.historical == bool(historical)
            and (historical or _kalshi_passes(request, shown))
            and not (str(shown.market.event.number) == number and shown.market.key <= last_key)
        )
        page = list(matching if tickers else islice(matching, self._limit(request, 1000)))
        cursor = f"{page[-1].market.event.number} {page[-1].market.key}" if next(matching, None) else ""
        return {"markets": list(map(replies.kalshi_market, page)), "cursor": cursor}

    def _kalshi_market(self, _: HttpRequest, now: datetime, historical: str | None, key: str) -> Any:
        found = (shown for shown in self._named("kalshi", [key], now) if shown.historical == bool(historical))
        return next(({"market": replies.kalshi_market(shown)} for shown in found), None)

    def _kalshi_candles(self, request: HttpRequest, now: datetime, key: str) -> Any:
        found = (shown for shown in self._named("kalshi", [key], now) if shown.historical)
        return next(({"ticker": key, "candlesticks": history.candles(shown, request)} for shown in found), None)

    def _kalshi_many_candles(self, request: HttpRequest, now: datetime) -> Any:
        tickers = request.param("market_tickers").split(",")
        if len(tickers) > 100 or len(tickers) * history.periods(request) > 10_000:
            raise history.BadRequest("at most 100 tickers and 10000 candlesticks")
        live = [shown for shown in self._named("kalshi", tickers, now) if not shown.historical]
        return {"markets": [{"market_ticker": s.market.key, "candlesticks": history.candles(s, request)} for s in live]}

    def _manifold_search(self, request: HttpRequest, now: datetime) -> Any:
        before, offset = float(request.param("beforeTime", "inf")), int(request.param("offset", "0"))
        if offset > 1000 or ("beforeTime" in request.query and request.param("sort") != "newest"):
            raise history.BadRequest("offset must be at most 1000, and beforeTime needs sort=newest")
        if request.param("contractType") == "MULTIPLE_CHOICE":
            return [row for row in [replies.MANIFOLD_CHOICE] if row["createdTime"] < before]
        numbers, states = self.world.numbers(now, "manifold"), _MANIFOLD_FILTERS[request.param("filter", "all")]
        end = bisect_left(numbers, before, key=lambda number: replies.manifold_creation(self.world.numbered(number)))
        matching = (shown for shown in self._of_events(numbers[:end][::-1], now) if shown.state in states)
        return list(map(replies.manifold_market, islice(matching, offset, offset + self._limit(request, 1000))))

    def _manifold_market(self, _: HttpRequest, now: datetime, key: str) -> Any:
        if key == replies.MANIFOLD_CHOICE["id"]:
            return replies.MANIFOLD_CHOICE
        return next((replies.manifold_market(shown, full=True) for shown in self._named("manifold", [key], now)), None)

    def _manifold_bets(self, request: HttpRequest, now: datetime) -> Any:
        return history.bets(self._named("manifold", request.query.get("contractId", []), now), request)

    def _polymarket_keyset(self, request: HttpRequest, now: datetime) -> Any:
        after, numbers = request.param("after_cursor"), self.world.numbers(now, "polymarket")
        if "id" in request.query:
            found: Iterable[Shown] = sorted(self._named("polymarket", request.query["id"], now), key=_key)
        else:
            reached = self.world.event(after)
            found = self._of_events(numbers[bisect_left(numbers, reached.number if reached else 0) :], now)
        passes = _polymarket_filter(request)
        matching = (shown for shown in found if _key(shown) > after and passes(shown))
        page = list(islice(matching, self._limit(request, 100)))
        more = {"next_cursor": _key(page[-1])} if next(matching, None) else {}
        return {"markets": [replies.polymarket_market(shown) for shown in page]} | more

    def _polymarket_market(self, _: HttpRequest, now: datetime, key: str) -> Any:
        return next(map(replies.polymarket_market, self._named("polymarket", [key], now)), None)

    def _polymarket_many_prices(self, request: HttpRequest, now: datetime) -> Any:
        if request.method != "POST" or not 0 < len((asked := request.json()).get("markets", ())) <= 20:
            raise history.BadRequest("POST from 1 to 20 markets")
        return {"history": {token: self._midpoints(token, asked, now) for token in asked["markets"]}}

    def _midpoints(self, token: str, asked: replies.Json, now: datetime) -> list[replies.Json]:
        found = self._named("polymarket", [token[:8]], now)
        return [point for shown in found for point in history.midpoints(shown, token, asked)]

    def _polymarket_trades(self, request: HttpRequest, now: datetime) -> Any:
        conditions = request.param("market").split(",")
        keys = [condition[-8:] for condition in conditions if condition.startswith("0x")]
        return history.trades(self._named("polymarket", keys, now), request)

    def _metaculus_posts(self, request: HttpRequest, now: datetime) -> Any:
        kind, first = request.param("forecast_type"), int(request.param("offset", "0"))
        page = slice(first, first + self._limit(request, 100))
        if kind == "binary":
            posts = list(map(replies.metaculus_post, self._listed("metaculus", now)[::-1][page]))
        else:
            events = (event for event in self.world.events(now) if event.source == "metaculus" and now < event.close_at)
            found = [q for event in events if (q := quantity_of(self.world, event)).form.question_type == kind]
            posts = [replies.metaculus_quantity(quantity, now) for quantity in found[::-1][page]]
        return {"next": f"{self.url}/never-null", "previous": None, "results": posts}

    def _metaculus_post(self, _: HttpRequest, now: datetime, key: str) -> Any:
        if (quantity := quantity_named(self.world, f"metaculus:{key}")) and now >= quantity.event.opened_at:
            return replies.metaculus_quantity(quantity, now)
        return next(map(replies.metaculus_post, self._named("metaculus", [key], now)), None)

    def _limit(self, request: HttpRequest, most: int) -> int:
        return min(history.limit(request, 20, most), self.page_size)

    def _listed(self, source: str, now: datetime) -> list[Shown]:
        return [shown for shown in self._of_events(self.world.numbers(now, source), now) if shown.state == "open"]

    def _of_events(self, numbers: Iterable[int], now: datetime) -> Iterator[Shown]:
        return (shown for number in numbers for shown in self._shown(self.world.numbered(number).markets, now))

    def _named(self, source: str, keys: Sequence[str], now: datetime) -> list[Shown]:
        return self._shown(filter(None, (self.world.market(f"{source}:{key}") for key in keys)), now)

    def _shown(self, markets: Iterable[WorldMarket], now: datetime) -> list[Shown]:
        """Those that exist at that instant, each in its state."""
        found = []
        for market in markets:
            event = market.event
            if market.market_id in self._rulings:
                state, since = self._rulings[market.market_id]
            elif now >= market.settled_at:
                state, since = "void" if event.void else "yes" if market.outcome else "no", market.settled_at
            else:
                state, since = "open" if now < event.close_at else "closed", event.close_at
            if state != "vanished" and now >= market.opened_at:
                found.append(Shown(market, state, now, since))
        return found


def _key(shown: Shown) -> str:
    return shown.market.key


def _kalshi_passes(request: HttpRequest, shown: Shown) -> bool:
    """The filters by time go by the close as it now reads."""
    earliest, latest = float(request.param("min_close_ts", "0")), float(request.param("max_close_ts", "inf"))
    return shown.state in _KALSHI_FILTERS[request.param("status")] and earliest <= shown.close_at.timestamp() <= latest


def _polymarket_filter(request: HttpRequest) -> Callable[[Shown], bool]:
    def bounds(name: str) -> list[datetime]:
        given = request.param(f"{name}_min", "1970-01-01"), request.param(f"{name}_max", "9999-01-01")
        return [as_utc(datetime.fromisoformat(text)) for text in given]

    (first_start, last_start), (first_end, last_end) = bounds("start_date"), bounds("end_date")
    closed = request.param("closed").lower() == "true"
    return lambda shown: (
        bool(shown.settled_at) == closed
        and first_start <= shown.market.opened_at <= last_start
        and first_end <= shown.market.event.close_at <= last_end
    )
