"""The daily draw, when cases fall, and quotes after snapshots."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.cases.building import refresh_cases
from forecast_assets.markets.following import followed_today, requote, stratified
from forecast_assets.sandbox.exchanges import FAULTS
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets_tests.exchanges import column, sandboxed


def test_small_domains_are_drawn_whole_and_the_rest_share_what_is_left():
    domains = {
        f"{name}{n}": name for name, count in (("Sports", 90), ("Health", 2), ("Other", 30)) for n in range(count)
    }
    drawn = stratified(domains, 12, "seed")
    assert Counter(domains[event] for event in drawn) == {"Health": 2, "Other": 5, "Sports": 5}
    assert drawn == stratified(dict(reversed(domains.items())), 12, "seed") != stratified(domains, 12, "another")


@given(st.dictionaries(st.text(max_size=3), st.sampled_from("abcd")), st.integers(-2, 12))
def test_the_draw_fills_its_places_and_no_more(domains, places):
    drawn = stratified(domains, places, "seed")
    assert len(drawn) == len(set(drawn)) == max(0, min(places, len(domains)))


def test_quota_cap_and_horizon(home_path):
    follow = {"events_per_day": 3, "max_events": 5, "min_days_to_close": 5, "max_days_to_close": 12}
    with sandboxed(home_path, ["polymarket"], capture={"follow": follow}) as played:
        played.capture(0, 0, 1, 2)
        assert column(played.home, "SELECT count(*) FROM followed GROUP BY followed_on ORDER BY followed_on") == [3, 2]
        assert set(column(played.home, "SELECT close_at::DATE - followed_on FROM followed")) <= set(range(5, 13))


@pytest.mark.parametrize(
    ("cases", "days"), [("weekly", [0, 8]), ("daily", [0, 1, 6, 8]), ("first", [0]), ("before_close", [6])]
)
def test_when_a_followed_event_is_asked(home_path, cases, days):
    follow = {"cases": cases, "days_before_close": 9, "max_events": 1, "min_days_to_close": 13, "max_days_to_close": 16}
    with sandboxed(home_path, ["metaculus"], capture={"follow": follow}) as played:
        played.capture(0, 1, 6, 8)
        assert column(played.home, "SELECT as_of::DATE - DATE '2026-01-06' FROM case_times ORDER BY 1") == days


def test_a_case_exists_only_once_its_midnight_has_passed(home_path):
    with sandboxed(home_path, ["kalshi"]) as played:
        played.capture(0)
        assert followed_today(played.home) == column(played.home, "SELECT event_id FROM followed ORDER BY 1") != []
        assert refresh_cases(played.home) == 0
        played.go_to(1)
        built, types = refresh_cases(played.home), column(played.home, "SELECT question_type FROM cases")
        assert (built, types.count("binary")) == (len(types), len(played.asked()))
        assert followed_today(played.home) == []


def test_markets_are_quoted_again_after_their_snapshots_unless_they_have_settled(home_path, capsys):
    with sandboxed(home_path, ["kalshi"], capture={"follow": {"events_per_day": 4}}) as played:
        played.capture(0)
        home, events, (settled, *others) = played.home, followed_today(played.home), played.asked()
        snapshot = {"snapshot_id": "s", "event_id": events[0], "pipeline": "rag", "position": 0, "text": "News."}
        home.store.add(SNAPSHOTS, [snapshot | {"captured_at": home.now(), "usable": True, "origin": "sandbox"}])

        played.exchanges.interfere = lambda _: FAULTS["500"]
        assert requote(home, events) == 0
        assert "could not be quoted again" in capsys.readouterr().err

        played.exchanges.interfere = lambda _: None
        played.exchanges.overrule(settled.market_id, "yes")
        assert (requote(home, events), requote(home, events)) == (len(others), 0)
        later = column(
            home, "SELECT market_id FROM prices WHERE quoted_at > (SELECT captured_at FROM snapshots) ORDER BY 1"
        )
        assert later == [market.market_id for market in others]
