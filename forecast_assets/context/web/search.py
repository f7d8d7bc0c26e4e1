"""Web and news search, through ddgs or SearXNG. Being blocked is an error, never an empty list."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import aiohttp

from forecast_assets.context.web.errors import SearchFailed
from forecast_assets.context.web.pace import Pace
from forecast_assets.settings.context import SearchSettings

Kind = Literal["web", "news"]

# After this many queries in a row have failed every retry, asking on only prolongs the block.
_FAILURES_BEFORE_GIVING_UP = 10


@dataclass(frozen=True, slots=True)
class Hit:
    url: str
    title: str = ""
    blurb: str = ""
    date: str | None = None


class SearchEngine(Protocol):
    name: str

    async def search(self, query: str, kind: Kind, limit: int) -> list[Hit]:
        """Pages from the past year, or news from the past month, best first. Raises `SearchFailed`."""
        ...


class Ddgs:
    name = "ddgs"

    def __init__(self, settings: SearchSettings, proxy: str | None = None) -> None:
        self._settings = settings
        self._proxy = proxy

    async def search(self, query: str, kind: Kind, limit: int) -> list[Hit]:
        return await asyncio.to_thread(self._search, query, kind, limit)

    def _search(self, query: str, kind: Kind, limit: int) -> list[Hit]:
        import ddgs

        options: dict[str, Any] = {"region": self._settings.region, "max_results": limit}
        try:
            client = ddgs.DDGS(proxy=self._proxy, timeout=max(1, round(self._settings.timeout_seconds)))
            if kind == "news":
                # Its dates are left out: one backend turns "5 hours ago" into five days ago.
                return _hits(client.news(query, timelimit="m", **options), "url", "body")
            return _hits(client.text(query, timelimit="y", **options), "href", "body")
        # It passes on whatever its scrapers raise, and words a block just as it words finding nothing.
        except Exception as error:
            said = str(error).replace(self._proxy, "the proxy") if self._proxy else str(error)
            raise SearchFailed(f"ddgs was blocked or found nothing ({' '.join(said.split())[:120]})") from None


class Searxng:
    name = "searxng"

    def __init__(self, settings: SearchSettings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._session = session

    async def search(self, query: str, kind: Kind, limit: int) -> list[Hit]:
        language = self._settings.region.rpartition("-")[2]
        answer = await self._ask(
            {
                # At the start of a word these choose an engine, a language or a time-out.
                "q": re.sub(r"(?<!\S)[!:<]+", "", query),
                "format": "json",
                "categories": "news" if kind == "news" else "general",
                "time_range": "month" if kind == "news" else "year",
                "language": "all" if language == "wt" else language,
            }
        )
        if not isinstance(answer, dict) or not isinstance(answer.get("results"), list):
            raise SearchFailed("SearXNG's answer has no list of results")
        if not answer["results"] and answer.get("unresponsive_engines"):
            raise SearchFailed(f"SearXNG's engines did not answer: {str(answer['unresponsive_engines'])[:160]}")
        return _hits(answer["results"], "url", "content", "publishedDate")

    async def _ask(self, parameters: dict[str, str]) -> Any:
        try:
            async with (
                asyncio.timeout(self._settings.timeout_seconds),
                self._session.get(f"{self._settings.base_url}/search", params=parameters) as response,
            ):
                if response.status != 200:
                    hint = ". Is `json` among search.formats in its settings.yml?" if response.status == 403 else ""
                    raise SearchFailed(f"SearXNG answered {response.status}{hint}")
                return await response.json(content_type=None)
        except (aiohttp.ClientError, OSError) as error:
            raise SearchFailed(f"SearXNG could not be reached ({type(error).__name__})") from None
        except ValueError:
            raise SearchFailed("SearXNG answered with something other than JSON, such as a challenge page") from None


class PoliteSearch:
    """An engine behind a pace and retries."""

    def __init__(self, engine: SearchEngine, settings: SearchSettings) -> None:
        scrapes = engine.name == Ddgs.name
        at_once = settings.concurrency or (2 if scrapes else 8)
        per_minute = settings.requests_per_minute or (30 if scrapes else None)
        self.name = engine.name
        self._engine = engine
        self._waits = (0, *settings.retry_seconds)
        # Held through the retries too, so that a struggling engine is not handed the next query meanwhile.
        self._slots = asyncio.Semaphore(at_once)
        self._pace = Pace(at_once, 60 / per_minute if per_minute else 0)
        self._failures_in_a_row: Counter[Kind] = Counter()
        self._last_failure: dict[Kind, str] = {}

    async def search(self, query: str, kind: Kind, limit: int) -> list[Hit]:
        async with self._slots:
            if self._failures_in_a_row[kind] >= _FAILURES_BEFORE_GIVING_UP:
                raise SearchFailed(self._last_failure[kind])
            for seconds in self._waits:
                await asyncio.sleep(seconds)
                try:
                    async with self._pace.turn():
                        hits = await self._engine.search(query, kind, limit)
                except SearchFailed as failure:
                    self._last_failure[kind] = str(failure)
                else:
                    self._failures_in_a_row[kind] = 0
                    return hits[:limit]
            self._failures_in_a_row[kind] += 1
            raise SearchFailed(self._last_failure[kind])


def _hits(rows: Iterable[Any], url: str, blurb: str, date: str = "") -> list[Hit]:
    hits: dict[str, Hit] = {}
    for row in rows:
        if isinstance(row, dict) and (address := _text(row.get(url)).partition("#")[0]):
            day = re.match(r"\d{4}-\d\d-\d\d", _text(row.get(date)))
            title, said = _text(row.get("title"))[:300], _text(row.get(blurb))[:1000]
            hits.setdefault(address, Hit(address, title, said, day[0] if day else None))
    return list(hits.values())


def _text(value: object) -> str:
    return " ".join(value.encode(errors="replace").decode().split()) if isinstance(value, str) else ""
