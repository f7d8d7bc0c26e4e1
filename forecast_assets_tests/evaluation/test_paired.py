import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from benchmarks.false_wins import Scenario, draw, simulate
from forecast_assets.evaluation.paired import holm, paired_test, rounded_up, verdict, winner


def reference(differences, clusters):
    model = sm.OLS(differences, np.ones(len(differences)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)


def sample(seed=0, events=80, **scenario):
    return draw(Scenario("", events, **scenario), np.random.default_rng(seed))


def test_worked_example():
    p, m = np.array([0.8, 0.3, 0.6, 0.1, 0.3, 0.9]), np.array([0.6, 0.4, 0.7, 0.2, 0.5, 0.6])
    y = np.array([1, 0, 0, 0, 1, 1])
    test = paired_test((p - y) ** 2 - (m - y) ** 2, list("aabccc"))
    assert (test.n, test.events) == (6, 3)
    assert test.standard_error == pytest.approx(0.04756, abs=5e-6)
    assert (test.t, test.p_value, test.cohens_d) == pytest.approx((-0.9111, 0.4584, -0.2977), abs=5e-5)
    assert test.detectable == pytest.approx(stats.t.ppf([0.975, 0.8], 2).sum() * test.standard_error)


@pytest.mark.parametrize(
    ("scenario", "clustered_by"),
    [
        ({"markets": (1, 9)}, "event"),
        ({"dates": 10, "within_event": 0.1, "within_date": 0.8}, "as_of"),
        ({"dates": 9, "within_event": 0.1, "within_date": 0.8}, "event"),
    ],
)
def test_agrees_with_statsmodels(scenario, clustered_by):
    differences, event, date = sample(**scenario)
    test = paired_test(differences, event, date)
    fit = reference(differences, event if clustered_by == "event" else date)
    assert (test.clustered_by, test.events) == (clustered_by, 80)
    assert (test.standard_error, test.p_value) == pytest.approx((fit.bse[0], fit.pvalues[0]))
    assert (test.low, test.high) == pytest.approx(tuple(fit.conf_int()[0]))


def test_with_one_case_per_event_it_is_the_plain_t_test():
    differences, event, _ = sample(markets=(1, 1))
    assert paired_test(differences, event).p_value == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_dates_never_narrow_the_interval():
    tests = [(paired_test(d, e, t), paired_test(d, e)) for d, e, t in (sample(seed, dates=12) for seed in range(30))]
    assert {both.clustered_by for both, _ in tests} == {"event", "as_of"}
    assert all(both.high >= by_event.high for both, by_event in tests)


def test_equally_good_forecasters_are_told_apart_one_time_in_twenty():
    rates = simulate(Scenario("", 200), trials=1500)
    assert 0.03 <= rates.false_wins <= 0.07
    assert 0.93 <= rates.coverage <= 0.97
    assert rates.naive_false_wins > 0.12


def test_the_detectable_effect_is_found_four_times_in_five():
    samples = [sample(seed, events=150) for seed in range(600)]
    effect = np.mean([paired_test(d, e).detectable for d, e, _ in samples])
    assert np.mean([paired_test(d + effect, e).p_value < 0.05 for d, e, _ in samples]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("differences", "events", "reason"),
    [
        ([], [], "no shared cases"),
        ([0.1, 0.3], [7, 7], "only one event"),
        ([0.0] * 50, range(50), "identical"),
        ([1e-17, 2e-17] * 25, range(50), "identical"),
        ([0.1 + 0.2, 0.3] * 25, range(50), "same in every event"),
        ([0.1, 0.3] * 50, np.arange(100) // 2, "same in every event"),
    ],
)
def test_what_cannot_be_tested_says_why(differences, events, reason):
    test = paired_test(differences, events)
    assert (test.p_value, test.low, test.high, test.detectable) == (None,) * 4
    assert reason in verdict("a", "b", test, test.p_value)


def test_a_missing_difference_is_refused():
    with pytest.raises(ValueError, match="missing"):
        paired_test([0.1, np.nan], [1, 2])


@given(st.lists(st.tuples(st.floats(-1, 1), st.integers(-2, 6)), min_size=1, max_size=40))
def test_figures_are_finite_and_mirror_when_the_sides_swap(rows):
    differences, events = map(np.array, zip(*rows, strict=True))
    test, swapped = paired_test(differences, events), paired_test(-differences, [f"e{e}" for e in events])
    assert all(math.isfinite(value) for value in vars(test).values() if isinstance(value, float))
    assert swapped.difference == -test.difference
    assert swapped.p_value == pytest.approx(test.p_value)


@pytest.mark.parametrize("p_values", [[0.04, 0.001, 0.03, 0.03, 0.9, 0.011, 0.6, 0.0], [0.02]])
def test_holm_agrees_with_statsmodels_and_skips_untested_pairs(p_values):
    untested, *adjusted = holm([None, *p_values])
    assert untested is None
    assert adjusted == pytest.approx(list(multipletests(p_values, method="holm")[1]))


def test_verdicts():
    differences, event, _ = sample()
    clear = paired_test(differences + 0.2, event)
    assert verdict("A", "B", clear, clear.p_value) == "B is better"

    close = paired_test(differences, event)
    more = math.ceil(80 * (close.detectable / 0.01) ** 2) - 80
    assert close.more_events(0.01) == more
    assert verdict("A", "B", close, 0.5) == f"undecided: about {rounded_up(more):,} more events would detect 0.01"

    assert "enough events" in verdict("A", "B", paired_test(differences / 100, event), 0.5)
    assert "correction" in verdict("A", "B", paired_test(differences / 100 + 0.002, event), 0.06)


def test_a_few_events_give_no_winner():
    test = paired_test([-0.2, -0.21, -0.19, -0.2], range(4))
    assert test.p_value < 0.001
    assert winner("A", "B", test, test.p_value) is None
    assert verdict("A", "B", test, test.p_value) == "undecided: only 4 events, and a verdict needs 30"


def test_counts_are_rounded_up_to_two_digits():
    assert [rounded_up(count) for count in (0.2, 7, 99, 101, 7049)] == [1, 7, 99, 110, 7100]
