"""A backtest with a limit keeps to its events while others settle."""

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.choosing import remember_selection, select_cases
from forecast_assets_tests.archives import add_questions, day, question


def settle(home, numbers):
    add_questions(home, [question(f"q{number}", as_of=day(number), outcome=1, price=0.5) for number in numbers])


def trial(home, limit, since=None, where=None):
    remember_selection(home.store, cases := select_cases(home, where, limit, since))
    return cases["event_id"].to_pylist()


def test_a_trial_does_not_grow_as_markets_settle(home):
    def answered(limit):
        Backtest(home, BacktestRequest(("market",), limit=limit)).run("market")
        return set(home.store.query("SELECT market_id FROM forecasts")[0].to_pylist())

    settle(home, range(6))
    few = answered(10)
    settle(home, range(6, 30))
    ten = answered(10)
    settle(home, range(30, 90))
    assert len(few) == 6 and len(ten) == 10 and answered(10) == answered(4) == ten
    assert len(answered(15)) == 15


def test_later_models_share_a_trials_events_as_far_as_their_dates_allow(home):
    settle(home, range(30))
    first = trial(home, 10)
    settle(home, range(30, 90))
    later = trial(home, 10, since=day(15))
    shared = [event for event in first if int(event.removeprefix("test:q")) >= 15]
    assert 0 < len(shared) < 10 and later[: len(shared)] == shared
    settle(home, range(90, 150))
    assert (trial(home, 10), trial(home, 10, since=day(15))) == (first, later)


def test_a_filtered_trial_does_not_choose_the_events_of_an_unfiltered_one(home):
    settle(home, range(40))
    unfiltered = select_cases(home, None, 10, None)["event_id"].to_pylist()
    assert trial(home, 10, where="as_of < '2025-03-11'") != unfiltered == trial(home, 10)
