"""Lists that do not end, answers that change, and results that are known before the settlement."""

from datetime import UTC, datetime

import pytest

from forecast_assets.markets.attempts import failures
from forecast_assets.markets.capture import capture
from forecast_assets.markets.manifold import Manifold
from forecast_assets.markets.metaculus import Metaculus
from forecast_assets.markets.polymarket import Polymarket
from forecast_assets_tests.exchanges import (
    column,
    home_for,
    kalshi_market,
    kalshi_page,
    manifold_market,
    metaculus_post,
    polymarket_market,
    sandboxed,
    soon,
)

BEGAN = 1_760_000_000_000


def test_a_repeated_cursor_leaves_the_day_incomplete_and_draws_nothing(home_path, stub, forecast):
    stub.routes["/markets/keyset"] = {"next_cursor": "p2", "markets": [polymarket_market()]}
    home = home_for(home_path, "polymarket", stub)
    assert "the list is incomplete" in forecast("capture", fails=True).err
    assert column(home, "SELECT complete FROM capture_attempts") == [False]
    assert column(home, "SELECT market_id FROM prices") == ["polymarket:900001"]
    assert column(home, "SELECT event_id FROM followed") == []


def test_an_unreadable_market_is_not_counted_as_gone(home_path, stub, forecast):
    stub.routes["/events"] = kalshi_page(*map(kalshi_market, ("CUP-A", "CUP-B", "CUP-C")))
    capture(home_for(home_path, "kalshi", stub))
    settled = [kalshi_market("CUP-A", status="finalized", result="no"), kalshi_market("CUP-B", close_time="TBD")]
    stub.routes = {"/events": {"events": []}, "/markets": {"markets": settled}}
    assert "3 markets, 1 no longer there and left as they were, 1 unreadable" in forecast("resolve").out


def ports(*added, **fields):
    answers = [{"id": name, "text": name, "createdTime": BEGAN, "isOther": name == "Other"} for name in ("A", "Other")]
    answers += [
        {"id": name, "text": name, "createdTime": BEGAN + day * 86_400_000} for day, name in enumerate(added, 1)
    ]
    market = manifold_market(outcomeType="MULTIPLE_CHOICE", shouldAnswersSumToOne=True, answers=answers, **fields)
    return [listing for listing in Manifold(None).read(market) if listing.question.endswith("Other")]


@pytest.mark.parametrize(
    ("winner", "statuses"),
    [
        ("A", "no no no"),
        ("B", "yes no no"),
        ("C", "yes yes no"),
        ("Other", "yes yes yes"),
        ("CANCEL", "void void void"),
    ],
)
def test_manifolds_other_is_right_if_the_winner_was_split_from_it_later(winner, statuses):
    captured = [listing.key for added in ("", "B", "BC") for listing in ports(*added) if listing.is_open]
    settled = ports("B", "C", isResolved=True, resolution=winner, resolutionTime=BEGAN + 10**9)
    assert {listing.key: listing.settlement.status for listing in settled} == dict(
        zip(captured, statuses.split(), strict=True)
    )


def test_cases_under_others_first_key_are_not_scored_once_the_winner_was_listed():
    first, *_ = ports("B", isResolved=True, resolution="B", resolutionTime=BEGAN + 10**9)
    assert (first.key, first.settlement.earliest_at.timestamp()) == ("abc:Other", BEGAN / 1000 + 86_400)


def options(**fields):
    history = [["0001-01-01T00:00:00", ["A", "B", "Rest"]], ["2026-03-01T00:00:00Z", ["B", "C", "Rest"]]]
    post = metaculus_post(
        type="multiple_choice",
        options=["B", "C", "Rest"],
        all_options_ever=["A", "B", "C", "Rest"],
        options_history=history,
        aggregations={"recency_weighted": {"latest": {"centers": [None, 0.5, 0.3, 0.2]}}},
        **fields,
    )
    return Metaculus(None).read(post)


def test_metaculus_prices_follow_every_option_that_there_has_been():
    prices = [(listing.question.split()[-1], listing.quote.price) for listing in options() if listing.is_open]
    assert prices == [("B", 0.5), ("C", 0.3), ("Rest", 0.2)]


@pytest.mark.parametrize(
    ("winner", "statuses"), [("B", "no yes no no no"), ("C", "no no yes yes no"), ("Rest", "void no no void yes")]
)
def test_metaculus_settles_removed_options_and_each_meaning_of_the_last(winner, statuses):
    assert [listing.settlement.status for listing in options(status="resolved", resolution=winner)] == statuses.split()


def test_a_games_result_can_be_known_from_its_start():
    settled = {"closed": True, "umaResolutionStatus": "resolved", "outcomePrices": '["1", "0"]'}
    times = {"gameStartTime": "2026-03-01 18:00:00+00", "closedTime": "2026-03-04 08:00:00+00"}
    (game,) = Polymarket(None).read(polymarket_market(**settled, **times))
    assert game.settlement.earliest_at == datetime(2026, 3, 1, 18, tzinfo=UTC)


def test_a_game_that_has_started_gets_no_case(home_path, stub):
    games = [polymarket_market(str(n), gameStartTime=soon(days).isoformat()) for n, days in ((1, -1), (2, 5))]
    stub.routes["/markets/keyset"] = {"markets": games}
    capture(home := home_for(home_path, "polymarket", stub))
    assert column(home, "SELECT market_id FROM case_times") == ["polymarket:2"]


def test_the_sandbox_lists_a_multiple_choice_market_as_manifold_always_does(home_path):
    with sandboxed(home_path, ["manifold"], own={"multiple_choice": True}) as played:
        assert not failures(capture(played.home))
        assert len(column(played.home, "SELECT market_id FROM markets WHERE event_id = 'manifold:sbxchoice'")) == 2
