"""The adapters on real recorded replies."""

import json
from datetime import UTC, datetime

import pytest

from forecast_assets.markets.domains import domain_of
from forecast_assets.markets.kalshi import Kalshi, markets_of
from forecast_assets.markets.ladders import rungs_of
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.metaculus import Metaculus
from forecast_assets.markets.polymarket import Polymarket


@pytest.fixture
def recording(shared):
    return lambda name: json.loads((shared / "data" / "api" / f"{name}.json").read_bytes())


def read(exchange, records):
    return [listing for record in records for listing in exchange(None).read(record)]


def settlements(listings):
    return [(listing.settlement.status, listing.settlement.value) for listing in listings]


def test_kalshi_open_markets(recording):
    markets = read(Kalshi, recording("kalshi/markets_open")["markets"])
    assert [m.quote.price for m in markets] == pytest.approx([0.40 / 0.99, 0.59 / 0.99, 0.24 / 0.99])
    assert [m.question for m in markets[:2]] == [f"Indiana vs Phoenix winner? — {t}" for t in ("Phoenix", "Indiana")]
    assert (markets[0].volume, markets[0].close_at) == (1883.84, datetime(2026, 7, 24, 2, tzinfo=UTC))
    assert all(m.is_open and m.rules for m in markets)


def test_kalshi_event(recording):
    dallas, tampa = read(Kalshi, markets_of(recording("kalshi/event_nested")["event"]))
    assert dallas.event_key == tampa.event_key == "KXNFLGAME-26OCT08TBDAL"
    assert dallas.exclusive and dallas.question.endswith("(Oct 8)) — Dallas")
    assert domain_of(dallas.topics, dallas.event_title) == "Sports"


def test_kalshi_combos_are_left_out(recording):
    assert read(Kalshi, recording("kalshi/markets_combo")["markets"]) == []


def test_kalshi_settlements(recording):
    markets = read(Kalshi, recording("kalshi/markets_settled")["markets"])
    assert settlements(markets) == [("yes", None), ("no", None), ("scalar", 0.49), ("scalar", 0.51), ("no", None)]
    assert markets[0].settlement.resolved_at == datetime(2026, 8, 6, 23, 3, 11, 967360, tzinfo=UTC)
    assert not any(m.is_open for m in markets)


def test_manifold_search(recording):
    running, settled = read(Manifold, recording("manifold/search_markets"))
    assert (running.is_open, running.traders, running.rules) == (True, 32, None)
    assert running.quote.price == pytest.approx(0.860249)
    assert running.close_at == datetime(2026, 10, 30, 16, tzinfo=UTC)
    assert (settled.is_open, settled.settlement.status) == (False, "yes")


def test_manifold_settlements_ignore_the_last_price(recording):
    markets = read(Manifold, recording("manifold/markets_resolved_2022"))
    assert [status for status, _ in settlements(markets)] == ["yes", "yes", "no", "no", "void", "partial"]
    assert [value for _, value in settlements(markets)] == [None] * 5 + [0.33]


def test_manifold_answers_settle_while_their_market_is_open(recording):
    answers = read(Manifold, [recording("manifold/market_multiple_choice")])
    assert [(a.is_open, a.settlement.status) for a in answers] == [(False, "yes")] * 2 + [(True, "pending")] * 2
    assert rungs_of([a.question for a in answers], [a.close_at for a in answers]) == [4.0, 4.1, 4.6, 4.7]


def test_polymarket_open_markets(recording):
    album, taiwan = read(Polymarket, recording("polymarket/markets_open"))
    assert album.event_key == taiwan.event_key == "23784"
    assert (album.quote.price, album.exclusive, album.is_open) == (pytest.approx(0.5 / 0.98), False, True)
    assert album.rules.startswith("This market will resolve")


def test_polymarket_missing_bid(recording):
    quotes = [m.quote for m in read(Polymarket, recording("polymarket/events_open")[0]["markets"])]
    assert [q.flag for q in quotes] == [None, None, "one_sided"]
    assert [q.price for q in quotes] == pytest.approx([0.12 / 0.99, 0.001 / 0.999, 0.001])


def test_polymarket_settlements(recording):
    markets = read(Polymarket, recording("polymarket/markets_keyset_closed")["markets"])
    assert settlements(markets) == [("yes", None), ("no", None), ("partial", 0.5), ("pending", None), ("pending", None)]
    assert markets[0].settlement.resolved_at == datetime(2026, 9, 10, 14, 17, 22, tzinfo=UTC)
    assert markets[2].question.endswith("Nikita Tszyu (YES) or Ben Mahoney (NO)")


def test_metaculus_binary_posts(recording):
    posts = read(Metaculus, [recording(f"metaculus/post_binary_{state}") for state in ("open", "upcoming", "closed")])
    assert [(p.key, p.is_open, p.quote.price) for p in posts] == [
        ("34519", True, 0.12),
        ("34490", False, None),
        ("34277", False, 0.2),
    ]
    assert settlements(posts) == [("pending", None)] * 3
    assert domain_of(posts[0].topics, posts[0].question) == "Politics"


def test_metaculus_other_kinds(recording):
    assert read(Metaculus, [recording("metaculus/post_discrete")]) == []
    options = read(Metaculus, [recording("metaculus/post_multiple_choice")])
    assert [o.quote.price for o in options] == pytest.approx([0.175777, 0.571499, 0.252723], abs=1e-6)
    assert all(o.exclusive for o in options) and len({o.key for o in options}) == 3
