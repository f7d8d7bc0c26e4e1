"""Exchanges for tests: scripted ones in an ordinary home, and the sandbox's in a home of its own."""

from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from forecast_assets.home import Home
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.home import as_toml, set_clock
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets.sandbox.world import SOURCES, START, World
from forecast_assets.settings import Settings

QUICK = {"requests_per_second": 0, "backoff_seconds": 0}


class Stub(LoopbackServer):
    """Answers each path from `routes`: a JSON value, a response, or a function from the request to either."""

    def __init__(self, routes=None):
        super().__init__()
        self.routes, self.requests = routes or {}, []

    def respond(self, request):
        self.requests.append(request)
        reply = self.routes.get(request.path, HttpResponse.json({"message": "Not found"}, 404))
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, HttpResponse) else HttpResponse.json(reply)


def configure(path, sources, **tables):
    """Writes settings under which nothing but the given sources is contacted."""
    quiet = {"sources": {"manifold": {"enabled": False}} | sources, "context": {"enabled": False}}
    (path / "forecast.toml").write_text(as_toml(quiet | tables))
    return Home(path)


def home_for(path, source, stub, own=None, **tables):
    return configure(path, {source: {"enabled": True, "base_url": stub.url} | QUICK | (own or {})}, **tables)


def column(home, sql, *parameters):
    return home.store.query(sql, list(parameters)).column(0).to_pylist()


@dataclass
class Played:
    home: Home
    exchanges: Exchanges

    @property
    def world(self):
        return self.exchanges.world

    def go_to(self, day, hour=6):
        set_clock(self.home.path, START + timedelta(days=day, hours=hour))

    def capture(self, *days):
        for day in days:
            self.go_to(day)
            assert not failures(capture(self.home))

    def resolve(self, *days):
        for day in days:
            self.go_to(day, hour=7)
            assert not failures(resolve(self.home))

    def asked(self):
        """The markets that have a case, or will have."""
        return [self.world.market(m) for m in column(self.home, "SELECT DISTINCT market_id FROM case_times ORDER BY 1")]


@contextmanager
def sandboxed(path, sources=SOURCES, events_per_day=4, own=None, numeric=False, world=None, **tables):
    path.mkdir(exist_ok=True)
    set_clock(path, START + timedelta(hours=6))
    world = world or World(events_per_day=events_per_day, sources=tuple(sources))
    with Exchanges(world, Home(path, Settings()).now) as served:
        chosen = {name: source | QUICK | (own or {}) for name, source in served.source_settings.items()}
        chosen |= {"metaculus": chosen["metaculus"] | {"numeric": True}} if numeric else {}
        yield Played(configure(path, chosen, **tables), served)


def soon(days=20):
    return (datetime.now(UTC) + timedelta(days=days)).replace(hour=12, minute=0, second=0, microsecond=0)


def kalshi_market(ticker="KXFERRY-T5", **fields):
    return {
        "ticker": ticker,
        "event_ticker": ticker.rpartition("-")[0],
        "market_type": "binary",
        "title": "Ferry crossings?",
        "yes_sub_title": "Above 5",
        "rules_primary": "The harbour's log decides.",
        "status": "active",
        "result": "",
        "close_time": soon().isoformat(),
        "yes_bid_dollars": "0.4100",
        "yes_ask_dollars": "0.4400",
        "last_price_dollars": "0.4300",
        "volume_fp": "812.50",
    } | fields


def kalshi_page(*markets, cursor="", **fields):
    ticker = (markets[0] or {}).get("event_ticker", "KXFERRY") if markets else "KXFERRY"
    event = {"event_ticker": ticker, "title": "How many ferry crossings?", "markets": list(markets)} | fields
    return {"events": [event], "cursor": cursor}


def manifold_market(key="abc", **fields):
    return {
        "id": key,
        "question": "Will the ferry run?",
        "outcomeType": "BINARY",
        "probability": 0.71,
        "p": 0.2,
        "createdTime": 1_760_000_000_000,
        "closeTime": int(soon().timestamp() * 1000),
        "isResolved": False,
    } | fields


def polymarket_market(key="900001", **fields):
    return {
        "id": key,
        "question": "Will the ferry run?",
        "outcomes": '["Yes", "No"]',
        "outcomePrices": '["0.31", "0.69"]',
        "bestBid": 0.3,
        "bestAsk": 0.32,
        "endDate": soon().isoformat(),
        "active": True,
        "closed": False,
    } | fields


def metaculus_post(key=70001, **fields):
    question = {
        "id": key - 500,
        "type": "binary",
        "status": "open",
        "scheduled_close_time": soon().isoformat(),
        "aggregations": {"recency_weighted": {"latest": {"centers": [0.3]}}},
    }
    return {"id": key, "title": "Will the ferry run?", "status": "open", "question": question | fields}
