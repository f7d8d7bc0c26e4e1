"""The fourth standard error, and that every kind of interval has it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.false_wins import LASTING, many_looks, one_look
from forecast_assets.evaluation.mixed import Sandwich, fit_least_squares
from forecast_assets.evaluation.paired import DEFAULTS, gap_test, paired_test, verdict
from forecast_assets.evaluation.power import SampleShape, noise_of
from forecast_assets.evaluation.variance import lasting_luck
from forecast_assets_tests.evaluation.panels import cases_of, panel_of, tables_of

RISING, MIXED, LEVEL = [1, 2, 3, 4, 5, 6, 7, 8], [1, 8, 2, 7, 3, 6, 4, 5], [4.5] * 8
WEEK, MONDAY = np.arange(40) // 5, np.datetime64("2026-01-05")


def differences(weekly_means):
    return (np.repeat(weekly_means, 5) + np.tile([-4, -2, 0, 2, 4], 8)) / 100


def eight_weeks(weekly_means, days_apart=7):
    return paired_test(differences(weekly_means), range(40), MONDAY + days_apart * WEEK)


@pytest.mark.parametrize(
    ("means", "by_cell", "weights", "variance", "p"),
    [
        (RISING, 3.397436e-5, [0.24569, 0.29955, 0.45476], 7.792150e-4, 0.150982),
        (MIXED, 3.397436e-5, [0.95598, 0.02391, 0.02011], 1.098501e-4, 0.003595),
        (LEVEL, 2.051282e-5, [0.8, 0.1, 0.1], 2.051282e-5, 0.000022),
    ],
)
def test_worked_examples(means, by_cell, weights, variance, p):
    found = lasting_luck(np.arange(8), np.full(8, 1 / 8), np.array(means) / 800, np.zeros(1, int), np.array([by_cell]))
    assert found.weights[:, 0] == pytest.approx(weights, abs=5e-6)
    assert means is LEVEL or found.variances[:, 0] == pytest.approx([7.5e-5, 4.226946e-4, 1.394511e-3], rel=1e-6)
    test = eight_weeks(means)
    assert (test.clustered_by, test.clusters) == ("lasting", 8)
    assert test.standard_error**2 == pytest.approx(variance, rel=1e-6)
    assert test.p_value == pytest.approx(p, abs=5e-7)


def by_definition(week, share, influence, noise):
    root, identity = np.sqrt(share), np.eye(len(week))
    u, centring = influence / root, identity - np.outer(root, root)
    excess, weights, variances = max(u @ u - (len(week) - 1) * noise, 0), [], []
    for duration, prior in ((1e-9, 0.8), (4, 0.1), (13, 0.1)):
        correlation = np.exp(-np.abs(week[:, None] - week) / duration)
        shown = centring @ (root[:, None] * correlation * root) @ centring
        covariance = noise * identity + excess / np.trace(shown) * shown
        weights.append(np.log(prior) - (np.linalg.slogdet(covariance)[1] + u @ np.linalg.solve(covariance, u)) / 2)
        variances.append(noise + excess / np.trace(shown) * share @ correlation @ share)
    return np.average(variances, weights=np.exp(weights - max(weights)))


@given(
    st.lists(
        st.lists(st.tuples(st.integers(1, 30), st.integers(1, 200), st.floats(-1, 1)), min_size=2, max_size=20),
        min_size=1,
        max_size=4,
    ),
    st.floats(1e-7, 0.1),
)
def test_samples_laid_end_to_end_agree_with_the_definition(samples, noise):
    parts = []
    for gaps, sizes, means in (np.transpose(sample) for sample in samples):
        share = sizes / sizes.sum()
        parts.append((gaps.cumsum(), share, share * (means - share @ means)))
    starts = np.cumsum([0, *map(len, samples[:-1])])
    found = lasting_luck(*map(np.concatenate, zip(*parts, strict=True)), starts, np.full(len(starts), noise))
    assert found.variance == pytest.approx([by_definition(*part, noise) for part in parts], rel=1e-5)


def test_weeks_without_cases_keep_the_others_apart():
    weekly, fortnightly, yearly = (eight_weeks(RISING, days).p_value for days in (7, 14, 3640))
    assert weekly > fortnightly > yearly == pytest.approx(0.001258, abs=5e-7)


def test_a_lead_that_fails_only_this_test_holds_for_its_dates():
    test = eight_weeks(RISING)
    assert verdict("A", "B", test, test.p_value) == "B did better on these 8 dates; that may not carry over to others"
    assert test.more_needed(0.01)[1] > 0


def test_every_interval_of_an_evaluation_has_it():
    cases = cases_of(np.zeros(40), day=7 * WEEK, price=0.1, price_age_days=0.0)
    tables = tables_of(panel_of(cases, a=np.sqrt(0.04 + differences(RISING)), market=np.full(40, 0.1)))
    margin = eight_weeks(RISING).margin(0.05)
    (row,), (pair,) = (r for r in tables["leaderboard"] if r["forecaster"] == "a"), tables["comparisons"]
    (part,) = (r for r in tables["slices"] if (r["forecaster"], r["dimension"]) == ("a", "domain"))
    assert row["skill_high"] - row["skill"] == part["skill_high"] - part["skill"] == pytest.approx(margin)
    assert pair["high"] - pair["difference"] == pytest.approx(margin)
    assert row["adjusted_high"] - row["adjusted_brier"] == pytest.approx(margin)


def test_gaps_and_models_have_it():
    rising, level = eight_weeks(RISING), eight_weeks(LEVEL)
    gap = gap_test(rising, level, DEFAULTS)
    assert max(error.value**2 for error in gap.errors) == pytest.approx(7.792150e-4 + 2.051282e-5)
    fit = fit_least_squares(differences(RISING), {"mean": np.ones(40)})
    effect = Sandwich(fit, np.arange(40), MONDAY + 7 * WEEK).effect({"mean": 1})
    assert effect.clustered.p_value == pytest.approx(rising.p_value)


def test_a_plan_expects_the_luck_that_the_stored_pair_had():
    def planned(means):
        return noise_of(differences(means) - 0.045, np.arange(40), WEEK).expected_test(
            SampleShape.of(np.arange(40), WEEK), DEFAULTS
        )

    assert planned(RISING).detectable > 1.3 * planned(MIXED).detectable


def test_month_long_luck_makes_few_winners_by_either_test():
    scenario = LASTING[1]
    assert one_look(scenario, 400)[0] <= 0.075
    _, evaluated, _, always_fixed = many_looks(scenario, 300)
    assert evaluated <= 0.075 < always_fixed
