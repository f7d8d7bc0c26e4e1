"""Web and news search, through ddgs or SearXNG. Being blocked is an error, never an empty list."""

import asyncio
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import aiohttp

from forecast_assets.settings.context import SearchSettings
from forecast_assets.utils.services import RateLimit, TemporaryError, log_reply, retry_after, retrying_async
from forecast_assets.utils.unicode import valid_text

Kind = Literal["web", "news"]

# After this many queries in a row have failed every retry, more requests would only prolong the block.
_FAILURES_BEFORE_GIVING_UP = 10
# An encyclopedia still answers when every search engine refuses, which would hide the failure.
_ENCYCLOPEDIAS = {"wikipedia", "wikidata", "grokipedia"}
_DDGS_WEB_ENGINES = ("brave", "duckduckgo", "mojeek", "startpage", "yahoo")


class SearchFailed(TemporaryError):
    """The engine was blocked, down or unreadable. That says nothing about whether there are results."""


@dataclass(frozen=True, slots=True)
class WebResult:
    url: str
    title: str = ""
    blurb: str = ""
    date: str | None = None


class Ddgs:
    name = "ddgs"

    def __init__(self, settings: SearchSettings, proxy: str | None = None) -> None:
        self._settings = settings
        self._proxy = proxy

    async def search(self, query: str, kind: Kind, limit: int) -> list[WebResult]:
        return await asyncio.to_thread(self._search, query, kind, limit)

    def _search(self, query: str, kind: Kind, limit: int) -> list[WebResult]:
        import ddgs

        options: dict[str, Any] = {"region": self._settings.region, "max_results": limit}
        try:
            client = ddgs.DDGS(proxy=self._proxy, timeout=max(1, round(self._settings.timeout_seconds)))
            if kind == "news":
                # Its dates are left out: one backend turns "5 hours ago" into five days ago.
                return _hits(client.news(query, timelimit="m", **options), "url", "body")
            # Named, since its default asks the encyclopedias too. Shuffled, to spread the load as its default does.
            engines = ",".join(random.sample(_DDGS_WEB_ENGINES, len(_DDGS_WEB_ENGINES)))
            return _hits(client.text(query, timelimit="y", backend=engines, **options), "href", "body")
        # ddgs passes on whatever its scrapers raise, and gives the same error for a block as for no results.
        except Exception as error:
            said = str(error).replace(self._proxy, "the proxy") if self._proxy else str(error)
            raise SearchFailed(f"ddgs was blocked or found nothing ({' '.join(said.split())[:120]})") from None


class Searxng:
    name = "searxng"

    def __init__(self, settings: SearchSettings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self._session = session

    async def search(self, query: str, kind: Kind, limit: int) -> list[WebResult]:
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
        if answer.get("unresponsive_engines") and all(map(_only_from_encyclopedias, answer["results"])):
            raise SearchFailed(f"SearXNG's engines did not answer: {str(answer['unresponsive_engines'])[:160]}")
        return _hits(answer["results"], "url", "content", "publishedDate")

    async def _ask(self, parameters: dict[str, str]) -> Any:
        try:
            async with (
                asyncio.timeout(self._settings.timeout_seconds),
                self._session.get(f"{self._settings.base_url}/search", params=parameters) as response,
            ):
                log_reply(response.status, await response.read())
                if response.status != 200:
                    hint = ". Is `json` among search.formats in its settings.yml?" if response.status == 403 else ""
                    raise SearchFailed(f"SearXNG answered {response.status}{hint}", retry_after(response.headers))
                return await response.json(content_type=None)
        except (aiohttp.ClientError, OSError) as error:
            raise SearchFailed(f"SearXNG could not be reached ({type(error).__name__})") from None
        except ValueError:
            raise SearchFailed("SearXNG answered with something other than JSON, such as a challenge page") from None


class PoliteSearch:
    """Wraps an engine with a rate limit and retries."""

    def __init__(self, engine: Ddgs | Searxng, settings: SearchSettings) -> None:
        scrapes = engine.name == Ddgs.name
        at_once = settings.concurrency or (2 if scrapes else 8)
        per_minute = settings.requests_per_minute or (30 if scrapes else None)
        self.name = engine.name
        self._engine = engine
        self._waits = settings.retry_seconds
        # Held through the retries too, so that a struggling engine is not handed the next query meanwhile.
        self._slots = asyncio.Semaphore(at_once)
        self._limit = RateLimit(60 / per_minute if per_minute else 0)
        self._failures_in_a_row: dict[Kind, list[str]] = {"web": [], "news": []}

    async def search(self, query: str, kind: Kind, limit: int) -> list[WebResult]:
        """Pages from the past year, or news from the past month, best first. Raises `SearchFailed`."""
        async with self._slots:
            if len(failures := self._failures_in_a_row[kind]) >= _FAILURES_BEFORE_GIVING_UP:
                raise SearchFailed(failures[-1])
            try:
                hits: list[WebResult] = await retrying_async(self._waits)(self._search_once, query, kind, limit)
            except SearchFailed as failure:
                failures.append(str(failure))
                raise
            failures.clear()
            return hits[:limit]

    async def _search_once(self, query: str, kind: Kind, limit: int) -> list[WebResult]:
        await self._limit.wait_async()
        return await self._engine.search(query, kind, limit)


def _only_from_encyclopedias(row: Any) -> bool:
    engines = (row.get("engines") or [row.get("engine")]) if isinstance(row, dict) else []
    return isinstance(engines, list) and set(map(str, engines)) <= _ENCYCLOPEDIAS


def _hits(rows: Iterable[Any], url: str, blurb: str, date: str = "") -> list[WebResult]:
    hits: dict[str, WebResult] = {}
    for row in rows:
        if isinstance(row, dict) and (address := _text(row.get(url)).partition("#")[0]):
            day = re.match(r"\d{4}-\d\d-\d\d", _text(row.get(date)))
            title, said = _text(row.get("title"))[:300], _text(row.get(blurb))[:1000]
            hits.setdefault(address, WebResult(address, title, said, day[0] if day else None))
    return list(hits.values())


def _text(value: object) -> str:
    return " ".join(valid_text(value).split()) if isinstance(value, str) else ""
