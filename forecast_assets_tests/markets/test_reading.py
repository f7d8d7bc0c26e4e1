"""Prices, domains, ladders and each exchange's traps, on invented records."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.markets.domains import domain_of
from forecast_assets.markets.exchange import from_book
from forecast_assets.markets.kalshi import Kalshi, markets_of
from forecast_assets.markets.ladders import rungs_of
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.metaculus import Metaculus
from forecast_assets.markets.polymarket import Polymarket
from forecast_assets.settings.capture import DOMAINS
from forecast_assets_tests.exchanges import (
    kalshi_market,
    kalshi_page,
    manifold_market,
    metaculus_post,
    polymarket_market,
    soon,
)


def one(exchange, record):
    (listing,) = exchange(None).read(record)
    return listing


@pytest.mark.parametrize(
    ("book", "price", "flag"),
    [
        ((0.41, 0.44, 0.9), 0.41 / 0.97, None),
        ((0, 1, 0), None, "empty_book"),
        ((0, 0, 0), None, "empty_book"),
        ((0, 1, 0.37), 0.37, "empty_book"),
        ((0.6, 1, 0), None, "one_sided"),
        ((0, 0.03, 0.02), 0.02, "one_sided"),
        ((0, 0.03, 0.5), None, "one_sided"),
        ((0.01, 0.99, 0), None, "wide_spread"),
        ((0.2, 0.6, 0), 1 / 3, "wide_spread"),
        ((0.5, 0.4, 0), 0.5 / 1.1, "crossed"),
        ((None, None, None), None, "no_quote"),
    ],
)
def test_price_rule(book, price, flag):
    quote = from_book(*book)
    assert (quote.price, quote.flag) == (pytest.approx(price), flag)


@given(*[st.none() | st.integers(0, 1000).map(lambda n: n / 1000)] * 3)
def test_no_book_is_ever_certain_and_a_thin_one_invents_no_price(bid, ask, last):
    quote = from_book(bid, ask, last)
    assert quote.price is None or 0 < quote.price < 1
    if not (bid and ask and bid < 1 and ask < 1):
        assert quote.flag and quote.price in (None, last)


@pytest.mark.parametrize(
    ("status", "result", "expected"),
    [
        ("finalized", "yes", "yes"),
        ("finalized", "no", "no"),
        ("finalized", "scalar", "scalar"),
        ("finalized", "", "pending"),
        ("determined", "yes", "pending"),
        ("disputed", "yes", "disputed"),
        ("amended", "no", "disputed"),
        ("something_new", "yes", "pending"),
    ],
)
def test_kalshi_only_finalized_is_final(status, result, expected):
    market = one(Kalshi, kalshi_market(status=status, result=result))
    assert (market.settlement.status, market.is_open) == (expected, False)


def test_kalshi_siblings_with_one_title_get_their_own_questions():
    page = kalshi_page(kalshi_market(), kalshi_market("KXFERRY-T9", yes_sub_title="Above 9"))
    markets = [one(Kalshi, record) for record in markets_of(page["events"][0])]
    assert [m.question for m in markets] == [f"How many ferry crossings? — Above {n}" for n in (5, 9)]
    assert (markets[0].volume, markets[0].rules) == (812.5, "The harbour's log decides.")


def test_kalshi_times_and_fields_that_mean_nothing():
    record = kalshi_market(open_time="0001-01-01T00:00:00Z", close_time="2027-02-01T04:59:00.12Z")
    market = one(Kalshi, record | {"yes_bid": 99, "liquidity_dollars": "0.0000"})
    assert (market.opened_at, market.close_at) == (None, datetime(2027, 2, 1, 4, 59, 0, 120000, tzinfo=UTC))
    assert market.quote.bid == 0.41
    assert (
        Kalshi(None).read(kalshi_market("KXMVECOMBO-1")) == Kalshi(None).read(kalshi_market(market_type="scalar")) == []
    )


def test_manifold_takes_the_word_and_the_probability():
    assert one(Manifold, manifold_market()).quote.price == 0.71
    lost = one(Manifold, manifold_market(isResolved=True, resolution="NO", resolutionProbability=0.93))
    assert (lost.settlement.status, lost.settlement.value) == ("no", None)
    assert Manifold(None).read(manifold_market(outcomeType="PSEUDO_NUMERIC")) == []
    assert one(Manifold, manifold_market(closeTime=8e15)).close_at is None


@pytest.mark.parametrize(("closed", "earliest"), [(1.7e12, "2023-11-14"), (1.8e12, None)])
def test_a_manifold_market_closed_before_its_resolution_counts_as_public_from_its_close(closed, earliest):
    record = manifold_market(isResolved=True, resolution="YES", closeTime=closed, resolutionTime=1.75e12)
    settlement = one(Manifold, record).settlement
    assert (settlement.earliest_at and f"{settlement.earliest_at:%F}") == earliest
    assert f"{settlement.resolved_at:%F}" == "2025-06-15"


def test_manifold_rich_text_rules():
    paragraph = {"type": "paragraph", "content": [{"type": "text", "text": "By noon."}]}
    assert one(Manifold, manifold_market(description={"content": [paragraph] * 2})).rules == "By noon.\nBy noon."


@pytest.mark.parametrize(
    ("word", "expected"), [("b", ["no", "yes"]), ("CANCEL", ["void"] * 2), ("MKT", ["partial"] * 2)]
)
def test_manifold_choice_with_one_winner(word, expected):
    answers = [{"id": key, "text": key, "probability": 0.5} for key in "ab"]
    record = manifold_market(outcomeType="MULTIPLE_CHOICE", shouldAnswersSumToOne=True, answers=answers)
    listings = Manifold(None).read(record | {"isResolved": True, "resolution": word})
    assert [listing.settlement.status for listing in listings] == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"outcomePrices": '["1", "0"]'}, "yes"),
        ({"outcomePrices": '["1", "0"]', "outcomes": '["No", "Yes"]'}, "no"),
        ({"outcomePrices": '["0.5", "0.5"]'}, "partial"),
        ({"outcomePrices": '["0.9995", "0.0005"]'}, "pending"),
        ({"outcomePrices": '["0", "0"]'}, "pending"),
        ({"outcomePrices": None}, "pending"),
        ({"outcomePrices": '["1", "0"]', "closed": False}, "pending"),
        ({"outcomePrices": '["1", "0"]', "umaResolutionStatus": None}, "pending"),
        ({"outcomePrices": '["1", "0"]', "umaResolutionStatus": "settled"}, "pending"),
        ({"outcomePrices": '["1", "0"]', "umaResolutionStatus": "disputed"}, "disputed"),
        ({"outcomePrices": '["0", "1"]', "umaResolutionStatus": None, "resolutionStatus": "resolved"}, "no"),
    ],
)
def test_polymarket_settlements(fields, expected):
    record = polymarket_market(closed=True, umaResolutionStatus="resolved", closedTime="2026-12-02 08:15:00+00")
    settlement = one(Polymarket, record | fields).settlement
    assert settlement.status == expected
    assert settlement.resolved_at in (None, datetime(2026, 12, 2, 8, 15, tzinfo=UTC))


def test_polymarket_outcomes_that_are_not_yes_then_no():
    assert one(Polymarket, polymarket_market(outcomes='["Over", "Under"]')).question.endswith(
        "Over (YES) or Under (NO)"
    )
    reversed_book = one(Polymarket, polymarket_market(outcomes='["No", "Yes"]')).quote
    assert (reversed_book.bid, reversed_book.ask) == (0.68, 0.7)


def test_polymarket_missing_fields():
    bare = polymarket_market(bestBid=None, bestAsk=None, endDate=None, outcomePrices='["0.5", "0.5"]')
    market = one(Polymarket, bare)
    assert (market.quote.price, market.quote.flag, market.close_at) == (None, "empty_book", None)
    assert one(Polymarket, bare | {"outcomePrices": None}).quote.price is None


def test_metaculus_ids_closes_and_withheld_values():
    post = one(Metaculus, metaculus_post(actual_close_time="2020-01-01T00:00:00Z"))
    assert (post.key, post.close_at, post.is_open, post.quote.price) == ("70001", soon(), True, 0.3)
    assert not one(Metaculus, metaculus_post(status="upcoming") | {"status": "approved"}).is_open
    hidden = one(Metaculus, metaculus_post(aggregations={"recency_weighted": {"latest": None}}))
    assert (hidden.quote.price, hidden.quote.flag) == (None, "withheld")
    chosen = {
        "default_aggregation_method": "unweighted",
        "aggregations": {"unweighted": {"latest": {"centers": [0.8]}}},
    }
    assert one(Metaculus, metaculus_post(**chosen)).quote.price == 0.8
    assert Metaculus(None).read({"id": 1, "notebook": {"id": 2}}) == []


@pytest.mark.parametrize(
    ("word", "expected"),
    [("yes", "yes"), ("no", "no"), ("annulled", "void"), ("ambiguous", "void"), (None, "withheld")],
)
def test_metaculus_settlements(word, expected):
    assert one(Metaculus, metaculus_post(status="resolved", resolution=word)).settlement.status == expected


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize(
    ("exchange", "record"),
    [
        (Kalshi, kalshi_market()),
        (Manifold, manifold_market()),
        (Polymarket, polymarket_market()),
        (Metaculus, metaculus_post()),
    ],
)
@given(data=st.data())
def test_a_damaged_record_is_read_or_refused_and_never_settles(exchange, record, data):
    damaged = record | {data.draw(st.sampled_from(sorted(record))): data.draw(_JSON)}
    with suppress(ValueError):
        for listing in exchange(None).read(damaged):
            assert listing.settlement.status == "pending"
            assert listing.quote.price is None or 0 <= listing.quote.price <= 1


@pytest.mark.parametrize(
    ("topics", "title", "domain"),
    [
        (("Climate and Weather",), "Will the president visit?", "Climate & Weather"),
        (("Elections",), "", "Politics"),
        (("Financials",), "", "Finance"),
        (("Crypto",), "", "Finance"),
        (("Science and Technology",), "", "Science & Technology"),
        (("Mentions",), "Will the Fed cut interest rates?", "Economics"),
        ((), "Will the world see me tidy my room?", "Other"),
        *(((domain,), "", domain) for domain in DOMAINS),
    ],
)
def test_domains(topics, title, domain):
    assert domain_of(topics, title) == domain


@pytest.mark.parametrize(
    ("questions", "order"),
    [
        (["Gas in 2026 above $3.50?", "Gas in 2026 above $4?"], 1),
        (["BTC over $900k?", "BTC over $1m?"], 1),
        (["Low of -5° or above?", "Low of 2° or above?"], 1),
        (["Seats: 1,000+", "Seats: 2,000+"], 1),
        (["Turnout below 40%?", "Turnout below 50%?"], -1),
        (["IPO? — Before May 1, 2026", "IPO? — Before Jun 1, 2026"], -1),
        (["Rome wins by over 1.5", "Milan wins by over 2.5"], None),
        (["Exactly 3 cuts?", "Exactly 4 cuts?"], None),
        (["Between 3 and 4?", "Between 5 and 6?"], None),
        (["Will it not be above 3?", "Will it not be above 4?"], None),
        (["Above 3 on day 1?", "Above 3 on day 2?"], None),
        (["Above 3?", "Above 3?"], None),
    ],
)
def test_ladders(questions, order):
    listings = [one(Manifold, manifold_market(question=question)) for question in questions]
    rungs = rungs_of([listing.question for listing in listings], [listing.close_at for listing in listings])
    assert (rungs and (1 if rungs[1] > rungs[0] else -1)) == order
