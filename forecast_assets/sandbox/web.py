"""An imitation web on loopback: a search engine that speaks SearXNG's protocol, and the pages that it finds."""

from collections.abc import Callable, Iterable
from datetime import datetime
from html import escape
from typing import Any

from forecast_assets.sandbox.pages import WebPage, pages_about, unrelated_pages
from forecast_assets.sandbox.server import HttpRequest, HttpResponse, LoopbackServer
from forecast_assets.sandbox.world import World

_ROBOTS = "User-agent: *\nDisallow: /members/\n"
# Results that a real search has too: a page that robots may not read, one that is gone, and one with no article.
_DEAD_ENDS = ("/members/briefing", "/moved/away", "/app")


class ImitationWeb(LoopbackServer):
    """Serves what is public in the world at `now()`."""

    def __init__(self, world: World, now: Callable[[], datetime]) -> None:
        super().__init__()
        self.world, self.now = world, now

    @property
    def context_settings(self) -> dict[str, Any]:
        """The `[context]` table of a home that uses this web and nothing else."""
        return {
            "search": {"base_url": self.url},
            "fetch": {"allow_hosts": [f"127.0.0.1:{self.port}"], "per_host": 8, "host_delay_seconds": 0},
            "embeddings": {"kind": "lexical"},
            # A real key in the usual variable must not send the sandbox's addresses to Google.
            "safe_browsing": {"api_key_env": "FORECAST_SANDBOX_HAS_NO_KEY"},
        }

    def respond(self, request: HttpRequest) -> HttpResponse:
        if request.path == "/robots.txt":
            return HttpResponse.text(_ROBOTS, content_type="text/plain")
        if request.path == "/search":
            return self._search(request)
        if request.path == "/app":
            return HttpResponse.text("<html><body><p>Please enable JavaScript to continue.</p></body></html>")
        now, number = self.now(), [*request.path.split("/"), ""][2]
        about = pages_about(self.world.numbered(int(number)), now) if number.isdecimal() else []
        for page in (*about, *unrelated_pages(now)):
            if page.path == request.path:
                return HttpResponse.text(article_html(page.title, page.paragraphs, page.published))
        return HttpResponse.text("There is no such page.", 404)

    def _search(self, request: HttpRequest) -> HttpResponse:
        if request.param("format") != "json":
            return HttpResponse.text("Forbidden", 403)
        now, query = self.now(), request.param("q")
        pages = [page for event in self.world.mentioned_in(query) for page in pages_about(event, now)]
        if request.param("categories") == "news":
            return HttpResponse.json({"query": query, "results": [self._result(page) for page in pages[:-1]]})
        results = [self._result(page) for page in (*pages, *unrelated_pages(now))]
        results += [{"url": self.url + path, "title": "More on this story", "content": ""} for path in _DEAD_ENDS]
        return HttpResponse.json({"query": query, "results": results, "unresponsive_engines": []})

    def _result(self, page: WebPage) -> dict[str, str]:
        found = {"url": self.url + page.path, "title": page.title, "content": page.paragraphs[0][:120]}
        return found | {"publishedDate": page.published.isoformat()}


def article_html(title: str, paragraphs: Iterable[str], published: datetime) -> str:
    """An article among the menus, scripts and footer that extraction has to leave out."""
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return (
        f"<!doctype html><html><head><title>{escape(title)}</title>"
        f'<meta property="article:published_time" content="{published.isoformat()}">'
        "<script>window.visits = 1;</script></head><body>"
        '<nav><a href="/">Front page</a> <a href="/members/briefing">Subscribe</a></nav>'
        f"<article><h1>{escape(title)}</h1>{body}</article>"
        "<footer>Copyright 2019. Everything on this page is synthetic.</footer></body></html>"
    )
