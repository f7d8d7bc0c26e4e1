from datetime import datetime

import pytest

from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.errors import ForecastError
from forecast_assets.imports.documents import wikipedia
from forecast_assets.imports.documents.wikipedia import import_current_events, news_items
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.exchanges import Stub, configure

PAGE = """{{Current events|year=2025|month=03|day=1|content=
<!-- All news items below this line
* Not this. -->
'''Disasters and accidents'''
*[[2025 storms|Storms]]
**[[Ferry strike]]
***The [[Ferry|ferries]] stop {{convert|10|km|mi|abbr=on}} off {{ill|Holm|de}}. [https://a.example/1 (''Post'')]
****Two are hurt.<ref>x</ref> [https://a.example/2 (Wire)]
*
;Politics
* A vote is called &amp; held.}}"""
# By day of March, each revision's time and text.
REVISIONS = {
    1: [("2025-03-01T09:00:00Z", "* Ferry late."), ("2025-03-02T09:00:00Z", "* Ferry late.\n* Ferry sunk.")],
    2: [("2025-03-02T08:00:00Z", "* Ferry found."), ("2025-03-09T00:00:00Z", "* Ferry found, as it turned out.")],
    3: [("2025-03-03T08:00:00Z", None)],
}


def revision(request):
    assert "forecast-assets" in request.headers["user-agent"] and request.param("rvdir") == "older"
    _, _, number = request.param("titles").rpartition("/2025_March_")
    if not number.isdigit() or int(number) not in REVISIONS:
        return {"query": {"pages": [{"missing": True}]}}
    found = [
        {"revid": 7, "timestamp": at, "slots": {"main": {"content": text} if text else {"texthidden": True}}}
        for at, text in REVISIONS[int(number)]
        if at <= request.param("rvstart")
    ]
    return {"query": {"pages": [{"revisions": found[-1:]} if found else {"pageid": 1}]}}


@pytest.fixture
def server(home_path, monkeypatch):
    monkeypatch.setattr(wikipedia, "backoffs", lambda *_: [0, 0])
    with Stub({"/w/api.php": revision}) as stub:
        settings = {"wikipedia_url": f"{stub.url}/w/api.php", "wikipedia_gap_seconds": 0}
        stub.home = configure(home_path, {}, imports=settings)
        yield stub


def ask(home):
    add_questions(home, [question("a", as_of=day(1)), question("b", as_of=day(2)), question("c", as_of=day(2.5))])


def test_items_are_plain_text_under_their_topics():
    assert list(news_items(PAGE)) == [
        (("Storms", "Ferry strike"), "The ferries stop 10 km off Holm. (Post)"),
        (("Storms", "Ferry strike"), "Two are hurt. (Wire)"),
        ((), "A vote is called & held."),
    ]
    assert list(news_items("")) == []


def test_each_case_finds_the_pages_as_they_stood_before_it(server, forecast):
    with pytest.raises(ForecastError, match="no cases"):
        import_current_events(server.home)
    ask(server.home)
    out = forecast("import", "wikipedia", "--days", 2).out
    assert "with 3 new texts" in out and "1 pages whose text is hidden" in out and "CC BY-SA" in out

    def found(on):
        return {
            hit.snippet: hit.captured_at.replace(tzinfo=None) for hit in corpus_at(server.home, day(on)).search("ferry")
        }

    assert found(1) == {"Ferry late.": datetime(2025, 3, 1, 9)}
    assert (
        found(2)
        == found(30)
        == found(1) | {"Ferry sunk.": datetime(2025, 3, 2, 9), "Ferry found.": datetime(2025, 3, 2, 8)}
    )
    # Two of the nine pages had not changed between the last two cases.
    assert len(server.requests) == 7
    assert import_current_events(server.home, 2).documents == 0 and len(server.requests) == 7


def test_a_failure_is_retried_or_named_and_what_was_fetched_is_kept(server):
    ask(server.home)
    busy = [HttpResponse(503), {"error": {"code": "maxlag", "info": "Waiting."}}]
    script = iter([*busy, revision, revision, {"error": {"code": "badvalue", "info": "No."}}, HttpResponse.text("<p>")])
    server.routes["/w/api.php"] = lambda request: reply(request) if callable(reply := next(script, revision)) else reply
    with pytest.raises(ForecastError, match=r"badvalue: No.*Kept 2 pages"):
        import_current_events(server.home, 2)
    assert server.home.store.query("SELECT text FROM corpus")[0].to_pylist() == ["Ferry found."]
    with pytest.raises(ForecastError, match="not that of MediaWiki"):
        import_current_events(server.home, 2)
    assert import_current_events(server.home, 2).notes == ["Asked Wikipedia for 5 pages."]
    with pytest.raises(ForecastError, match="--where is not a condition"):
        import_current_events(server.home, where="outcome = 1")


def test_the_pace_is_the_one_that_wikipedia_allows_with_and_without_a_contact(server, home_path, monkeypatch, capsys):
    gaps, real = [], wikipedia.RateLimit
    monkeypatch.setattr(wikipedia, "RateLimit", lambda gap: gaps.append(gap) or real(0))
    ask(server.home)
    address = {"wikipedia_url": f"{server.url}/w/api.php"}
    import_current_events(configure(home_path, {}, imports=address), 0)
    assert "wikipedia_contact" in capsys.readouterr().err
    assert not any(mark in server.requests[-1].headers["user-agent"] for mark in ("@", "http"))
    import_current_events(configure(home_path, {}, imports=address | {"wikipedia_contact": "ada@example.org"}), 3)
    assert "wikipedia_contact" not in capsys.readouterr().err
    assert server.requests[-1].headers["user-agent"].endswith("; ada@example.org)")
    assert 9 < 60 / gaps[0] < 10 and 150 < 60 / gaps[1] < 200
    with pytest.raises(ForecastError, match="your e-mail address"):
        _ = configure(home_path, {}, imports={"wikipedia_contact": "Ada"}).settings
