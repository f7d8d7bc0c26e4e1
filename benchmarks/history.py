"""Rebuilds a year of Kalshi's history, against the time that its rate limit allows for the same requests.

    python benchmarks/history.py --cases 50000

Kalshi's recent markets are priced 19 to a request, so no source leaves less time for each case. The limit is raised to
three times the real one. The server has its own process, lists twice the markets that are drawn, and gives one market
in ten no live price.
"""

import argparse
import math
import multiprocessing
import tempfile
from datetime import UTC, datetime, timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from measure import FORECAST, run

from forecast_assets.home import Home
from forecast_assets.sandbox.home import as_toml
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.utils.clock import start_of

WEEK, HOURS_BETWEEN_CANDLES = timedelta(days=7), 12
RULES = "If the harbour's own log, as first published, shows more crossings than this, the market resolves Yes. " * 8


class Kalshi(LoopbackServer):
    """A series for each week. Its events have two markets, open from before its Monday until 16 days after."""

    def __init__(self, mondays: list[datetime], events: int) -> None:
        super().__init__()
        self.mondays, self.events, self.requests = mondays, events, 0

    def respond(self, request: HttpRequest) -> HttpResponse:
        self.requests += 1
        routes = {"/series": self._series, "/events": self._events, "/markets/candlesticks": self._candles}
        cutoff = {"market_settled_ts": "2020-01-01T00:00:00Z"}
        return HttpResponse.json(routes[request.path](request) if request.path in routes else cutoff)

    def _series(self, _: HttpRequest) -> Any:
        return {"series": [{"ticker": f"KXW{week}"} for week in range(len(self.mondays))]}

    def _events(self, request: HttpRequest) -> Any:
        series, first = request.param("series_ticker"), int(request.param("cursor") or 0)
        monday, last = self.mondays[int(series[3:])], min(first + 200, self.events)
        close = (monday + timedelta(days=16)).isoformat()
        shared = {"status": "finalized", "can_close_early": False, "rules_primary": RULES, "close_time": close}
        shared |= {"open_time": (monday - timedelta(days=3)).isoformat(), "settlement_ts": close}

        def event(number: int) -> Any:
            markets = [
                shared
                | {"ticker": f"{series}-{number}-T{rung}", "yes_sub_title": f"Above {rung}"}
                | {"result": "yes" if number % 3 > rung else "no"}
                for rung in range(2)
            ]
            return {"event_ticker": f"{series}-{number}", "title": f"Crossings of ferry {number}?", "markets": markets}

        return {"events": list(map(event, range(first, last))), "cursor": str(last) if last < self.events else ""}

    def _candles(self, request: HttpRequest) -> Any:
        times = range(int(request.param("start_ts")), int(request.param("end_ts")) + 1, 3600 * HOURS_BETWEEN_CANDLES)
        live, wide = (
            [
                {"end_period_ts": t, "yes_bid": {"close_dollars": "0.41"}, "yes_ask": {"close_dollars": ask}}
                for t in times
            ]
            for ask in ("0.44", "0.95")
        )
        tickers = request.param("market_tickers").split(",")
        return {"markets": [{"market_ticker": t, "candlesticks": wide if "7-T" in t else live} for t in tickers]}


def serve(mondays: list[datetime], events: int, pipe: Connection) -> None:
    with Kalshi(mondays, events) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send(server.requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    parser.add_argument("--weeks", type=int, default=50)
    parser.add_argument("--rate", type=float, default=12, help="requests a second")
    parser.add_argument("--home", type=Path, help="keep the home in this new folder")
    given = parser.parse_args()
    today = datetime.now(UTC).date()
    last = start_of(today - timedelta(days=today.weekday())) - 3 * WEEK
    mondays = [last - weeks * WEEK for weeks in reversed(range(given.weeks))]
    per_week = math.ceil(given.cases / given.weeks / 2)

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(mondays, 2 * per_week, theirs), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        (home := given.home or Path(folder)).mkdir(exist_ok=True)
        kalshi = {"base_url": ours.recv(), "requests_per_second": given.rate}
        (home / "forecast.toml").write_text(as_toml({"sources": {"kalshi": kalshi}}))
        command = [*FORECAST, "import", "history", "--source", "kalshi", "--events-per-week", str(per_week)]
        command += ["--since", str(mondays[0].date()), "--until", str(last.date())]
        first = run(home, *command)
        ours.send(True)
        requests = ours.recv()
        second = run(home, *command)
        ours.send(True)
        allowed, cases = requests / given.rate, Home(home).store.value("SELECT count(*) FROM built_cases")
        print(f"{cases:,} cases from {requests:,} requests, for which {given.rate:g} a second allows {allowed:.1f} s")
        print(f"first run   {first}  {first.seconds / allowed:.2f} times what the limit allows")
        print(f"second run  {second}  {ours.recv() - requests:,} requests")


if __name__ == "__main__":
    main()
