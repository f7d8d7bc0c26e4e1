import numpy as np
import pytest
from scipy import stats

from forecast_assets.evaluation.returns import returns
from forecast_assets.settings.backtest import EvaluationSettings
from forecast_assets_tests.evaluation.panels import answers_to, cases_of


def returns_of(cases, probabilities, **settings):
    return returns(answers_to(cases, probabilities), EvaluationSettings(**settings))


def test_the_stake_goes_on_an_events_best_edge_at_its_ask():
    # The edges are best for NO on the second market, which wins, and for YES on the third, which loses.
    cases = cases_of([1, 0, 0], [0, 0, 1], price=[0.5, 0.8, 0.4], bid=[0.45, 0.75, 0.35], ask=[0.55, 0.85, 0.45])
    found = returns_of(cases, [0.6, 0.5, 0.9])
    assert found["average_return"] == pytest.approx((1 / 0.25 + 0) / 2)
    assert found["average_return_at_price"] == pytest.approx((1 / 0.2 + 0) / 2)
    assert (found["return_basis"], found["average_return_low"]) == ("asks", 0)


def test_repeating_the_price_breaks_even_and_a_free_contract_is_not_bought():
    price = [0.3, 0.6, 0.1, 0.0]
    found = returns_of(cases_of([1, 1, 0, 0], [0, 0, 1, 2], price=price), price)
    assert (found["average_return"], found["return_basis"]) == (pytest.approx(1), "prices")
    with_fees = returns_of(cases_of([1], price=0.8, source="kalshi"), [0.8])
    assert with_fees["average_return"] == pytest.approx(1 / (1 + 2 * 0.07 * 0.8 * 0.2))
    assert returns_of(cases_of([1], price=[0.0]), [0.9])["average_return"] == 0
    assert returns_of(cases_of([1], price=[0.5], ask=[0.0], bid=[1.0]), [0.9])["average_return"] is None
    assert returns_of(cases_of([1]), [0.9]) == {}


@pytest.mark.parametrize(
    ("source", "domain", "stated", "rate"),
    [
        ("kalshi", "Politics", {}, 0.07),
        ("prophet-arena", "Other", {}, 0.07),
        ("polymarket", "Politics", {}, 0.04),
        ("polymarket", "Finance", {}, 0.07),
        ("polymarket", "Other", {}, 0.05),
        ("polymarket", "Politics", {"polymarket": 0}, 0),
        ("manifold", "Other", {}, 0),
        ("mine", "Other", {"mine": 0.1}, 0.1),
    ],
)
def test_fees_turn_a_small_gain_into_a_loss(source, domain, stated, rate):
    cases = cases_of(np.arange(200) < 101, price=0.5, source=source, domain=domain)
    found = returns_of(cases, np.full(200, 0.6), fee_rates=stated)
    assert found["average_return_at_price"] == pytest.approx(1.01)
    assert found["average_return"] == pytest.approx(0.505 / (0.5 + rate / 4))
    assert (found["average_return"] < 1) == (rate > 0)


def test_the_interval_is_that_of_the_events_mean_payouts():
    outcome = np.random.default_rng(0).random(90) < 0.4
    # The first 30 events are asked on two days of one week, and the other 30 on one.
    cases = cases_of(outcome, [*np.arange(60) // 2, *range(30, 60)], [0, 1] * 30 + [0] * 30, price=0.1)
    payouts = 10 * np.append(outcome[:60].reshape(30, 2).mean(axis=1), outcome[60:])
    found = returns_of(cases, np.full(90, 0.5))
    interval = found["average_return_low"], found["average_return_high"]
    assert interval == pytest.approx(stats.ttest_1samp(payouts, 1).confidence_interval())


def test_long_shots_that_all_lost_do_not_show_a_sure_loss():
    found = returns_of(cases_of(np.zeros(40), price=0.01), np.full(40, 0.05))
    assert found["average_return"] == 0
    assert found["average_return_high"] == pytest.approx(stats.norm.ppf(0.975) * (99 / 40) ** 0.5)
