import asyncio
import gzip
import time
import tracemalloc
import zlib

import pytest

from forecast_assets.context.web.fetcher import Fetcher, PageDropped
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.settings.context import FetchSettings
from forecast_assets_tests.context.sites import Resolver, Site

HELLO = HttpResponse.text("hello")


def fetch(site, *paths, resolver=None, **settings):
    """Each page's body, or why it was dropped. A bare path is on news.test, which is allowed."""

    async def one(fetcher, path):
        try:
            return (await fetcher.fetch(path if "://" in path else f"http://news.test:{site.port}{path}")).body
        except PageDropped as dropped:
            return dropped.reason

    async def run():
        chosen = FetchSettings(**{"allow_hosts": ["news.test"], "host_delay_seconds": 0} | settings)
        async with Fetcher(chosen, resolver or Resolver()) as fetcher:
            return await asyncio.gather(*(one(fetcher, path) for path in paths))

    return asyncio.run(run())


def redirect(to):
    return HttpResponse(302, headers={"Location": to})


def encoded(body, encoding):
    return HttpResponse(200, body, "text/html", {"Content-Encoding": encoding})


def test_it_connects_to_the_address_that_it_checked_and_says_who_it_is(site):
    site.pages["/a"], resolver = HELLO, Resolver()
    assert fetch(site, "/a", resolver=resolver) == [b"hello"]
    assert resolver.asked == ["news.test"]
    assert site.requests[-1].headers["host"] == f"news.test:{site.port}"
    assert site.requests[-1].headers["user-agent"].startswith("forecast-assets/")


@pytest.mark.parametrize("host", ["127.0.0.1", "inner.test", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"])
def test_a_private_host_gets_no_request_directly_or_by_redirect(site, host):
    with Site() as inner:
        inner.pages["/secret"] = HELLO
        target = f"http://{host}:{inner.port}/secret"
        site.pages["/a"] = redirect(target)
        assert fetch(site, target, "/a") == ["private_address"] * 2
        site.pages["/robots.txt"] = redirect(target)
        assert fetch(site, "/b") == ["private_address"]
        assert inner.requests == []


def test_redirects_are_followed_up_to_a_limit_and_only_on_the_web(site):
    site.pages |= {"/1": redirect("2"), "/2": redirect("/3"), "/3": HELLO, "/loop": redirect("/loop")}
    site.pages |= {"/file": redirect("file:///etc/hosts"), "/broken": redirect("http://[")}
    found = fetch(site, "/1", "/loop", "/file", "/broken", max_redirects=2)
    assert found == [b"hello", "too_many_redirects", "bad_address", "bad_address"]
    assert site.paths.count("/loop") == 3


def test_robots_is_read_once_and_obeyed_after_redirects_too(site):
    rules = "\ufeffUser-agent: forecast-assets\nDisallow: /private\n\nUser-agent: search\nDisallow: /\n"
    site.pages |= {"/robots.txt": HttpResponse.text(rules), "/a": HELLO, "/private": HELLO, "/b": redirect("/private")}
    assert fetch(site, "/a", "/private", "/b") == [b"hello", "robots", "robots"]
    assert sorted(site.paths) == ["/a", "/b", "/robots.txt"]


@pytest.mark.parametrize(("status", "expected"), [(404, b"hello"), (503, "robots_unavailable")])
def test_a_missing_robots_file_allows_and_a_failing_one_does_not(site, status, expected):
    site.pages |= {"/robots.txt": HttpResponse(status), "/a": HELLO}
    assert fetch(site, "/a") == [expected]


def test_one_host_gets_only_so_many_requests_at_once(site):
    site.seconds = 0.03
    assert fetch(site, *(f"/{n}" for n in range(12)), per_host=3) == ["http_404"] * 12
    assert site.most_at_once <= 3


@pytest.mark.parametrize(("robots", "delay"), [("", 0.05), ("User-agent: *\nCrawl-delay: 0.05", 0)])
def test_requests_to_one_host_are_spaced_out(site, robots, delay):
    site.pages["/robots.txt"] = HttpResponse.text(robots)
    started = time.monotonic()
    fetch(site, *(f"/{n}" for n in range(6)), per_host=6, host_delay_seconds=delay)
    # A floor that no machine is fast enough to break.
    assert time.monotonic() - started >= 5 * 0.05


def test_each_bad_page_has_its_reason_and_costs_no_other(site):
    pages = {
        "too_large": HttpResponse.text("x" * 2000),
        "not_text": HttpResponse(200, b"%PDF", "application/pdf"),
        "http_503": HttpResponse(503),
        "unreachable": HttpResponse(reset=True),
        "bad_encoding": encoded(b"\xff\xff not gzip", "gzip"),
        "timed_out": HttpResponse(delay=600),
    }
    site.pages |= {f"/{reason}": page for reason, page in pages.items()} | {"/a": HELLO}
    assert fetch(site, *site.pages, max_bytes=1000, timeout_seconds=2) == [*pages, b"hello"]


def test_compressed_pages_are_unpacked_but_never_past_the_limit(site):
    site.pages = {
        "/gzip": encoded(gzip.compress(b"hello"), "gzip"),
        "/deflate": encoded(zlib.compress(b"hello"), "deflate"),
        "/bare": encoded(zlib.compress(b"hello", wbits=-15), "deflate"),
        "/bomb": encoded(gzip.compress(bytes(50_000_000)), "gzip"),
    }
    tracemalloc.start()
    found = fetch(site, *site.pages, max_bytes=100_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [b"hello"] * 3 + ["too_large"]
    assert peak < 10_000_000


def test_a_proxy_is_used_only_when_the_settings_name_it(site, monkeypatch):
    with Site() as proxy:
        site.pages["/a"], proxy.pages["/a"] = HELLO, HttpResponse.text("proxied")
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        assert fetch(site, "/a") == [b"hello"]
        assert proxy.requests == []
        assert fetch(site, "/a", f"http://inner.test:{site.port}/a", proxy=proxy.url) == [b"proxied", "private_address"]
