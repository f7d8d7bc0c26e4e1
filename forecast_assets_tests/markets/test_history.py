"""The adapters' history: lists, scheduled closes, and the last live price before an instant."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.markets import manifold as manifold_module
from forecast_assets.markets.client import Client
from forecast_assets.markets.exchange import ExchangeError
from forecast_assets.markets.kalshi import Kalshi
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.polymarket import Polymarket
from forecast_assets.markets.sources import HISTORY_SOURCES, open_source
from forecast_assets.sandbox.lifelike import LifelikeWorld
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.sandbox.world import START
from forecast_assets.settings.capture import PolymarketSettings, SourceSettings
from forecast_assets_tests.exchanges import QUICK, Stub, kalshi_market, manifold_market, polymarket_market, sandboxed

AS_OF = datetime(2026, 3, 9, tzinfo=UTC)
NOW, HOUR, DAY = int(AS_OF.timestamp()), 3600, 86_400
WEEKS = [START + timedelta(weeks=week) for week in (1, 2, 13)]


@pytest.fixture(scope="module")
def served():
    with Stub() as stub, closing(Client(SourceSettings(base_url=stub.url, attempts=1, **QUICK))) as client:
        yield stub, client


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    world = LifelikeWorld(events_per_day=1, sources=HISTORY_SOURCES)
    with sandboxed(tmp_path_factory.mktemp("history"), world=world, own={"attempts": 1}) as played:
        played.go_to(100)
        played.exchanges.page_size = 20
        yield played


def past(exchange, record):
    (market,) = exchange.read_past(record)
    return market


def price(exchange, market, as_of=AS_OF):
    return exchange.past_prices([market], [as_of])[market.listing.key, as_of]


def seen(price):
    return price.reason or (price.quote.price, price.quote.flag)


def candle(hours, bid, ask, last=None):
    book = {"yes_bid": {"close_dollars": str(bid)}, "yes_ask": {"close_dollars": str(ask)}}
    return book | {"end_period_ts": NOW + hours * HOUR, "price": {"close_dollars": str(last)} if last else {}}


def kalshi_price(served, candles):
    stub, client = served
    rows = [] if candles is None else [{"market_ticker": "A-1", "candlesticks": candles}]
    stub.routes = {"/historical/cutoff": {"market_settled_ts": "2026-01-01T00:00:00Z"}}
    stub.routes["/markets/candlesticks"] = {"markets": rows}
    record = kalshi_market("A-1", open_time="2026-02-01T00:00:00Z", close_time="2026-04-01T00:00:00Z")
    return price(Kalshi(client), past(Kalshi(client), record))


def polymarket_price(served, trades, midpoints, **fields):
    stub, client = served
    stub.routes = {
        "/trades": trades,
        "/batch-prices-history": {"history": {} if midpoints is None else {"1": midpoints}},
    }
    ids = {"conditionId": "0xa", "clobTokenIds": '["1", "2"]', "startDate": "2026-02-01T00:00:00Z"}
    return price(Polymarket(client), past(Polymarket(client), polymarket_market(**ids | fields)))


def bet(seconds, after, **fields):
    when = {"id": f"{seconds} {after}", "createdTime": (NOW + seconds) * 1000}
    return when | {"userId": "ann", "amount": 10, "probBefore": 0.5, "probAfter": after} | fields


def serve_bets(stub, bets):
    def page(request):
        earlier = [bet for bet in bets if bet["createdTime"] < int(request.query["beforeTime"][0])]
        return sorted(earlier, key=lambda bet: -bet["createdTime"])[: int(request.query["limit"][0])]

    stub.routes = {"/bets": page}


def manifold_price(served, bets):
    stub, client = served
    serve_bets(stub, bets)
    market = past(Manifold(client), manifold_market(closeTime=(NOW + 30 * DAY) * 1000))
    prices = Manifold(client).past_prices([market], [AS_OF, AS_OF + timedelta(days=14)])
    return prices["abc", AS_OF]


@pytest.mark.parametrize("name", HISTORY_SOURCES)
def test_a_list_has_all_that_was_open_and_resumes_after_any_page(played, name):
    with open_source(played.home, name) as source:
        pages = list(source.history.past_pages(WEEKS))

        def keys(pages):
            return {market.listing.key for page in pages for market in source.read_past(page.records)}

        assert [page.cursor is None for page in pages] == [False] * (len(pages) - 1) + [True]
        for stop in (0, len(pages) // 2, len(pages) - 2):
            assert keys([*pages[: stop + 1], *source.history.past_pages(WEEKS, pages[stop].cursor)]) == keys(pages)
        assert not source.rejected
        markets = [
            market for event in played.world.events(WEEKS[-1]) if event.source == name for market in event.markets
        ]
        open_then = {m.key for m in markets if any(m.opened_at < as_of < m.known_at for as_of in WEEKS)}
        assert open_then and open_then <= keys(pages)


@pytest.mark.parametrize("name", HISTORY_SOURCES)
def test_a_list_that_breaks_does_not_end(played, name, monkeypatch):
    replies = iter([None] * 2)
    monkeypatch.setattr(played.exchanges, "interfere", lambda _: next(replies, HttpResponse.json([])))
    monkeypatch.setattr(manifold_module, "_PAGE_SIZE", 5)
    cursors = []
    with open_source(played.home, name) as source, pytest.raises(ExchangeError):
        cursors += (page.cursor for page in source.history.past_pages(WEEKS))
    assert None not in cursors


@pytest.mark.parametrize("name", HISTORY_SOURCES)
def test_a_price_does_not_depend_on_what_is_asked_with_it(played, name):
    with open_source(played.home, name) as source:
        history = source.history
        listed = [market for page in history.past_pages(WEEKS[:1]) for market in source.read_past(page.records)]
        markets = [market for market in listed if market.was_trading(WEEKS[0])][:12]
        together = history.past_prices(markets, WEEKS)
        assert any(not price.reason and price.quoted_at < as_of for (_, as_of), price in together.items())
        assert all(price(history, m, as_of) == together[m.listing.key, as_of] for m in markets for as_of in WEEKS)


def test_a_cursor_of_another_list_is_refused(served):
    with pytest.raises(ExchangeError, match="cannot be resumed"):
        next(Polymarket(served[1]).past_pages([AS_OF], "2020-01-06T00:00:00Z/closed=true abc"))


def test_kalshi_skips_combos_and_hourly_ladders_and_finds_an_unlisted_event(served):
    stub, client = served
    series = [{"ticker": "KXMVEX"}, {"ticker": "KXBTC", "frequency": "hourly"}, {"ticker": "A", "frequency": "daily"}]
    old = [kalshi_market(f"A-{n}-1", close_time=f"2026-0{n}-01T00:00:00Z") for n in (5, 4, 1)]
    stub.requests.clear()
    stub.routes = {
        "/series": {"series": series},
        "/events": {"events": [{"event_ticker": "A-5", "title": "Listed"}]},
        "/events/A-4": {"event": {"title": "Unlisted"}},
        "/historical/cutoff": {"market_settled_ts": "2026-06-01T00:00:00Z"},
        "/historical/markets": {"markets": old},
    }
    ((records, cursor),) = Kalshi(client).past_pages([AS_OF])
    assert [past(Kalshi(client), record).listing.event_title for record in records] == ["Listed", "Unlisted"]
    assert cursor is None and len(stub.requests) == 5


@pytest.mark.parametrize(
    ("ticker", "expected", "scheduled"),
    [
        ("A-26APR01", "2026-04-02T03:00:00Z", "2026-04-02 03:00"),
        ("A-26APR01", "2026-04-08T14:00:00Z", "2026-04-02 03:59"),
        ("A-26DEC31-26APR01", "2027-01-01T00:00:00Z", "2026-04-02 03:59"),
        ("A-26APR01", "2026-03-15T14:00:00Z", "2026-04-02 03:59"),
        ("A-26FEB02", "2026-04-08T14:00:00Z", "2026-04-08 14:00"),
        ("A-26FEB31", "2026-02-01T00:00:00Z", "2026-04-08 14:00"),
    ],
)
def test_kalshi_has_one_scheduled_close_whatever_became_of_the_market(ticker, expected, scheduled):
    times = {"open_time": "2026-02-01T00:00:00Z", "latest_expiration_time": "2026-04-08T14:00:00Z"}
    record = kalshi_market(ticker, can_close_early=True, expected_expiration_time=expected, **times)
    early = {"status": "finalized", "result": "yes", "close_time": "2026-03-20T00:00:00Z", "volume_fp": "9e6"}
    still_open, settled = past(Kalshi(None), record), past(Kalshi(None), record | early)
    assert replace(settled.listing, settlement=still_open.listing.settlement) == still_open.listing
    assert f"{settled.listing.close_at:%Y-%m-%d %H:%M}" == scheduled
    assert [settled.why_not_asked(AS_OF + timedelta(days=days)) for days in (0, 11)] == [None, "not_open"]


@pytest.mark.parametrize(
    ("candles", "expected"),
    [
        ([candle(-100, 0.4, 0.44), candle(1, 0.9, 0.91)], (0.416666667, None)),
        ([candle(-1, 0.1, 0.2), candle(0, 0.49, 0.51)], (0.5, None)),
        ([candle(-5, 0.3, 0.32, 0.31), candle(-2, 0.1, 0.9)], (0.31, "last_trade")),
        ([candle(-5, 0.3, 0.32, 0.31), candle(-2, 0.5, 0.9)], "stale_price"),
        ([candle(-30, 0.3, 0.32, 0.31), candle(-2, 0, 1)], "stale_price"),
        ([candle(-200, 0.4, 0.44), candle(1, 0.4, 0.44)], "no_prices"),
        ([candle(-1, 40, 44)], "unreadable_prices"),
        ([{"end_period_ts": NOW}], "unreadable_prices"),
        (["?"], "unreadable_prices"),
        (None, "left_out_of_reply"),
    ],
)
def test_kalshi_needs_a_tight_quote_or_a_recent_trade(served, candles, expected):
    assert seen(kalshi_price(served, candles)) == expected


TRADE = [{"asset": "2", "price": 0.7, "timestamp": NOW - HOUR}]


@pytest.mark.parametrize(
    ("trades", "midpoints", "expected"),
    [
        (TRADE, [{"t": NOW - HOUR, "p": 0.32}, {"t": NOW, "p": 0.34}], (0.32, None)),
        (TRADE, [{"t": NOW - HOUR, "p": 0.5}], (0.3, "last_trade")),
        ([], [{"t": NOW - HOUR, "p": 0.5}], "stale_price"),
        (TRADE, [{"t": NOW - 4 * HOUR, "p": 0.3}, {"t": NOW + 5, "p": 0.3}], "price_hole"),
        (TRADE, [{"t": NOW - HOUR, "p": 30}], "unreadable_prices"),
        ([{"asset": "2"}], [], "unreadable_prices"),
        (TRADE, None, "left_out_of_reply"),
    ],
)
def test_polymarket_confirms_the_midpoint_with_a_trade(served, trades, midpoints, expected):
    assert seen(polymarket_price(served, trades, midpoints)) == expected


def test_polymarket_prices_the_outcome_that_is_called_yes(served):
    swapped = {"outcomes": '["No", "Yes"]', "clobTokenIds": '["2", "1"]'}
    assert seen(polymarket_price(served, TRADE, [{"t": NOW - 9, "p": 0.31}], **swapped)) == (0.31, None)


@pytest.mark.parametrize(
    ("question", "end", "scheduled"),
    [
        ("Truce by June 30?", "2026-05-31T00:00:00Z", "2026-06-30 23:59"),
        ("Truce by June 30?", "2026-06-30T00:00:00Z", "2026-06-30 23:59"),
        ("Truce by June 30?", "2026-07-01T03:59:00Z", "2026-06-30 23:59"),
        ("A ruling on April 2 tariffs?", "2026-06-30T00:00:00Z", "2026-06-30 00:00"),
        ("Will Ann win in 2026?", "2026-05-31T00:00:00Z", "2026-05-31 00:00"),
    ],
)
def test_polymarkets_close_is_the_same_whether_or_not_its_end_date_was_put_right(question, end, scheduled):
    market = past(Polymarket(None), polymarket_market(question=question, startDate="2026-03-01T00:00:00Z", endDate=end))
    assert f"{market.listing.close_at:%Y-%m-%d %H:%M}" == scheduled
    assert (market.why_not_asked(datetime(2026, 6, 8, tzinfo=UTC)) is None) == scheduled.startswith("2026-06-30")


def test_a_trade_from_the_future_stops_the_run_and_drops_no_market(served):
    with pytest.raises(ExchangeError, match="not for the market and the time"):
        polymarket_price(served, [TRADE[0] | {"timestamp": NOW}], [])


def test_polymarkets_other_hosts_follow_a_changed_address():
    def hosts(**fields):
        return [settings.base_url for settings in PolymarketSettings(**fields).for_history()]

    assert hosts() == ["https://clob.polymarket.com", "https://data-api.polymarket.com"]
    assert hosts(base_url="http://localhost:1", data_url="http://localhost:2") == [
        "http://localhost:1",
        "http://localhost:2",
    ]


def test_manifold_ignores_redemptions_and_orders_that_had_not_filled(served):
    fills = [{"amount": 5, "timestamp": (NOW - 30) * 1000}, {"amount": 90, "timestamp": (NOW + 30) * 1000}]
    bets = [
        bet(-9 * DAY, 0.2, userId="bob", amount=95, limitProb=0.2, probBefore=0.2, fills=fills),
        bet(-30, 0.6, amount=-10),
        bet(-20, 0.2, userId="bob", probBefore=0.2, isRedemption=True),
        bet(-10, 0.6, userId="cy", probBefore=0.6, amount=90, limitProb=0.4, fills=fills[1:]),
        bet(0, 0.99, userId="di"),
    ]
    found = manifold_price(served, bets)
    assert (found.quote.price, found.volume, found.traders) == (0.6, 15, 2)
    assert [seen(manifold_price(served, some)) for some in (bets[:1], bets[2:])] == ["stale_price", "no_prices"]


def test_manifold_loses_no_bet_between_pages(served, monkeypatch):
    monkeypatch.setattr(manifold_module, "_PAGE_SIZE", 4)
    found = manifold_price(served, [bet(-1 - n // 3, 0.6, userId=f"user{n}") for n in range(11)])
    assert (found.volume, found.traders) == (110, 11)


def test_an_answer_is_priced_from_its_own_bets_while_it_existed(served):
    stub, client = served
    day = [(NOW + days * DAY) * 1000 for days in range(-9, 9)]
    answers = [
        {"id": "a", "text": "Ann", "createdTime": day[0]},
        {"id": "o", "text": "Other", "createdTime": day[0], "isOther": True},
        {"id": "late", "text": "Cy", "createdTime": day[-1]},
    ]
    about = {"outcomeType": "MULTIPLE_CHOICE", "shouldAnswersSumToOne": True, "closeTime": (NOW + 30 * DAY) * 1000}
    record = manifold_market("m", question="Who sails by March 31, 2026?", **about)
    assert past(Manifold(client), record).listing.rules is None
    markets = Manifold(client).read_past(record | {"answers": answers, "textDescription": ""})
    serve_bets(stub, [bet(-60, 0.7, answerId="a"), bet(-60, 0.3, answerId="o", isRedemption=True)])
    prices = {key: seen(found) for (key, _), found in Manifold(client).past_prices(markets, [AS_OF]).items()}
    assert prices == {"m:a": (0.7, None), "m:o": (0.3, None), "m:o:late": "not_open", "m:late": "not_open"}
    assert {str(market.listing.close_at.date()) for market in markets} == {"2026-03-31"}


CENTS = st.integers(0, 100).map(lambda cents: cents / 100)
JUNK = st.sampled_from([None, "x", 7, [], 0.5])


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(-200, 0), CENTS, CENTS)), st.lists(st.tuples(st.integers(1, 99), JUNK)))
def test_nothing_later_changes_a_price_even_if_it_is_malformed(served, earlier, later):
    candles = [candle(hours, bid, ask, bid) for hours, bid, ask in earlier]
    assert kalshi_price(served, [*(candle(h, j, j) for h, j in later), *candles]) == kalshi_price(served, candles)
    bets = [bet(hours * HOUR - 1, share) for hours, share, _ in earlier]
    assert manifold_price(served, [*(bet(h - 1, j) for h, j in later), *bets]) == manifold_price(served, bets)
    points = [{"t": NOW + hours * 60 - 1, "p": share} for hours, share, _ in earlier]
    future = [{"t": NOW + seconds - 1, "p": junk} for seconds, junk in later]
    assert polymarket_price(served, TRADE, future + points) == polymarket_price(served, TRADE, points)


def recorded(shared, name):
    return json.loads((shared / "data" / "api" / f"{name}.json").read_text())


def test_recorded_kalshi_replies(shared, served):
    stub, client = served
    markets = [past(Kalshi(client), record) for record in recorded(shared, "kalshi/markets_settled")["markets"]]
    closes = [f"{market.listing.close_at:%m-%d %H:%M}" for market in markets[::2]]
    assert closes == ["08-06 23:10", "06-07 02:35", "05-02 03:59"]
    stub.routes = {"/historical/cutoff": {"market_settled_ts": "2026-10-01T00:00:00Z"}}
    stub.routes["/historical/markets/A-1/candlesticks"] = recorded(shared, "kalshi/candlesticks_historical")
    market = past(Kalshi(client), kalshi_market("A-1", open_time="2024-08-14T14:00Z", close_time="2024-08-16T04:00Z"))
    # The hour that ended at 18:00 had no trade.
    quote = price(Kalshi(client), market, datetime(2024, 8, 14, 18, 30, tzinfo=UTC)).quote
    assert (quote.bid, quote.ask, quote.last) == (0.45, 0.51, 0.48)


def test_recorded_polymarket_replies(shared, served):
    stub, client = served
    exchange = Polymarket(client)
    markets = [past(exchange, record) for record in recorded(shared, "polymarket/markets_keyset_closed")["markets"]]
    assert all(exchange.read_past(record) for record in recorded(shared, "polymarket/markets_open"))
    reasons = [market.why_not_asked(datetime(2026, 9, 7, tzinfo=UTC)) for market in markets]
    assert reasons == [None, None, "past_scheduled_close", None, "not_open"]
    as_of, (_, yes, no) = datetime(2026, 9, 8, 1, tzinfo=UTC), markets[1].price_ids
    stub.routes = {"/trades": [{"asset": no, "price": 0.22, "timestamp": int(as_of.timestamp()) - HOUR}]}
    stub.routes["/batch-prices-history"] = {
        "history": {yes: recorded(shared, "polymarket/prices_history_daily")["history"]}
    }
    assert seen(price(exchange, markets[1], as_of)) == (0.785, None)


def test_recorded_manifold_replies(shared, served):
    stub, client = served
    exchange = Manifold(client)
    records = [*recorded(shared, "manifold/search_markets"), *recorded(shared, "manifold/markets_resolved_2022")]
    assert all(past(exchange, record).listing.traders is None for record in records)
    assert len(exchange.read_past(recorded(shared, "manifold/market_multiple_choice"))) == 4
    serve_bets(stub, recorded(shared, "manifold/bets_2022"))
    market = past(exchange, manifold_market(createdTime=1_650_000_000_000))
    assert price(exchange, market, datetime(2022, 6, 15, tzinfo=UTC)).quote.price == pytest.approx(0.9743164)
