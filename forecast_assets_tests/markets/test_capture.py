"""A day's capture, and what can go wrong with it."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import SANDBOX_FILE
from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.kalshi import Kalshi
from forecast_assets.markets.resolutions import resolve
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets.sandbox.home import set_clock
from forecast_assets.sandbox.world import START
from forecast_assets_tests.exchanges import (
    column,
    configure,
    home_for,
    kalshi_market,
    kalshi_page,
    manifold_market,
    polymarket_market,
    sandboxed,
    soon,
)


def test_all_four_exchanges_are_recorded_as_the_world_has_them_and_only_once(home_path):
    with sandboxed(home_path, events_per_day=8) as played:
        played.exchanges.page_size = 7
        played.capture(0)
        home, now = played.home, played.home.now()
        files = len(home.store.written)
        assert not failures(capture(home))
        assert len(home.store.written) == files

    open_now = [m for e in played.world.events(now) for m in e.markets if now < min(e.close_at, m.settled_at)]
    rows = home.store.rows(
        "FROM markets JOIN prices USING (market_id) JOIN (SELECT event_id, kind FROM events) USING (event_id)"
    )
    assert {row["market_id"] for row in rows} == {market.market_id for market in open_now}
    assert {row["kind"] for row in rows} == {"mutually_exclusive", "ladder", "non_exclusive"}
    for row in rows:
        market = played.world.market(row["market_id"])
        event = market.event
        assert (row["event_id"], row["domain"], row["kind"]) == (event.event_id, event.domain, event.kind)
        assert (row["close_at"].replace(tzinfo=UTC), row["origin"]) == (event.close_at, "sandbox")
        assert market.rules in row["rules"]
        assert row["price"] == pytest.approx(market.price(now), abs=0.011)


def test_only_a_changed_wording_adds_a_row_and_rules_are_not_asked_for_again(home_path):
    with sandboxed(home_path, ["manifold"], capture={"follow": {"events_per_day": 0}}) as played:
        played.capture(0)
        played.exchanges.requests.clear()
        played.capture(1)
        assert column(played.home, "SELECT count(*) FROM markets_history GROUP BY market_id HAVING count(*) > 1") == []
        assert sum("/market/" in request.path for request in played.exchanges.requests) == 4


def test_rules_are_rationed_per_day_but_followed_markets_always_get_theirs(home_path):
    with sandboxed(home_path, ["manifold"], capture={"rules_per_day": 3, "follow": {"events_per_day": 5}}) as played:
        played.capture(0, 0)
        assert column(played.home, "SELECT count(rules) FROM markets") == [8]
        assert column(played.home, "SELECT count(rules) FROM markets SEMI JOIN followed USING (event_id)") == [5]


def test_a_close_is_put_off_but_never_brought_forward(home_path, stub):
    home = home_for(home_path, "kalshi", stub)
    for days, stored in ((20, 20), (3, 20), (30, 30)):
        stub.routes["/events"] = kalshi_page(kalshi_market(close_time=soon(days).isoformat()))
        capture(home)
        assert column(home, "SELECT close_at FROM markets") == [soon(stored).replace(tzinfo=None)]


def test_a_settled_market_in_an_open_event_is_not_recorded(home_path, stub):
    stub.routes["/events"] = kalshi_page(kalshi_market(), kalshi_market("KXFERRY-T1", status="finalized", result="yes"))
    capture(home := home_for(home_path, "kalshi", stub))
    assert column(home, "SELECT market_id FROM prices") == ["kalshi:KXFERRY-T5"]


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({}, {"1", "2", "3", "4"}),
        ({"max_event_markets": 1}, {"3", "4"}),
        ({"min_volume": 50}, {"1", "2", "4"}),
        ({"domains": ["Sports"]}, {"3"}),
        ({"max_days_to_close": 30}, {"1", "2", "3"}),
        ({"min_days_to_close": 30}, {"4"}),
    ],
)
def test_filters_take_or_leave_whole_events(home_path, stub, filters, kept):
    markets = [
        polymarket_market("1", events=[{"id": "7"}], volumeNum=100),
        polymarket_market("2", events=[{"id": "7"}], volumeNum=0),
        polymarket_market("3", tags=[{"label": "NBA"}], volumeNum=10),
        polymarket_market("4", endDate=soon(400).isoformat()),
    ]
    stub.routes["/markets/keyset"] = {"markets": markets}
    capture(home := home_for(home_path, "polymarket", stub, capture=filters))
    assert set(column(home, "SELECT market_id[12:] FROM prices")) == kept


def test_a_personal_question_with_few_traders_is_not_followed(home_path, stub):
    rows = [manifold_market(f"m{n}", uniqueBettorCount=n) for n in (1, 3, 40)]
    stub.routes["/search-markets"] = lambda request: [] if request.param("beforeTime") else rows
    capture(home := home_for(home_path, "manifold", stub, own={"min_traders": 2}))
    assert column(home, "SELECT market_id FROM markets ORDER BY 1") == ["manifold:m3", "manifold:m40"]
    assert column(home, "SELECT event_id FROM followed") == ["manifold:m40"]


def test_a_malformed_record_is_set_aside_with_its_reason(home_path, stub):
    bad = [kalshi_market("KXFERRY-A", yes_bid_dollars="41"), kalshi_market("KXFERRY-B", close_time="whenever"), None]
    stub.routes["/events"] = kalshi_page(*bad, kalshi_market())
    home = home_for(home_path, "kalshi", stub)
    (attempt,) = capture(home)
    assert (attempt.error, attempt.kept, attempt.rejected) == (None, 1, 3)
    reasons = {row["record_id"]: row["reason"] for row in home.store.rows("FROM rejects")}
    assert "yes_bid_dollars" in reasons["KXFERRY-A"] and "whenever" in reasons["KXFERRY-B"]


@pytest.mark.parametrize(
    "reply",
    [
        {"data": []},
        [],
        {"events": [{"event_ticker": "A", "title": "A", "contracts": []}]},
        kalshi_page({"ticker": "A-1", "status": "active", "yes_bid": 41, "yes_ask": 44}),
        kalshi_page(*(kalshi_market(f"A-{n}", status="trading") for n in range(20))),
        kalshi_page(kalshi_market(), *(kalshi_market(f"A-{n}", yes_ask_dollars=44) for n in range(20))),
    ],
)
def test_a_changed_shape_fails_loudly(home_path, stub, reply):
    stub.routes["/events"] = reply
    home = home_for(home_path, "kalshi", stub)
    assert "shape has changed" in failures(capture(home))
    assert column(home, "SELECT complete FROM capture_attempts") == [False]


def test_a_broken_list_keeps_what_it_got_spares_the_others_and_is_finished_later(home_path):
    with sandboxed(home_path, ["kalshi", "polymarket"]) as played:
        home, exchanges = played.home, played.exchanges
        exchanges.page_size = 5
        exchanges.interfere = lambda request: FAULTS["500"] if request.param("cursor") else None
        assert failures(capture(home)).startswith("kalshi is incomplete: GET /events: HTTP 500")
        assert column(home, "SELECT status FROM capture_days ORDER BY source") == ["incomplete", "complete"]
        assert column(home, "SELECT count(*) FROM events WHERE source = 'kalshi'") == [5]
        assert column(home, "SELECT DISTINCT source FROM followed") == ["polymarket"]

        exchanges.interfere = lambda _: None
        assert [attempt.source for attempt in capture(home, skip_complete=True)] == ["kalshi"]
        assert column(home, "SELECT DISTINCT status FROM capture_days") == ["complete"]
        assert column(home, "SELECT max(n) FROM (SELECT count(*) AS n FROM prices GROUP BY market_id)") == [1]


def test_a_fault_in_one_adapter_spares_the_others(home_path, monkeypatch):
    monkeypatch.setattr(Kalshi, "read", lambda *_: 1 / 0)
    with sandboxed(home_path, ["kalshi", "polymarket"]) as played:
        assert [attempt.error for attempt in capture(played.home)] == ["ZeroDivisionError: division by zero", None]


def test_a_market_whose_rules_cannot_be_read_keeps_its_price_and_waits_for_its_case(home_path):
    with sandboxed(home_path, ["manifold"]) as played:
        played.exchanges.interfere = lambda request: FAULTS["500"] if "/market/" in request.path else None
        assert "rules of 20 followed markets" in failures(capture(played.home))
        assert column(played.home, "SELECT count(*) > 20 FROM prices") == [True] and not played.asked()
        played.exchanges.interfere = lambda _: None
        played.capture(0)
        assert len(played.asked()) == 20


def test_a_run_that_crosses_midnight_records_true_times(home_path):
    with sandboxed(home_path, ["kalshi"], capture={"follow": {"events_per_day": 99}}) as played:
        played.go_to(0, hour=23.9)
        played.exchanges.page_size = 10
        played.exchanges.interfere = lambda request: played.go_to(1, hour=0.1) if request.param("cursor") else None
        capture(played.home)
        played.go_to(2)
        refresh_cases(played.home)
        days = played.home.store.rows(
            "SELECT DISTINCT day(quoted_at) AS quoted, day(as_of) AS asked "
            "FROM cases JOIN prices USING (market_id) ORDER BY 1"
        )
        assert days == [{"quoted": 5, "asked": 6}, {"quoted": 6, "asked": 7}]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be changed here")
@pytest.mark.parametrize("zone", ["AAA-14", "BBB+12"])
def test_the_machines_time_zone_changes_nothing(home_path, stub, monkeypatch, zone):
    stub.routes["/search-markets"] = lambda request: [] if request.param("beforeTime") else [manifold_market()]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        before = datetime.now(UTC).replace(tzinfo=None)
        capture(home := home_for(home_path, "manifold", stub))
        (row,) = home.store.rows("FROM markets JOIN prices USING (market_id) JOIN case_times USING (market_id)")
    time.tzset()
    assert before <= row["quoted_at"] <= datetime.now(UTC).replace(tzinfo=None)
    assert row["opened_at"] == datetime(2025, 10, 9, 8, 53, 20)
    assert row["as_of"] == datetime.combine(row["quoted_at"].date() + timedelta(days=1), datetime.min.time())


def test_metaculus_without_a_token_says_what_it_needs(home_path, stub, monkeypatch):
    monkeypatch.delenv("METACULUS_TOKEN", raising=False)
    assert "METACULUS_TOKEN" in failures(capture(home_for(home_path, "metaculus", stub)))
    assert not stub.requests


def test_sandbox_and_real_data_never_mix(tmp_path, home_path, stub):
    stub.routes["/events"] = kalshi_page(kalshi_market())
    with sandboxed(tmp_path / "sandbox", ["kalshi"]) as played:
        ordinary = configure(home_path, played.exchanges.source_settings)
        assert "base_url is the sandbox" in failures(capture(ordinary))
        assert "is not the sandbox" in failures(capture(home_for(played.home.path, "kalshi", stub)))
        assert column(ordinary, "FROM markets") == column(played.home, "FROM markets") == []
        played.capture(0)
    (played.home.path / SANDBOX_FILE).unlink()
    with pytest.raises(ForecastError, match="holds invented markets"):
        capture(played.home)
    capture(ordinary := home_for(home_path, "kalshi", stub))
    set_clock(home_path, START)
    with pytest.raises(ForecastError, match="holds real markets"):
        resolve(ordinary)
