"""The lifelike world has its traps, and the imitation services tell its past in the real ones' shapes."""

import io
import json
from datetime import timedelta
from statistics import mean

import httpx2
import pyarrow.parquet as pq
import pytest

from forecast_assets.errors import ForecastError
from forecast_assets.sandbox.exchange_replies import condition_id, token_ids
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.home import sandbox_in, serving, world_of
from forecast_assets.sandbox.lifelike import LifelikeWorld
from forecast_assets.sandbox.news import DATASET, NewsArchives
from forecast_assets.sandbox.world import START

WORLD = LifelikeWorld(events_per_day=3, sources=("kalshi", "manifold", "polymarket"))
NOW = START + timedelta(days=70)
DAY = 86_400


@pytest.fixture(scope="module")
def client():
    with Exchanges(WORLD, lambda: NOW) as served, httpx2.Client(base_url=served.url, trust_env=False) as client:
        served.page_size = 25
        yield client


def markets(source):
    return [m for event in WORLD.events(NOW) if event.source == source for m in event.markets if m.opened_at <= NOW]


def paged(client, path, items, cursor, sent_as, /, **query):
    body = client.get(path, params=query).json()
    more = paged(client, path, items, cursor, sent_as, **query | {sent_as: body[cursor]}) if body.get(cursor) else []
    return body[items] + more


def span(market, days):
    return int(market.opened_at.timestamp()), int(market.opened_at.timestamp()) + days * DAY


def test_markets_that_end_early_are_mostly_yes_and_those_still_open_stay_calibrated():
    events = LifelikeWorld(events_per_day=120, sources=("manifold",)).events(START)
    every = [event.markets[0] for event in events]
    assert mean(m.outcome for m in every if m.known_at < m.event.close_at) > 0.8
    halfway = [(m, m.opened_at + (m.event.close_at - m.opened_at) / 2) for m in every]
    asked = [(m.probability(at), m.outcome) for m, at in halfway if at < m.known_at]
    for low in (0, 0.25, 0.5, 0.75):
        chances, outcomes = zip(*(pair for pair in asked if low <= pair[0] < low + 0.25), strict=True)
        assert mean(outcomes) == pytest.approx(mean(chances), abs=0.04)


def test_kalshi_has_each_market_in_one_tier(client):
    nested, historical = [], []
    for series in client.get("/kalshi/series").json()["series"]:
        query = {"series_ticker": series["ticker"], "limit": 200}
        events = paged(client, "/kalshi/events", "events", "cursor", "cursor", with_nested_markets=True, **query)
        nested += [market for event in events for market in event.get("markets", ())]
        historical += paged(client, "/kalshi/historical/markets", "markets", "cursor", "cursor", **query)
    cutoff = client.get("/kalshi/historical/cutoff").json()["market_settled_ts"]
    assert historical and all(market["settlement_ts"] < cutoff for market in historical)
    assert sorted(market["ticker"] for market in nested + historical) == sorted(m.key for m in markets("kalshi"))
    whole = paged(client, "/kalshi/historical/markets", "markets", "cursor", "cursor", limit=7)
    assert sorted(market["ticker"] for market in whole) == sorted(market["ticker"] for market in historical)


def test_polymarket_lists_closed_and_open_markets_apart(client):
    route = "/polymarket/markets/keyset", "markets", "next_cursor", "after_cursor"
    for closed in (True, False):
        listed = [market["id"] for market in paged(client, *route, closed=closed, limit=100)]
        assert listed == [m.key for m in markets("polymarket") if (m.settled_at <= NOW) == closed]


def test_an_empty_book_reads_a_half_and_has_no_trades(client):
    market = next(m for m in markets("polymarket") if m.quiet_from == m.opened_at and len(m.books) == 2)
    first, last = span(market, 1)
    route, token = "/polymarket/batch-prices-history", token_ids(market)[0]
    asked = {"markets": [token], "start_ts": first, "end_ts": last, "fidelity": 60}
    assert [point["p"] for point in client.post(route, json=asked).json()["history"][token]] == [0.5] * 24
    assert client.post(route, json=asked | {"end_ts": first + 16 * DAY}).status_code == 400
    assert client.get("/polymarket/trades", params={"market": condition_id(market), "end": last}).json() == []


@pytest.mark.parametrize(
    "path",
    [
        "/kalshi/events?limit=201",
        "/kalshi/historical/markets?series_ticker=A&event_ticker=B",
        f"/kalshi/markets/candlesticks?market_tickers=A,B,C&start_ts=0&end_ts={140 * DAY}&period_interval=60",
        "/manifold/search-markets?offset=1001",
        "/manifold/bets?limit=1001",
        "/polymarket/markets/keyset?limit=101",
    ],
    ids=lambda path: path.partition("?")[0],
)
def test_a_request_beyond_the_real_limit_is_refused(client, path):
    assert client.get(path).status_code == 400


def test_candles_have_the_recorded_keys_and_exist_only_where_something_changed(client, shared):
    recorded = json.loads((shared / "data/api/kalshi/candlesticks_historical.json").read_bytes())["candlesticks"][0]
    market = next(m for m in markets("kalshi") if m.settled_at < START and len(m.books) > 5)
    query = dict(zip(("start_ts", "end_ts"), span(market, 60), strict=True)) | {"period_interval": 60}
    candles = client.get(f"/kalshi/historical/markets/{market.key}/candlesticks", params=query).json()["candlesticks"]
    assert 3 < len(candles) <= len(market.books)
    assert candles[1].keys() == recorded.keys() and candles[1]["yes_bid"].keys() == recorded["yes_bid"].keys()
    live = client.get("/kalshi/markets/candlesticks", params=query | {"market_tickers": market.key})
    assert live.json() == {"markets": []}


def test_some_articles_tell_a_result_under_an_earlier_date():
    day = WORLD.numbered(1).decided_at.date()
    with NewsArchives(WORLD, lambda: NOW) as news, httpx2.Client(trust_env=False, follow_redirects=True) as client:
        reply = client.get(f"{news.url}/hub/datasets/{DATASET}/resolve/main/{day:%Y/%m/%d}/articles_b0000.parquet")
        assert client.get(str(reply.url), headers={"Range": "bytes=0-3"}).content == b"PAR1"
        assert client.get(f"{news.url}/storage/{NOW:%Y/%m/%d}/articles_b0000.parquet").status_code == 404
    rows = pq.read_table(io.BytesIO(reply.content)).to_pylist()
    assert {row["date"] for row in rows} == {day}
    results = [row for row in rows if "/result/" in row["url"] or "/evening/" in row["url"]]
    assert results and all(row["date_publish"] < row["date"] for row in results)


def test_a_sandbox_keeps_the_past_that_it_began_with(home, forecast):
    path = sandbox_in(home, past_weeks=60)
    assert world_of(sandbox_in(home)).start == START - timedelta(weeks=60)
    with serving(path) as sandbox:
        assert sandbox.home.now().date() == START.date()
        assert sandbox.home.settings.models["synthetic-careful"].released < sandbox.exchanges.world.start.date()
    with pytest.raises(ForecastError, match="began with a past of 60 weeks"):
        sandbox_in(home, past_weeks=4)
