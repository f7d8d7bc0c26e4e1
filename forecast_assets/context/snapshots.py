"""Takes today's snapshots of many events at once, storing each as it is finished."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from forecast_assets.context import snapshot_store
from forecast_assets.context.embeddings import embedder
from forecast_assets.context.pipelines import PIPELINES, models_for
from forecast_assets.context.pipelines.research import MODEL_STOPPED, Earlier, Research, Topic, describe, load_topics
from forecast_assets.context.relevance import Relevance
from forecast_assets.context.web.fetcher import Lookup, system_lookup
from forecast_assets.context.web.reader import WebReader, open_web
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.home.spending import open_gateway
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.gateway import Gateway
from forecast_assets.settings.section import nearest
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.utils.async_runner import run_to_end
from forecast_assets.utils.progress import Advance, notice, track

# A killed run loses at most this much work. Writing more often would leave many small files, which slow every query.
SECONDS_BETWEEN_WRITES = 20


@dataclass
class Taken:
    """The state of today's snapshots after a run. `added` counts this run's usable snapshots per pipeline."""

    events: int
    added: Counter[str] = field(default_factory=Counter)
    spent_usd: float = 0
    # Events with a snapshot today; events that a rerun would take up again; and those of them with no snapshot.
    covered: int = 0
    unfinished: int = 0
    failed: int = 0
    fallbacks: int = 0
    commonest_error: str | None = None


def take_snapshots(
    home: Home,
    event_ids: Sequence[str],
    caps: Sequence[Cap],
    pipelines: Sequence[str] = (),
    lookup: Lookup = system_lookup,
) -> Taken:
    """Run the pipelines, by default the configured ones, wherever today's work on these events is not complete."""
    pipelines = tuple(dict.fromkeys(pipelines)) or home.settings.context.chosen_pipelines
    for pipeline in pipelines:
        if pipeline not in PIPELINES:
            raise ForecastError(f"There is no pipeline `{pipeline}`. {nearest(pipeline, PIPELINES)}")
        models_for(home.settings, pipeline)
    day, topics = home.now().date(), load_topics(home.store, list(dict.fromkeys(event_ids)))
    taken = Taken(len(topics))
    with home.ledger.lease("snapshots"):
        earlier = snapshot_store.read_earlier(home.store, day)
        if waiting := [t for t in topics if not all(earlier[t.event_id, name].complete for name in pipelines)]:
            with closing(Relevance(embedder(home, caps))) as relevance, track("Snapshots", len(waiting)) as advance:
                run = _Run(home, day, pipelines, earlier, relevance, advance, taken)
                run_to_end(run.research(waiting, caps, lookup))
    _count_coverage(home, day, topics, pipelines, taken)
    return taken


@dataclass
class _Run:
    home: Home
    day: date
    pipelines: Sequence[str]
    earlier: dict[tuple[str, str], Earlier]
    relevance: Relevance
    advance: Advance
    taken: Taken
    unwritten: list[snapshot_store.RowsByTable] = field(default_factory=list)
    announced: set[type] = field(default_factory=set)

    async def research(self, topics: list[Topic], caps: Sequence[Cap], lookup: Lookup) -> None:
        settings, queue = self.home.settings.context, iter(topics)
        # Name lookups run on these threads, and the default few would use up the pages' time.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(settings.fetch.concurrency + 8))
        async with (
            open_web(settings, self.home.now, lookup) as web,
            open_gateway(self.home, caps, "snapshot") as gateway,
        ):
            workers = [asyncio.create_task(self._work(queue, web, gateway)) for _ in range(settings.concurrent_events)]
            try:
                while (await asyncio.wait(workers, timeout=SECONDS_BETWEEN_WRITES))[1]:
                    await self._write()
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
                await self._write()
        self.taken.spent_usd = gateway.spent_usd

    async def _write(self) -> None:
        finished, self.unwritten = self.unwritten, []
        await asyncio.to_thread(snapshot_store.write, self.home.store, finished)

    async def _work(self, queue: Iterator[Topic], web: WebReader, gateway: Gateway) -> None:
        for topic in queue:
            # What is fetched after midnight cannot count for the day before.
            if self.home.now().date() != self.day:
                return
            done = await asyncio.gather(*(self._run_pipeline(topic, name, web, gateway) for name in self.pipelines))
            if "extractive" not in self.pipelines and any(one and one.needs_fallback for one in done):
                await self._run_pipeline(topic, "extractive", web, gateway)
            self.advance(note=f"{self.taken.added.total():,} snapshots, ${gateway.spent_usd:.2f}")

    async def _run_pipeline(self, topic: Topic, pipeline: str, web: WebReader, gateway: Gateway) -> Research | None:
        if (earlier := self.earlier[topic.event_id, pipeline]).complete:
            return None
        research = Research(
            pipeline=pipeline,
            topic=topic,
            today=self.day,
            settings=self.home.settings.context,
            web=web,
            relevance=self.relevance,
            models={part: gateway.model(*model) for part, model in models_for(self.home.settings, pipeline).items()},
            earlier=earlier,
            fallback=pipeline not in self.pipelines,
        )
        with research.step():
            await PIPELINES[pipeline](research)
        with research.step():
            await research.measure_relevance()
        for error in research.errors:
            if isinstance(error, MODEL_STOPPED) and type(error) not in self.announced:
                self.announced.add(type(error))
                notice(f"{describe(error)}\nThe events concerned get extractive snapshots, which need no model.")
        rows = snapshot_store.rows_of(research, self.home.now(), self.home.capture_origin)
        self.unwritten.append(rows)
        self.taken.added.update(pipeline for row in rows[SNAPSHOTS] if row["usable"])
        return research


def _count_coverage(home: Home, day: date, topics: list[Topic], pipelines: Sequence[str], taken: Taken) -> None:
    (standing,) = home.store.rows(
        """
        WITH per_event AS (
            SELECT coalesce(sum(snapshots), 0) > 0 AS covered, coalesce(bool_or(fallback), false) AS fell_back,
                count(*) FILTER (status = 'complete' AND list_contains($pipelines, pipeline)) < len($pipelines) AS open,
                arg_max(error, fallback) FILTER (status <> 'complete') AS error
            FROM wanted LEFT JOIN (FROM snapshot_attempts WHERE day = $day) USING (event_id)
            GROUP BY event_id
        )
        SELECT count(*) FILTER (covered) AS covered, count(*) FILTER (open) AS unfinished,
            count(*) FILTER (open AND NOT covered) AS failed, count(*) FILTER (open AND fell_back) AS fallbacks,
            mode(coalesce(error, 'the UTC day ended first')) FILTER (open) AS commonest_error
        FROM per_event
        """,
        {"day": day, "pipelines": list(pipelines)},
        wanted=pa.table({"event_id": pa.array([topic.event_id for topic in topics], pa.string())}),
    )
    vars(taken).update(standing)
