import numpy as np
import pytest
import statsmodels.api as sm

from forecast_assets.evaluation.mixed import OutcomeRisk, Sandwich, Unestimable, fit_least_squares, fit_mixed
from forecast_assets.evaluation.paired import long_shot_floor, paired_test


def sample(seed, markets=60, event_effect=0.0):
    """Unbalanced Brier-like scores. `treated` adds 0.02, and by chance more or less in each event."""
    rng = np.random.default_rng(seed)
    market = np.repeat(np.arange(markets), rng.integers(2, 7, markets))
    event, treated = market // 4, rng.random(len(market)) < 0.5
    terms = {"intercept": np.ones(len(market)), "treated": treated, "days": rng.uniform(0, 30, markets)[market]}
    response = 0.2 + rng.normal(0, 0.15, markets)[market] + rng.normal(0, 0.06, len(market))
    response += treated * (0.02 + rng.normal(0, event_effect, markets)[event]) - 0.002 * terms["days"]
    return response, terms, market, event


@pytest.mark.parametrize("seed", range(4))
def test_closed_form_agrees_with_statsmodels(seed):
    response, terms, market, _ = sample(seed)
    ours = fit_mixed(response, terms, market)
    theirs = sm.MixedLM(response, np.column_stack(list(terms.values())), market).fit(gtol=1e-8)
    assert ours.coefficients == pytest.approx(theirs.fe_params, abs=1e-6)
    assert np.sqrt(ours.covariance.diagonal()) == pytest.approx(theirs.bse_fe, abs=1e-4)
    assert ours.group_variance == pytest.approx(theirs.cov_re[0, 0], rel=1e-4)
    assert ours.residual_variance == pytest.approx(theirs.scale, rel=1e-4)


def test_least_squares_and_its_clustered_errors_agree_with_statsmodels():
    response, terms, _, event = sample(1, markets=200)
    model = sm.OLS(response, np.column_stack(list(terms.values())))
    plain, robust = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": event, "use_correction": False})
    fit = fit_least_squares(response, terms)
    effect = Sandwich(fit, event).effect({"days": 1})
    assert (effect.estimate, effect.standard_error, effect.p_value, fit.r_squared) == pytest.approx(
        (plain.params[2], plain.bse[2], plain.pvalues[2], plain.rsquared)
    )
    # The jackknife is CR1 where events are of one size, and these nearly are.
    # The jackknife also allows for each event's leverage, so it is somewhat larger.
    assert 1 < effect.clustered.standard_error / robust.bse[2] < 1.1


def weekly(week):
    return np.datetime64("2025-01-06") + 7 * week.astype("timedelta64[D]")


@pytest.mark.parametrize(("weeks", "spread"), [(2, 0.3), (5, 0.3), (12, 0.3), (12, 0.0)])
def test_the_contrast_of_two_forecasters_is_their_paired_test(weeks, spread):
    rng = np.random.default_rng(weeks)
    market = np.arange(120)
    event, as_of = market // 3, weekly(rng.integers(weeks, size=120))
    # With no spread they are long shots that never come in, where the floor decides.
    a, b = rng.uniform(0.02, 0.03 + spread, 120), rng.uniform(0, 0.01 + spread, 120)
    outcome = rng.random(120) < spread
    said, twice = np.append(a, b), lambda values: np.tile(values, 2)
    brier, terms = (said - twice(outcome)) ** 2, {"intercept": np.ones(240), "a": np.arange(240) < 120}
    fit = fit_mixed(brier, terms, twice(market))
    risk = OutcomeRisk.of_brier(said, twice(market))
    ours = Sandwich(fit, twice(event), twice(as_of), risk=risk).effect({"a": 1}).clustered
    paired = paired_test((a - outcome) ** 2 - (b - outcome) ** 2, event, as_of, floor=long_shot_floor(a, b))
    figures = ("difference", "low", "high", "p_value", "p_on_dates", "dates", "events", "few_dates", "clustered_by")
    assert [getattr(ours, name) for name in figures] == pytest.approx([getattr(paired, name) for name in figures])
    assert spread or ours.clustered_by == "floor"


@pytest.mark.parametrize("weeks", [3, 5, 10, 20])
def test_luck_that_a_week_shares_makes_no_effect_and_no_trend(weeks):
    """Neither term has a true effect, but each week has luck of its own in both."""
    rng, false = np.random.default_rng(0), {"treated": 0, "week": 0}
    market = np.repeat(np.arange(120), 2)
    week, treated = market % weeks, np.tile([0, 1], 120)
    terms = {"intercept": np.ones(240), "treated": treated, "week": week}
    for _ in range(200):
        response = (
            rng.normal(0, 0.1, 120)[market] + rng.normal(0, 0.05, 240) + rng.normal(0, 0.05, (weeks, 2))[week, treated]
        )
        sandwich = Sandwich(fit_mixed(response, terms, market), market, weekly(week))
        for term in false:
            test = sandwich.effect({term: 1}).clustered
            false[term] += test.p_value < 0.05 and not test.few_dates
    assert max(false.values()) <= 0.075 * 200


def test_clustered_intervals_cover_where_the_papers_own_do_not():
    ours = papers = 0
    for seed in range(300):
        response, terms, market, event = sample(seed, markets=200, event_effect=0.08)
        effect = Sandwich(fit_mixed(response, terms, market), event).effect({"treated": 1})
        ours += effect.clustered.low < 0.02 < effect.clustered.high
        papers += abs(effect.estimate - 0.02) < 1.96 * effect.standard_error
    assert 0.92 <= ours / 300 <= 0.98
    assert papers / 300 < 0.8


def test_terms_that_cannot_be_told_apart_get_a_reason_and_their_sum_an_estimate():
    response, terms, market, _ = sample(0)
    alone = fit_mixed(response, terms, market).effect({"treated": 1})
    fit = fit_mixed(response, terms | {"twin": terms["treated"], "never": response * 0}, market)
    for name in ("treated", "twin", "never"):
        assert fit.effect({name: 1}).estimate is None
        assert "singular design" in fit.effect({name: 1}).reason
    assert fit.effect({"treated": 1, "twin": 1}).estimate == pytest.approx(alone.estimate)


def test_an_effect_that_one_event_decides_gets_no_clustered_test():
    response, terms, market, event = sample(0, markets=200)
    effect = Sandwich(fit_mixed(response, terms | {"rare": event == 0}, market), event).effect({"rare": 1})
    assert effect.estimate is not None
    assert effect.clustered is None
    assert "rests on 1 of the events" in effect.reason


def test_markets_that_do_not_differ_make_a_singular_fit():
    market = np.repeat(np.arange(20), 2)
    fit = fit_mixed(np.tile([0.1, 0.3], 20), {"intercept": np.ones(40)}, market)
    assert fit.singular
    assert fit.coefficients == pytest.approx([0.2])


@pytest.mark.parametrize(
    ("response", "market", "reason"),
    [
        ([], [], "0 markets"),
        ([0.1, 0.2, 0.3, 0.5], [0, 0, 1, 1], "2 markets"),
        (np.arange(9) / 10, np.arange(9), "no market has two"),
        (np.full(20, 0.25), np.arange(20) // 2, "nothing varies"),
        (np.arange(20) // 2 / 10, np.arange(20) // 2, "nothing varies"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(response, market, reason):
    with pytest.raises(Unestimable, match=reason):
        fit_mixed(np.array(response), {"intercept": np.ones(len(response))}, np.array(market))
