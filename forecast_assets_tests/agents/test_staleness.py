import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.context.corpus import search
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.forecasters import search_changes
from forecast_assets.store.tables.forecasts import FORECASTS
from forecast_assets_tests.agents.conftest import page

NEWS = page("Ferry sailings to resume. The operator has set a date.", -1)
PANEL = '[strategies.panel]\nkind = "ensemble"\nmembers = ["agent", "direct"]'


def imported(lab, *pages):
    with lab.home.store.transaction("documents", "test") as transaction:
        add_documents(lab.home, pages, transaction)
    refresh_cases(lab.home)
    return transaction.id


@pytest.fixture
def repeats(monkeypatch):
    """The lookups that are made again."""
    made, real = [], search_changes.repeated
    monkeypatch.setattr(search_changes, "repeated", lambda *given: made.append(given[1]) or real(*given))
    return made


def test_a_forecast_is_stale_when_its_searches_change_and_only_then(lab, repeats):
    lab.configure(PANEL)
    lab.run("panel")
    imported(lab, NEWS | {"captured_at": page("", 1)["captured_at"], "text": "Ferry sailings resumed."})
    assert (repeats, lab.excluded("m/agent")) == ([], {})

    # It moves every score, and no hit.
    imported(lab, page("Pears ripen late. Growers wait.", -4))
    assert (sorted(repeats), lab.excluded("m/agent")) == (["read", "read", "search", "search"], {})
    imported(lab, page("Plums ripen too.", 5))
    assert len(repeats) == 4

    transaction = imported(lab, NEWS)
    assert lab.answers("m/agent", "stale") == {"ferry": True, "bridge": False}
    assert [lab.excluded(f"m/{name}") for name in ("agent", "direct", "panel")] == [
        {"ferry": "stale"},
        {},
        {"ferry": "member_missing"},
    ]

    lab.home.store.withdraw(transaction)
    refresh_cases(lab.home)
    assert lab.excluded("m/agent") == lab.excluded("m/panel") == {}

    imported(lab, NEWS)
    again = lab.run("agent")
    assert (again.answered, again.cached_calls, again.paid_calls) == (1, 1, 2)
    files = len(lab.home.store.files.of(FORECASTS))
    refresh_cases(lab.home)
    assert (lab.excluded("m/agent"), len(lab.home.store.files.of(FORECASTS))) == ({}, files)
    assert lab.home.store.value("SELECT count(*) FROM tool_calls") == 4


def test_a_release_that_ranks_differently_makes_nothing_stale_by_itself(lab, monkeypatch):
    lab.run("agent")
    ranked = search.best_hits
    monkeypatch.setattr(search, "SEARCH_REVISION", search.SEARCH_REVISION + 1)
    monkeypatch.setattr(search, "best_hits", lambda *given: ranked(*given)[::-1])
    refresh_cases(lab.home)
    imported(lab, page("Pears ripen late. Growers wait.", -4))
    assert lab.excluded("m/agent") == {}
    imported(lab, NEWS)
    assert lab.excluded("m/agent") == {"ferry": "stale"}


def test_documents_that_arrive_during_a_run_are_noticed_after_it(lab):
    usual = lab.api.answer

    def importing_meanwhile(body):
        if len(body["messages"]) == 5 and "Question: Ferry" in body["messages"][0]["content"]:
            imported(lab, NEWS)
        return usual(body)

    lab.api.answer = importing_meanwhile
    lab.run("agent")
    refresh_cases(lab.home)
    assert lab.excluded("m/agent") == {"ferry": "stale"}
