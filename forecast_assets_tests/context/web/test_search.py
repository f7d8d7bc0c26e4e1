import asyncio

import aiohttp
import ddgs
import pytest
from ddgs.exceptions import DDGSException

from forecast_assets.context.web.search import Ddgs, PoliteSearch, SearchFailed, Searxng, WebResult
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.settings.context import SearchSettings

ENCYCLOPEDIA = {"url": "https://encyclopedia.test/", "engines": ["wikipedia"]}
FOUND = HttpResponse.json({"results": [{"url": "https://a.test/"}]})


def searxng(site, *queries, kind="web", retries=0):
    async def run():
        settings = SearchSettings(base_url=site.url, retry_seconds=[0] * retries, concurrency=1)
        async with aiohttp.ClientSession() as session:
            engine = PoliteSearch(Searxng(settings, session), settings)
            return await asyncio.gather(*(engine.search(query, kind, 2) for query in queries), return_exceptions=True)

    return asyncio.run(run())


def test_searxng_results_are_tidied_and_each_address_counts_once(site):
    rows = [
        {"url": "https://a.test/1", "title": "One\n line", "content": "Blurb", "publishedDate": "2026-01-02T10:00:00"},
        {"url": "https://a.test/1#top"},
        {"title": "no address"},
        None,
        {"url": "https://a.test/2", "title": 7, "publishedDate": None},
        {"url": "https://a.test/3"},
    ]
    site.pages["/search"] = HttpResponse.json({"results": rows, "unresponsive_engines": [["brave", "CAPTCHA"]]})
    assert searxng(site, "!!g ferry :de", kind="news") == [
        [WebResult("https://a.test/1", "One line", "Blurb", "2026-01-02"), WebResult("https://a.test/2")]
    ]
    assert [site.requests[0].param(name) for name in ("q", "format", "categories")] == ["g ferry de", "json", "news"]


def test_finding_nothing_is_an_empty_list(site):
    site.pages["/search"] = HttpResponse.json({"results": [], "unresponsive_engines": []})
    assert searxng(site, "ferry") == [[]]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (HttpResponse(429), "429"),
        (HttpResponse(403), "search.formats"),
        (HttpResponse.text("<html>Are you a robot?</html>"), "other than JSON"),
        (HttpResponse.json({"results": [], "unresponsive_engines": [["brave", "CAPTCHA"]]}), "CAPTCHA"),
        (HttpResponse.json({"results": [ENCYCLOPEDIA], "unresponsive_engines": [["brave", "CAPTCHA"]]}), "CAPTCHA"),
        (HttpResponse.json({"error": "x"}), "no list"),
        (HttpResponse(reset=True), "could not be reached"),
    ],
)
def test_being_blocked_is_an_error(site, answer, said):
    site.pages["/search"] = answer
    (failure,) = searxng(site, "ferry")
    assert isinstance(failure, SearchFailed)
    assert said in str(failure)


def test_a_passing_block_is_retried(site):
    site.pages["/search"] = lambda _: FOUND if len(site.requests) > 2 else HttpResponse(429)
    assert searxng(site, "ferry", retries=2) == [[WebResult("https://a.test/")]]


def test_a_lasting_block_ends_the_asking(site):
    site.pages["/search"] = HttpResponse(429)
    assert all(isinstance(answer, SearchFailed) for answer in searxng(site, *["ferry"] * 30))
    assert len(site.requests) == 10


class FakeDdgs:
    def __init__(self, proxy, timeout):
        pass

    def text(self, query, *, region, timelimit, max_results, backend="auto"):
        if query == "blocked":
            if {"auto", "wikipedia", "grokipedia"} & set(backend.split(",")):
                return [{"title": "Ferry", "href": "https://encyclopedia.test/", "body": ""}]
            raise DDGSException("No results found.")
        return [{"title": f"{region} {timelimit} {max_results}", "href": "https://a.test/", "body": query}]

    def news(self, query, **_):
        return [{"date": "2026-01-02T00:00:00", "title": "News", "body": query, "url": "https://b.test/"}]


def test_ddgs_gives_pages_and_news_and_its_no_results_is_an_error(monkeypatch):
    monkeypatch.setattr(ddgs, "DDGS", FakeDdgs)
    engine = Ddgs(SearchSettings())
    assert asyncio.run(engine.search("ferry", "web", 10)) == [WebResult("https://a.test/", "us-en y 10", "ferry")]
    assert asyncio.run(engine.search("ferry", "news", 10)) == [WebResult("https://b.test/", "News", "ferry")]
    with pytest.raises(SearchFailed, match="blocked or found nothing"):
        asyncio.run(engine.search("blocked", "web", 10))
