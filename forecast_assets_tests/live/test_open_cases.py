"""Which cases a prediction takes."""

from datetime import timedelta

import pytest

from forecast_assets.cases.asked_question import Question
from forecast_assets.cases.open_cases import OpenCases, open_cases
from forecast_assets.errors import ForecastError
from forecast_assets_tests.archives import add_questions
from forecast_assets_tests.exchanges import column, sandboxed


def taken(home, chosen):
    chosen.ask_now(home, at := home.now())
    return chosen.stored(home, at)


def test_each_open_market_is_taken_once_and_those_that_can_be_live_first(desk):
    home, ago = desk.home, desk.home.now() - timedelta(minutes=5)
    asked = [desk.open_question("old", 72), desk.open_question("twice", 96), desk.open_question("twice", 3)]
    add_questions(home, [*asked, desk.open_question("closed", close_at=ago), desk.open_question("settled")])
    desk.settle("settled")
    cases = taken(home, OpenCases())
    assert cases["market_id"].to_pylist() == ["test:twice", "test:old"]
    assert cases["as_of"].to_pylist() == [q["as_of"].replace(tzinfo=None) for q in (asked[2], asked[0])]
    assert taken(home, OpenCases(only_live=True))["market_id"].to_pylist() == ["test:twice"]

    assert [row["live"] for row in desk.predict("m/direct", chosen=OpenCases(now=True))] == [True, True]
    assert home.store.value("SELECT count(*) FROM cases") == 6
    with pytest.raises(ForecastError, match="no market 'test:other'"):
        taken(home, OpenCases(markets=("test:other",)))


def test_captured_markets_are_asked_as_of_now_and_only_the_chosen_ones_are_stored(home_path):
    with sandboxed(
        home_path, ["kalshi", "manifold"], events_per_day=2, capture={"follow": {"cases": "first"}}
    ) as played:
        home = played.home
        played.capture(0)
        tonight = column(home, "SELECT market_id FROM case_times ORDER BY 1")
        chosen = OpenCases("source = 'manifold' AND question LIKE 'Will%' AND price > 0", limit=2)
        cases = taken(home, chosen)
        assert cases["source"].to_pylist() == ["manifold"] * 2
        assert taken(home, chosen).equals(cases) and home.store.value("SELECT count(*) FROM cases") == 2

        # Yesterday's quote is no price to forecast against.
        played.go_to(3)
        assert max(taken(home, OpenCases())["as_of"].to_pylist()).day == 6
        assert column(home, "SELECT market_id FROM case_times WHERE as_of = as_of::DATE ORDER BY 1") == tonight


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": " "}, "empty"),
        ({"text": "x" * 100_001}, "100,000 characters"),
        ({"options": ["A"]}, "two or more options"),
        ({"options": ["A", "B"], "range_min": 0, "range_max": 1}, "both options and a range"),
        ({"range_min": 5}, "two ends"),
        ({"range_min": "5", "range_max": "2030-01-01"}, "both numbers or both dates"),
        ({"range_min": "9", "range_max": "1"}, "below range_max"),
        ({"range_min": "0", "range_max": "1,500"}, "plain number"),
        ({"range_min": "0", "range_max": "inf"}, "below range_max"),
        ({"unit": "km"}, "has a unit"),
        ({"close_at": "1/2/2030"}, "a date such as"),
        ({"close_at": "2020-01-01"}, "not open"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused_before_anything_is_stored(home, given, message):
    with pytest.raises(ForecastError, match=message):
        open_cases(home, Question(**{"text": "Will it?"} | given))
    assert "store" not in vars(home)
