from hashlib import md5
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from forecast_assets.evaluation.paired import long_shot_floor
from forecast_assets.evaluation.question_types import ChoiceCases, NumericCases
from forecast_assets.questions.answers import QUANTILES, checked_answer
from forecast_assets.questions.distributions import GRID, uniform_cdf
from forecast_assets.store.views.scores import CHOICE, NUMERIC
from forecast_assets_tests.typed_archives import numeric

# One position for each outcome that a CDF tells apart: below the range, each bin, and above.
OUTCOMES = np.concatenate([[-0.5], GRID[1:] - 0.0025, [1.5]])
SEEDS = st.integers(0, 2**32)


def scored(scoring, loss, **columns):
    rows = duckdb.from_arrow(pa.table(columns)).select(f"{scoring.loss} AS {loss}, {scoring.select_others}")
    return SimpleNamespace(**{name: values.to_numpy() for name, values in rows.df().items()})


def of_choice(probabilities, winners):
    options, n = [str(place) for place in range(len(probabilities))], len(winners)
    given = {"probabilities": [list(probabilities)] * n, "options": [options] * n}
    return scored(CHOICE, "brier", **given, outcome_option=[options[winner] for winner in winners])


def of_number(cdf, positions, is_open=True):
    n = len(positions)
    case = {"case_id": ["a case"] * n, "open_lower": [is_open] * n, "open_upper": [is_open] * n}
    return scored(NUMERIC, "crps", **case, cdf=[np.array(cdf)] * n, position=np.array(positions, float))


def test_the_check_values():
    assert [value[0] for value in vars(of_choice([0.5, 0.3, 0.2], [1])).values()] == pytest.approx(
        [0.39, 1.2040, -9.590], abs=5e-4
    )
    found = of_number(GRID**2, [0.7525], is_open=False)
    assert (found.crps.round(6), found.baseline_score.round(3), found.pit.round(5)) == (0.064579, 20.440, 0.56626)


def test_two_options_score_as_a_binary_question():
    assert of_choice([0.3, 0.7], [0, 1]).brier == pytest.approx([0.49, 0.09])
    a, b, market = np.array([0.02, 0.6, 0.5]), np.array([0.1, 0.3, 0.9]), np.arange(3)
    variance = ChoiceCases.gap_variance(np.column_stack([a, 1 - a]), np.column_stack([b, 1 - b]), market)
    assert variance / 9 == pytest.approx(long_shot_floor(a, b))


@given(SEEDS, st.integers(2, 12), st.sampled_from([1, 0.1, 0.001]))
def test_honest_probabilities_have_the_best_expected_scores(seed, options, distance):
    random = np.random.default_rng(seed)
    # Above the clip of the log score, below which it cannot tell forecasts apart.
    truth, other = 0.95 * random.dirichlet(np.full(options, 0.5), 2) + 0.05 / options
    honest, shaded = (of_choice(p, range(options)) for p in (truth, truth + distance * (other - truth)))
    assert truth @ honest.brier < truth @ shaded.brier
    assert truth @ honest.log_score < truth @ shaded.log_score
    assert truth @ honest.baseline_score > truth @ shaded.baseline_score


@given(SEEDS, st.sampled_from([0.05, 1, 20]), st.sampled_from([1, 0.1, 0.01]))
def test_the_honest_distribution_has_the_best_expected_scores(seed, evenness, distance):
    truth, other = 0.99 * np.random.default_rng(seed).dirichlet(np.full(len(OUTCOMES), evenness), 2) + 0.01 / 202
    honest, shaded = (of_number(p.cumsum()[:-1], OUTCOMES) for p in (truth, truth + distance * (other - truth)))
    assert truth @ honest.crps < truth @ shaded.crps
    assert truth @ honest.baseline_score > truth @ shaded.baseline_score


@given(st.floats(0.35, 0.65), st.floats(0.03, 0.08), st.floats(0.05, 0.95))
def test_crps_agrees_with_scoringrules(mean, spread, outcome):
    cdf = norm.cdf(GRID, mean, spread)
    # Ours averages 201 points over a range 200 steps wide, and knows the outcome only to within its bin.
    middle = (np.ceil(round(200 * outcome, 9)) - 0.5) / 200
    ours = of_number(cdf, [outcome]).crps[0]
    assert ours * 201 / 200 == pytest.approx(scoringrules.crps_normal(middle, mean, spread), abs=5e-5)
    assert ours == pytest.approx(scoringrules.brier_score(outcome <= GRID + 1e-12, cdf).mean(), abs=1e-12)


def test_seven_quantiles_cost_an_honest_forecast_almost_nothing():
    exact = norm.cdf(GRID, 0.5, 0.1)
    given = checked_answer(numeric(range_max=1), {level: norm.ppf(level, 0.5, 0.1) for level in QUANTILES}).cdf
    chances = np.diff(exact, prepend=0, append=1)
    assert 1 < (chances @ of_number(given, OUTCOMES).crps) / (chances @ of_number(exact, OUTCOMES).crps) < 1.002


def test_outcomes_on_and_beyond_the_bounds():
    found = of_number(uniform_cdf(True, True), [-1, 0, 0.35000000000000003, 1, 2])
    draw = int.from_bytes(md5(b"a case").digest()[8:], "little") / 2**64
    assert found.baseline_score == pytest.approx(0, abs=1e-9)
    assert found.pit == pytest.approx([0.05 * draw, 0.05, 0.365, 0.95, 0.95 + 0.05 * draw])
    assert np.isnan(of_number(GRID, [2], is_open=False).baseline_score[0])


def test_the_floor_is_the_variance_of_a_markets_summed_difference():
    a, b = np.array([GRID**2, GRID**2]), np.array([uniform_cdf(True, True)] * 2)
    chances = np.diff((a[0] + b[0]) / 2, prepend=0, append=1)
    difference = of_number(a[0], OUTCOMES).crps - of_number(b[0], OUTCOMES).crps
    variance = chances @ difference**2 - (chances @ difference) ** 2
    assert NumericCases.gap_variance(a, b, np.array([0, 1])) == pytest.approx(2 * variance)
    assert NumericCases.gap_variance(a, b, np.array([0, 0])) == pytest.approx(4 * variance)
