"""Times each page of the explorer beside its own queries. A page should take at most twice those, or under 0.3 s.

    python benchmarks/explorer.py FOLDER [--forecasts 1000000 --forecasters 500] [--compact]

A first visit is to a new server that has cached nothing, in a process that has loaded its libraries. A page's time
includes drawing its plots, at a desktop's width. Its queries are the time that this same visit spent in the store.
The last row is a whole evaluation, which a filtered leaderboard of over 60 forecasters runs only on request.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import unescape
from pathlib import Path

from archive import Size
from measure import archive_in
from starlette.testclient import TestClient

from forecast_assets.evaluation.evaluate import evaluate
from forecast_assets.explorer.addresses import CASE, FORECASTER, LEADERBOARD, PAIR, SEARCH, address
from forecast_assets.explorer.app import create_app
from forecast_assets.home import Home

MOST_SECONDS, MOST_RATIO = 0.3, 2


class TimedServer:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        home, self.clock = Home(path), clock
        self.client, self.in_queries, session = TestClient(create_app(home)), 0.0, home.store.session

        @contextmanager
        def timed(*arguments, **inputs) -> Iterator:
            start = clock()
            with session(*arguments, **inputs) as opened:
                yield opened
            self.in_queries += clock() - start

        home.store.session = timed

    def visit(self, url: str) -> tuple[float, float, float]:
        """Seconds until the page has arrived, until its plots have too, and in queries."""
        self.in_queries, start = 0.0, self.clock()
        html = self.client.get(url).raise_for_status().text
        arrived = self.clock()
        for plot in re.findall(r'srcset="\.([^"]+)"', html):
            self.client.get(unescape(plot)).raise_for_status()
        return arrived - start, self.clock() - start, self.in_queries


def pages(home: Home) -> dict[str, str]:
    a, b = sorted(home.store.current_forecasters())[1:3]
    case = home.store.value("SELECT min(case_id) FROM built_cases")
    wanted = {
        "leaderboard": (LEADERBOARD, {}),
        "  sorted": (LEADERBOARD, {"sort": "Brier", "order": "descending"}),
        "  filtered": (LEADERBOARD, {"source": "source0"}),
        "forecaster": (FORECASTER, {"name": a}),
        "  filtered ": (FORECASTER, {"name": a, "source": "source0"}),
        "pair": (PAIR, {"a": a, "b": b}),
        "case": (CASE, {"id": case}),
        "  one transcript": (CASE, {"id": case, "forecaster": a}),
        "search, rare": (SEARCH, {"q": "abcde"}),
        "search, common": (SEARCH, {"q": "reasons"}),
        "  page 200": (SEARCH, {"q": "reasons", "page": 200}),
        "ranking a slice": (LEADERBOARD, {"source": "source0", "fresh": 1}),
    }
    return {name: address(page, query, base="") for name, (page, query) in wanted.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--forecasts", type=int, default=1_000_000)
    parser.add_argument("--forecasters", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--compact", action="store_true", help="merge the small files first, as the daemon does daily")
    parser.add_argument("--cpu", action="store_true", help="count processor time, which a busy machine disturbs less")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    folder = options.folder / ("compacted" if options.compact else "loose")
    home = Home(archive_in(folder, Size(options.forecasts, options.forecasters, prices=20_000)))
    evaluate(home)
    if options.compact:
        home.compact()
    print(f"{'seconds':18} {'first visit':>31}   {'again':>31}")
    print(f"{'':18}", *(f"{'page':>5} {'+plots':>6} {'queries':>7} {'ratio':>5} {'met':>4}  " for _ in range(2)))
    for name, url in pages(home).items():
        TimedServer(home.path, clock).visit(url)
        servers = (TimedServer(home.path, clock) for _ in range(options.repeats))
        cells = []
        for visits in zip(*((server.visit(url), server.visit(url)) for server in servers), strict=True):
            page, whole, queries = map(statistics.median, zip(*visits, strict=True))
            met = "yes" if whole < MOST_SECONDS or whole <= MOST_RATIO * queries else "NO"
            cells.append(f"{page:5.2f} {whole:6.2f} {queries:7.2f} {whole / max(queries, 0.001):5.1f} {met:>4}  ")
        print(f"{name:18}", *cells, flush=True)


if __name__ == "__main__":
    main()
