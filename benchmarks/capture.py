"""Captures a large sandbox exchange, against only downloading and decoding the same pages.

    python benchmarks/capture.py --markets 100000 --source kalshi

The server runs in its own process and has rendered every page beforehand, so that its work counts for neither side.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path

import httpx
import orjson

from forecast_assets.home import Home
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.client import SANDBOX_HEADER
from forecast_assets.sandbox import exchange_replies as replies
from forecast_assets.sandbox.home import as_toml, set_clock
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.world import START, World

MORNING = START + timedelta(hours=6)
# Per source: its route, the cursor's name in a reply and in a request, and the list's name and length.
LISTS = {
    "kalshi": ("/events", "cursor", "cursor", "events", 200),
    "polymarket": ("/markets/keyset", "next_cursor", "after_cursor", "markets", 100),
}


class Rendered(LoopbackServer):
    def __init__(self, source: str, markets: int, day: int) -> None:
        super().__init__()
        _, cursor, self.sent_as, items, size = LISTS[source]
        now, records, count = MORNING + timedelta(days=day), [], 0
        for event in reversed(World(events_per_day=markets / 12, sources=(source,)).events(now)):
            shown = [replies.Shown(market, "open", now, now) for market in event.markets][: markets - count]
            if shown and event.close_at > now:
                count += len(shown)
                records += (
                    [replies.kalshi_event(shown)] if source == "kalshi" else map(replies.polymarket_market, shown)
                )
        self.pages = {
            str(at): orjson.dumps({items: records[at : at + size], cursor: str(at + size) * (at + size < len(records))})
            for at in range(0, len(records), size)
        }

    def respond(self, request: HttpRequest) -> HttpResponse:
        return HttpResponse(body=self.pages[request.param(self.sent_as, "0")], headers={SANDBOX_HEADER: "synthetic"})


def serve(source: str, markets: int, day: int, pipe: Connection) -> None:
    with Rendered(source, markets, day) as server:
        pipe.send(server.url)
        pipe.recv()


def download(url: str, source: str) -> None:
    path, cursor, sent_as, *_ = LISTS[source]
    with httpx.Client(base_url=url, trust_env=False) as client:
        place = "0"
        while place:
            place = orjson.loads(client.get(path, params={sent_as: place}).content)[cursor]


def timed(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(path: Path, url: str, source: str, day: int) -> None:
    set_clock(path, MORNING + timedelta(days=day))
    (path / "forecast.toml").write_text(as_toml({"sources": {source: {"base_url": url, "requests_per_second": 0}}}))
    home, attempts = Home(path), []
    before = home.store.files.fs.du(home.store.files.root)
    bare, bare_cpu = timed(lambda: download(url, source))
    full, full_cpu = timed(lambda: attempts.extend(capture(home, [source])))
    if trouble := failures(attempts):
        sys.exit(trouble)
    added = home.store.files.fs.du(home.store.files.root) - before
    print(
        f"day {day + 1}: {attempts[0].kept:,} markets in {full:.1f} s ({full_cpu:.1f} s CPU); download and decode "
        f"{bare:.2f} s ({bare_cpu:.2f} s CPU); ratio {full / bare:.1f} ({full_cpu / bare_cpu:.1f} by CPU); "
        f"{added / 1e6:.2f} MB added"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", type=int, default=100_000)
    parser.add_argument("--source", choices=LISTS, default="kalshi")
    parser.add_argument("--days", type=int, default=2, help="days after the first show the steady state")
    options = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        for day in range(options.days):
            ours, theirs = processes.Pipe()
            server = processes.Process(target=serve, args=(options.source, options.markets, day, theirs), daemon=True)
            server.start()
            measure(Path(folder), ours.recv(), options.source, day)
            ours.send("stop")
            server.join()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory {peak / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
