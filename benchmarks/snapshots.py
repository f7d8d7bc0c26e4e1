"""A day of `rag` snapshots, against the same work done one step at a time.

    python benchmarks/snapshots.py [--events 210] [--serial-events 2]

Each event has 6 queries of 10 pages, and no page occurs twice. A page takes 300 ms and a model call 1 s. Search and
robots.txt answer at once. The pages are spread over 200 hosts, which are all one loopback server in another process.
Every fetch limit is the default, and extraction, embedding and storage are real.
"""

import argparse
import asyncio
import multiprocessing
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from forecast_assets.context.embeddings import embedder
from forecast_assets.context.pipelines import models_for
from forecast_assets.context.pipelines.prompt_text import prompt
from forecast_assets.context.pipelines.research import Topic, load_topics
from forecast_assets.context.relevance import tfidf_cosines
from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.context.web.reader import Page, WebReader, open_web
from forecast_assets.home import Home
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.model import Model
from forecast_assets.sandbox.model_api import ModelApi, prompt_of
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.web import article_html
from forecast_assets.sandbox.world import START
from forecast_assets.settings import Settings
from forecast_assets.store.tables.markets import MARKETS

QUERIES, PAGES, PAGE_SECONDS, MODEL_SECONDS = 6, 10, 0.3, 1.0
HOSTS = [f"site{number}.test" for number in range(200)]
PROSE = (
    "the council said that its harbour plan would be put to a vote after engineers report on costs, and officials "
    "expect work to begin in spring although unions warned of delays while prices for steel rose again this year"
)
# A news site's menus and scripts, which make up most of a real page.
CLUTTER = (
    "<nav><ul>" + "".join(f'<li><a href="/section/{n}">Section {n}</a></li>' for n in range(120)) + "</ul></nav>"
    f"<script>var state = {list(range(9000))};</script>"
)


def paragraphs(seed: str, count: int) -> list[str]:
    draw = random.Random(seed)
    return [" ".join(draw.choices(PROSE.split(), k=70)).capitalize() + "." for _ in range(count)]


def answer(body: Mapping[str, Any]) -> str:
    asked = prompt_of(body)
    if "search queries" in asked:
        subject = re.findall(r"plan\d+", asked)[0]
        return "\n".join(f"{subject} angle{number}" for number in range(QUERIES))
    return '{"unrelated": []}' if '"unrelated"' in asked else "\n\n".join(paragraphs(asked, 5))


class Sites(LoopbackServer):
    """The search engine and every host. It notes how each host is treated."""

    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.Lock()
        self.at_once: Counter[str] = Counter()
        self.most_at_once = 0
        self.arrivals: dict[str, list[float]] = defaultdict(list)

    def respond(self, request: HttpRequest) -> HttpResponse:
        if request.path == "/search":
            name = request.param("q").replace(" ", "-")
            hosts = random.Random(name).choices(HOSTS, k=PAGES)
            urls = [f"http://{host}:{self.port}/{name}/{rank}" for rank, host in enumerate(hosts)]
            return HttpResponse.json({"results": [{"url": url, "title": name} for url in urls]})
        if request.path == "/robots.txt":
            return HttpResponse(404)
        host = request.headers["host"]
        with self.lock:
            self.arrivals[host].append(time.monotonic())
            self.at_once[host] += 1
            self.most_at_once = max(self.most_at_once, self.at_once[host])
        time.sleep(PAGE_SECONDS)
        with self.lock:
            self.at_once[host] -= 1
        page = article_html(request.path, paragraphs(request.path, 12), START)
        return HttpResponse.text(page.replace("<body>", "<body>" + CLUTTER))

    def most_in_ten_seconds(self) -> int:
        windows = ((times, start) for times in self.arrivals.values() for start in times)
        return max(sum(start <= moment < start + 10 for moment in times) for times, start in windows)


def serve(parent: Connection) -> None:
    with Sites() as sites, ModelApi(answer, MODEL_SECONDS) as api:
        parent.send((sites.url, api.base_url))
        parent.recv()
        parent.send((sites.most_at_once, sites.most_in_ten_seconds()))
        parent.recv()


async def loopback(_host: str) -> list[str]:
    return ["127.0.0.1"]


def make_home(folder: Path, events: range, search_url: str, model_url: str) -> tuple[Home, list[str]]:
    context = {"model": "mine", "search": {"base_url": search_url}, "fetch": {"allow_hosts": HOSTS}}
    home = Home(folder, Settings.model_validate({"models": {"mine": {"base_url": model_url}}, "context": context}))
    common = {"source": "bench", "domain": "Other", "origin": "sandbox"}
    markets = {f"bench:{number}": f"Will the council vote for harbour plan{number}?" for number in events}
    home.store.add(MARKETS, [common | {"market_id": k, "event_id": k, "question": q} for k, q in markets.items()])
    return home, list(markets)


async def one_step_at_a_time(home: Home, web: WebReader, model: Model, topic: Topic) -> None:
    about, notes = {"topic": topic, "today": home.now().date(), "characters": 8000}, []
    for query in (await model.ask(prompt("queries", count=QUERIES, words=6, **about))).text.splitlines():
        pages = []
        for hit in await web.engine.search(query, "web", PAGES):
            pages.append(Page(url=hit.url, text=(await web.extractor.extract(await web.fetcher.fetch(hit.url))).text))
        scores = dict(zip(pages, tfidf_cosines(topic.description, [page.text for page in pages]), strict=True))
        best = sorted(pages, key=scores.__getitem__)[-5:]
        notes.append((await model.ask(prompt("summary", pages=best, **about))).text)
    await model.ask(prompt("off_topic", notes=notes, **about))
    embedder(home)([topic.description, *notes])


async def serial_seconds_per_event(home: Home, event_ids: list[str]) -> float:
    """The first event is not timed, so that start-up is not multiplied by the number of events."""
    first, *timed = load_topics(home.store, event_ids)
    async with open_web(home.settings.context, home.now, loopback) as web, Gateway(home.ledger) as gateway:
        model = gateway.model(*models_for(home.settings, "rag")["model"])
        await one_step_at_a_time(home, web, model, first)
        started = time.perf_counter()
        for topic in timed:
            await one_step_at_a_time(home, web, model, topic)
        return (time.perf_counter() - started) / len(timed)


@contextmanager
def peak_memory(but: int | None) -> Iterator[list[int]]:
    """Samples the resident bytes of this process and its children."""
    samples, done, me = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                samples.append(sum(p.memory_info().rss for p in (me, *me.children()) if p.pid != but))

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=210)
    parser.add_argument("--serial-events", type=int, default=2, help="how many events the serial side is timed on")
    options = parser.parse_args()
    events = options.events

    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(far_end,), daemon=True)
    server.start()
    urls = pipe.recv()
    with tempfile.TemporaryDirectory() as folder:
        home, event_ids = make_home(Path(folder, "day"), range(events), *urls)
        with peak_memory(but=server.pid) as memory:
            started = time.perf_counter()
            taken = take_snapshots(home, event_ids, [], lookup=loopback)
            seconds = time.perf_counter() - started
        cpu = psutil.Process().cpu_times()
        pages = home.store.value("SELECT count(*) FROM documents")
        pipe.send("report")
        at_once, in_ten_seconds = pipe.recv()
        sample = make_home(Path(folder, "sample"), range(events, events + 1 + options.serial_events), *urls)
        serial = asyncio.run(serial_seconds_per_event(*sample)) * events
    pipe.send("stop")

    limits = home.settings.context.fetch
    print(f"{events} events: {pages:,} pages, {taken.added.total():,} snapshots, embedded by {embedder(home).name}")
    print(f"concurrent  {seconds:8.1f} s  (CPU: {cpu.user:.0f} s here, {cpu.children_user:.0f} s extracting)")
    print(f"serial      {serial:8.1f} s  (scaled from {options.serial_events} events)")
    print(f"ratio       {serial / seconds:8.1f}")
    print(f"peak memory {max(memory) / 1e9:8.2f} GB, extraction processes included")
    print(
        f"busiest host: {at_once} at once (limit {limits.per_host}), {in_ten_seconds} requests in ten seconds", end=" "
    )
    print(f"(limit {10 / limits.host_delay_seconds:.0f})")
    if (pages, taken.added.total()) != (events * QUERIES * PAGES, events * QUERIES):
        sys.exit(f"Some of the work was not done, so the ratio is void: {taken.commonest_error}")


if __name__ == "__main__":
    main()
