"""Settlements, and their effect on scores."""

from datetime import UTC

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets.sandbox.world import SOURCES
from forecast_assets_tests.archives import add_forecasts
from forecast_assets_tests.exchanges import column, home_for, manifold_market, metaculus_post, sandboxed

LONG_LIVED = {"follow": {"min_days_to_close": 6}}


def forecast_every_case(played):
    played.go_to(1)
    refresh_cases(played.home)
    add_forecasts(played.home, "me", dict.fromkeys(column(played.home, "SELECT case_id FROM cases"), 0.8))


def scored(played, market):
    return column(played.home, "SELECT outcome FROM scores WHERE market_id = ?", market.market_id)


def test_every_market_settles_as_the_world_says_even_after_months(home_path):
    with sandboxed(home_path, events_per_day=8) as played:
        played.capture(0)
        forecast_every_case(played)
        played.resolve(5, 80)
        home = played.home
        files = len(home.store.written)
        assert not failures(resolve(home))
        assert len(home.store.written) == files
    rows = home.store.rows("FROM case_outcomes")
    assert len(rows) == len(played.asked()) > 50
    for row in rows:
        market = played.world.market(row["market_id"])
        assert row["outcome"] == (None if market.event.void else market.outcome)
        assert (row["resolved_at"].replace(tzinfo=UTC), row["matured"]) == (market.settled_at, True)


@pytest.mark.parametrize("source", SOURCES)
def test_each_kind_of_settlement_has_its_effect_on_scores(home_path, source):
    with sandboxed(home_path, [source], events_per_day=6, capture=LONG_LIVED) as played:
        played.capture(0)
        forecast_every_case(played)
        home, overrule = played.home, played.exchanges.overrule
        undone, changed, disputed, deleted, vanished, void, partial, *_ = played.asked()
        for market in (undone, changed, disputed, deleted):
            overrule(market.market_id, "yes")
        for market, state in ((vanished, "vanished"), (void, "void"), (partial, "partial")):
            overrule(market.market_id, state)
        played.resolve(1)
        assert column(home, "SELECT count(*) FROM scores WHERE outcome = 1 AND NOT matured") == [4]
        reasons = {row["market_id"]: row["excluded"] for row in home.store.rows("FROM case_outcomes")}
        assert reasons[vanished.market_id] == "pending"
        assert {reasons[void.market_id], reasons[partial.market_id]} <= {"void", "partial", "scalar"}

        for market, state in ((undone, "open"), (changed, "no"), (disputed, "disputed"), (deleted, "vanished")):
            overrule(market.market_id, state)
        played.resolve(2)
        assert [scored(played, market) for market in (undone, changed, disputed, deleted)] == [[], [0], [], [1]]
        history = "SELECT status FROM resolutions_history WHERE market_id = ? ORDER BY recorded_at"
        assert column(home, history, undone.market_id) == ["yes", "pending"]
        # The exchange now shows a close that was cut back, and the case still has the scheduled one.
        refresh_cases(home)
        closes = column(home, "SELECT close_at FROM cases WHERE market_id = ?", changed.market_id)
        assert closes == [changed.event.close_at.replace(tzinfo=None)]


def test_only_markets_that_are_due_unlisted_or_lately_settled_are_asked_about(home_path):
    with sandboxed(home_path, ["manifold"], capture={"recheck_days": 10}) as played:
        played.capture(0)
        tracked = [played.world.market(key) for key in column(played.home, "SELECT market_id FROM markets")]

        def asked_on(day):
            played.exchanges.requests.clear()
            played.resolve(day)
            return {r.path.rpartition("/")[2] for r in played.exchanges.requests if "/market/" in r.path}

        assert asked_on(3) == {m.key for m in tracked if min(m.event.close_at, m.settled_at) <= played.home.now()}
        asked_on(25)
        assert asked_on(40) == set()
        # However old the settlement, the open list shows that it was undone.
        played.exchanges.overrule(tracked[0].market_id, "open")
        assert asked_on(41) == {tracked[0].key}
        assert tracked[0].market_id not in column(played.home, "SELECT market_id FROM resolutions")


def test_nothing_matures_until_every_due_market_was_asked(home_path):
    with sandboxed(home_path, ["manifold"]) as played:
        played.capture(0)
        forecast_every_case(played)
        home, broken = played.home, played.asked()[0]
        played.exchanges.interfere = lambda request: FAULTS["500"] if broken.key in request.path else None
        played.go_to(25)
        assert "1 of" in failures(resolve(home))
        assert column(home, "SELECT market_id FROM markets ANTI JOIN resolutions USING (market_id)") == [
            broken.market_id
        ]
        assert column(home, "SELECT DISTINCT matured FROM scores") == [False]
        played.exchanges.interfere = lambda _: None
        played.resolve(25)
        assert column(home, "SELECT DISTINCT matured FROM scores") == [True]


def test_an_outcome_that_was_public_before_the_case_excludes_it(home_path):
    with sandboxed(home_path, ["kalshi"]) as played:
        played.capture(0)
        market = played.asked()[0]
        played.exchanges.overrule(market.market_id, "yes")
        forecast_every_case(played)
        played.resolve(1)
        why = column(played.home, "SELECT excluded FROM case_outcomes WHERE market_id = ?", market.market_id)
        assert why == ["resolved_before_as_of"]


def test_a_settlement_with_no_time_keeps_the_time_at_which_it_was_first_seen(home_path, stub):
    stub.routes["/search-markets"] = lambda request: [] if request.param("beforeTime") else [manifold_market()]
    capture(home := home_for(home_path, "manifold", stub))
    stub.routes = {"/search-markets": [], "/market/abc": manifold_market(isResolved=True, resolution="YES")}
    resolve(home), resolve(home)
    assert column(home, "SELECT resolved_at = known_at FROM resolutions_history") == [True]


def test_a_resolution_that_metaculus_withholds_is_not_undone(home_path, stub, monkeypatch):
    monkeypatch.setenv("METACULUS_TOKEN", "token")
    stub.routes["/posts/"] = lambda request: {"results": [metaculus_post()][int(request.param("offset")) :]}
    capture(home := home_for(home_path, "metaculus", stub))
    for word in ("no", None):
        stub.routes = {"/posts/": {"results": []}, "/posts/70001/": metaculus_post(status="resolved", resolution=word)}
        assert not failures(resolve(home))
        assert column(home, "SELECT outcome FROM resolutions") == [0]
