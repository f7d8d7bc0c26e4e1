import asyncio
from contextlib import suppress

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.context.web.safe_browsing import SafeBrowsing, parse_answer
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.settings.context import SafeBrowsingSettings
from forecast_assets_tests.context.sites import safe_browsing_answer

KEY = "key-that-stays-secret"


@pytest.fixture
def screen(site, monkeypatch):
    monkeypatch.setenv("SAFE_BROWSING_API_KEY", KEY)

    async def run(rounds):
        async with aiohttp.ClientSession() as session:
            client = SafeBrowsing(SafeBrowsingSettings(base_url=site.url), session)
            return [list((await client.screen(urls)).values()) for urls in rounds][-1]

    return lambda *rounds: asyncio.run(run(rounds))


def test_a_listed_host_or_prefix_covers_the_pages_under_it(site, screen):
    site.pages["/urls:search"] = safe_browsing_answer("bad.test/", "mixed.test/files/")
    urls = ["https://www.bad.test/a", "https://notbad.test/", "http://mixed.test/files/x", "http://mixed.test/news"]
    assert screen(urls) == ["unsafe", "safe", "unsafe", "safe"]
    assert site.requests[0].query == {"urls": urls}
    assert site.requests[0].headers["x-goog-api-key"] == KEY


def test_addresses_go_fifty_at_a_time_and_answers_are_remembered(site, screen):
    site.pages["/urls:search"] = safe_browsing_answer()
    urls = [f"https://a.test/{number}" for number in range(60)]
    assert screen(urls, urls) == ["safe"] * 60
    assert [len(request.query["urls"]) for request in site.requests] == [50, 10]


@pytest.mark.parametrize(
    "answer",
    [
        HttpResponse(403, bytes.fromhex("120308ac02")),
        HttpResponse.json({}),
        HttpResponse(),
        HttpResponse(200, b"\x0a\x20short"),
        HttpResponse(reset=True),
        safe_browsing_answer("another.test/"),
    ],
)
def test_a_doubtful_answer_is_unchecked_and_never_safe(site, screen, answer, capsys):
    site.pages["/urls:search"] = answer
    assert screen(["https://a.test/"]) == ["unchecked"]
    assert KEY not in capsys.readouterr().err


def test_without_a_key_nothing_is_sent(site, screen, monkeypatch):
    monkeypatch.delenv("SAFE_BROWSING_API_KEY")
    assert screen(["https://a.test/"]) == ["unchecked"]
    assert site.requests == []


@given(st.binary(max_size=40))
def test_any_bytes_are_an_answer_or_a_value_error(body):
    with suppress(ValueError):
        threats, seconds = parse_answer(body)
        assert all(threats)
        assert seconds >= 0
