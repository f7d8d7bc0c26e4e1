"""An imitation of all four exchanges on one loopback port, reached through the real adapters."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from forecast_assets.markets.client import SANDBOX_HEADER
from forecast_assets.sandbox import exchange_replies as replies
from forecast_assets.sandbox.exchange_replies import Shown
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.world import World, WorldMarket, quantity_named, quantity_of

FAULTS = {
    "429": HttpResponse.json({"error": "too many requests"}, 429),
    "500": HttpResponse.text("<h1>Internal Server Error</h1>", 500),
    "reset": HttpResponse(reset=True),
    "stall": HttpResponse(reset=True, delay=3600),
    "broken": HttpResponse(body=b'{"markets": [{"id": "1'),
}
_NOT_FOUND = HttpResponse.json({"message": "Not found"}, 404)
_KALSHI_FILTERS = ("", "unopened", "open", "paused", "closed", "settled")
_HISTORICAL_AFTER = timedelta(days=60)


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
            "/kalshi/events": self._kalshi_events,
            "/kalshi/markets": self._kalshi_markets,
            "/kalshi/(historical/)?markets/(.+)": self._kalshi_market,
            "/manifold/search-markets": self._manifold_search,
            "/manifold/market/(.+)": self._manifold_market,
            "/polymarket/markets/keyset": self._polymarket_keyset,
            "/metaculus/posts/": self._metaculus_posts,
            "/metaculus/posts/(.+)/": self._metaculus_post,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, request.path):
                body = route(request, self.now(), *found.groups())
                return _NOT_FOUND if body is None else HttpResponse.json(body)
        return _NOT_FOUND

    def _kalshi_events(self, request: HttpRequest, now: datetime) -> Any:
        # An open event can hold settled markets.
        after, limit, page = int(request.param("cursor") or -1), self._limit(request, 200), []
        for event in self.world.events(now)[after + 1 :]:
            markets = self._shown(event.markets, now) if event.source == "kalshi" else []
            if any(shown.state == "open" for shown in markets):
                page.append(replies.kalshi_event(markets))
                if len(page) == limit:
                    return {"events": page, "cursor": str(event.number)}
        return {"events": page, "cursor": ""}

    def _kalshi_markets(self, request: HttpRequest, now: datetime) -> Any:
        found = self._named("kalshi", request.param("tickers").split(","), now)
        return {"markets": [replies.kalshi_market(shown) for shown in found if not _historical(shown)], "cursor": ""}

    def _kalshi_market(self, _: HttpRequest, now: datetime, historical: str | None, key: str) -> Any:
        found = (shown for shown in self._named("kalshi", [key], now) if _historical(shown) == bool(historical))
        return next(({"market": replies.kalshi_market(shown)} for shown in found), None)

    def _manifold_search(self, request: HttpRequest, now: datetime) -> Any:
        before = float(request.param("beforeTime", "inf"))
        rows = [replies.manifold_market(shown) for shown in reversed(self._listed("manifold", now))]
        rows = [replies.MANIFOLD_CHOICE] if request.param("contractType") == "MULTIPLE_CHOICE" else rows
        return [row for row in rows if row["createdTime"] < before][: self._limit(request, 1000)]

    def _manifold_market(self, _: HttpRequest, now: datetime, key: str) -> Any:
        if key == replies.MANIFOLD_CHOICE["id"]:
            return replies.MANIFOLD_CHOICE
        return next((replies.manifold_market(shown, full=True) for shown in self._named("manifold", [key], now)), None)

    def _polymarket_keyset(self, request: HttpRequest, now: datetime) -> Any:
        found = self._named("polymarket", request.query["id"], now) if "id" in request.query else None
        matching = [
            shown
            for shown in (self._listed("polymarket", now) if found is None else found)
            if bool(shown.settled_at) == (request.param("closed") == "true")
            and shown.market.key > request.param("after_cursor")
        ]
        page = sorted(matching, key=lambda shown: shown.market.key)[: self._limit(request, 100)]
        more = {"next_cursor": page[-1].market.key} if len(page) < len(matching) else {}
        return {"markets": [replies.polymarket_market(shown) for shown in page]} | more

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
        return min(int(request.param("limit", "20")), most, self.page_size)

    def _listed(self, source: str, now: datetime) -> list[Shown]:
        markets = (market for event in self.world.events(now) if event.source == source for market in event.markets)
        return [shown for shown in self._shown(markets, now) if shown.state == "open"]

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
            if state != "vanished" and now >= event.opened_at:
                found.append(Shown(market, state, now, since))
        return found


def _historical(shown: Shown) -> bool:
    return bool(shown.settled_at and shown.now - shown.settled_at > _HISTORICAL_AFTER)
