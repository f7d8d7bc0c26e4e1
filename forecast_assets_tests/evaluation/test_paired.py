import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from benchmarks.false_wins import Scenario, draw, many_looks, one_look
from forecast_assets.evaluation.paired import (
    DEFAULTS,
    anytime_p,
    critical_z,
    e_value,
    gap_test,
    holm,
    long_shot_floor,
    look_alpha,
    paired_test,
    rounded_up,
    verdict,
    winner,
)


def left_out(differences, labels):
    """The jackknife variance and the effective number of groups, by really leaving each group out."""
    names, sizes = np.unique(labels, return_counts=True)
    moves = [differences[labels != name].mean() - differences.mean() for name in names]
    return (len(names) - 1) / len(names) * np.square(moves).sum(), sizes.sum() ** 2 / np.square(sizes).sum()


def sample(seed=0, events=80, **scenario):
    drawn = draw(Scenario("", events, within_event=0.7, within_date=0, **scenario), np.random.default_rng(seed))
    return drawn.differences, drawn.event, drawn.as_of


def test_worked_example():
    p, m = np.array([0.8, 0.3, 0.6, 0.1, 0.3, 0.9]), np.array([0.6, 0.4, 0.7, 0.2, 0.5, 0.6])
    y = np.array([1, 0, 0, 0, 1, 1])
    floor = long_shot_floor(p, m)
    test = paired_test((p - y) ** 2 - (m - y) ** 2, list("uuvwww"), [1, 2, 1, 2, 3, 3], floor=floor)
    assert (test.n, test.events, test.dates) == (6, 3, 3)
    three = [error for error in test.errors if error.by != "lasting"]
    assert [error.value**2 for error in three] == pytest.approx(
        [0.0033193, 0.0024194 + 0.0033193 - 0.0020174, 0.0045222], abs=1.5e-7
    )
    assert [error.freedom for error in three] == pytest.approx([1.5714, 1.5714, math.inf], abs=5e-5)
    p_values = [error.p_value(test.difference) for error in three]
    assert p_values == pytest.approx([0.5483, 0.5679, 0.5193], abs=5e-5)
    assert (test.p_value, test.p_on_dates, test.cohens_d) == pytest.approx((0.6243, 0.5483, -0.2977), abs=5e-5)
    assert test.detectable == pytest.approx(stats.t.ppf([0.975, 0.8], 18 / 7 - 1).sum() * test.standard_error)


def test_worked_example_of_the_e_value():
    assert critical_z(300, 0.05) == pytest.approx(3.1364, abs=5e-5)
    assert (e_value(0.01, 300), e_value(0.001, 300)) == pytest.approx((6.019, 28.997), abs=5e-4)
    assert anytime_p(0.001, 300) == pytest.approx(0.0345, abs=5e-5)
    assert e_value(look_alpha(300, 0.05), 300) == pytest.approx(20)
    assert math.isfinite(e_value(0.0, 300))


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_leaving_each_group_out(seed):
    random = np.random.default_rng(seed)
    event, week = random.integers(0, 40, 300), random.integers(0, 7, 300) ** 2 // 5
    differences = random.normal(size=300) + random.normal(size=40)[event] + random.normal(size=8)[week]
    (by_event, events), (by_week, weeks), (by_cell, _) = (
        left_out(differences, labels) for labels in (event, week, 100 * event + week)
    )
    references = [
        stats.t(events - 1, scale=by_event**0.5),
        stats.t(min(events, weeks) - 1, scale=(by_week + max(by_event - by_cell, 0)) ** 0.5),
    ]
    test = paired_test(differences, event, week)
    for error, t in zip(test.errors[:2], references, strict=True):
        assert error.p_value(test.difference) == pytest.approx(2 * t.sf(abs(differences.mean())))
        assert error.margin(0.05) == pytest.approx(t.ppf(0.975))
    assert test.high - test.difference == pytest.approx(max(error.margin(0.05) for error in test.errors))


@pytest.mark.parametrize(
    "written",
    [
        lambda times: times,
        lambda times: times.tz_convert("Asia/Tokyo").to_series(),
        lambda times: times.tz_localize(None).to_numpy(),
        lambda times: [time.isoformat() for time in times],
        lambda times: [time.date() for time in times],
    ],
)
def test_dates_are_grouped_into_utc_weeks_however_they_are_written(written):
    # From a Monday's first hour to the last hour of the third Sunday.
    times = pd.date_range("2026-03-02", periods=21 * 24, freq="h", tz="UTC")
    test = paired_test(np.sin(np.arange(len(times))), np.arange(len(times)), written(times))
    assert (test.dates, test.distinct_dates) == (3, 21)


@pytest.mark.parametrize(("dates", "message"), [(["2026-03-02", None], "date is missing"), ([1], "one date")])
def test_missing_dates_are_refused(dates, message):
    with pytest.raises(ValueError, match=message):
        paired_test([0.1, 0.2], [1, 2], dates)


@pytest.mark.parametrize(
    ("dates", "words"),
    [([0] * 200, "this one date"), ([0, 1] * 100, "these 2 dates"), ([0] * 190 + [*range(1, 11)], "these 11 dates")],
)
def test_few_dates_only_say_who_did_better_on_them(dates, words):
    noise = np.sin(np.arange(200)) / 10
    test = paired_test(noise - 0.1, range(200), dates)
    assert winner("A", "B", test, test.p_value) is None
    assert verdict("A", "B", test, test.p_value) == f"A did better on {words}; that may not carry over to others"
    close = paired_test(noise, range(200), dates)
    assert verdict("A", "B", close, close.p_value).endswith("a verdict needs dates in more weeks")


def test_a_lead_that_one_week_of_five_made_holds_for_those_dates_only():
    week = np.arange(500) % 5
    test = paired_test(np.sin(np.arange(500)) / 10 - 0.3 * (week == 0), range(500), week)
    assert verdict("A", "B", test, test.p_value).startswith("A did better on these 5 dates")
    assert verdict("A", "B", test, 1.0, p_on_dates=1.0) == "undecided: no clear gap, and too few events to detect 0.01"
    assert test.more_needed(0.01, DEFAULTS, False)[1] > 5, "more events would not do without more weeks"


def test_rounding_long_shots_to_zero_wins_nothing():
    price = np.linspace(0.01, 0.04, 40)
    assert paired_test(-(price**2), range(40), range(40)).p_value < 0.001
    test = paired_test(-(price**2), range(40), range(40), floor=long_shot_floor(0 * price, price))
    assert test.clustered_by == "floor"
    assert test.p_value > 0.4


def test_a_market_that_is_asked_again_has_only_one_outcome():
    assert long_shot_floor([0.1] * 4, [0.3] * 4, list("xxyy")) == pytest.approx(long_shot_floor([0.1] * 2, [0.3] * 2))


def test_with_one_case_per_event_it_is_the_plain_t_test():
    differences, event, _ = sample(markets=(1, 1))
    assert paired_test(differences, event).p_value == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_dates_never_narrow_the_interval():
    tests = [(paired_test(d, e, t), paired_test(d, e)) for d, e, t in (sample(seed, dates=12) for seed in range(30))]
    assert {both.clustered_by for both, _ in tests} == {"lasting"}
    assert all(both.high >= by_event.high for both, by_event in tests)


@pytest.mark.parametrize(
    "scenario",
    [Scenario("", 200, dates=5, times_of_day=True), Scenario("", 50, (1, 1), 50, within_date=0, long_shots=True)],
)
def test_false_wins_are_rare_where_events_alone_give_many(scenario):
    ours, by_events = one_look(scenario, trials=400)
    assert ours <= 0.06
    assert by_events > 0.25


def test_the_e_value_survives_looks_that_the_fixed_test_does_not():
    by_e_value, _, _, fixed = many_looks(Scenario("", 600, (1, 1), dates=30), trials=300)
    assert by_e_value <= 0.03
    assert fixed > 0.1


def test_the_detectable_effect_is_found_four_times_in_five():
    samples = [sample(seed, events=150) for seed in range(600)]
    effect = np.mean([paired_test(d, e).detectable for d, e, _ in samples])
    assert np.mean([paired_test(d + effect, e).p_value < 0.05 for d, e, _ in samples]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("differences", "events", "reason"),
    [
        ([], [], "no shared cases"),
        ([0.1, 0.3], [7, 7], "only one event"),
        ([0.1, 0.3] * 50, [7] * 99 + [8], "nearly every case"),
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


def test_an_interval_stays_within_what_brier_scores_can_differ_by():
    test = paired_test([-0.9, -0.1], [1, 2])
    assert (test.low, test.high) == test.interval(0.001) == (-1, 1)
    assert gap_test(test, test, DEFAULTS).interval(0.001) == (-2, 2)
    assert paired_test([-9, -1], [1, 2]).low < -9


def test_a_missing_difference_is_refused():
    with pytest.raises(ValueError, match="missing"):
        paired_test([0.1, np.nan], [1, 2])


@given(st.lists(st.tuples(st.floats(-1, 1), st.integers(-2, 6)), min_size=1, max_size=40))
def test_figures_are_finite_and_mirror_when_the_sides_swap(rows):
    differences, events = map(np.array, zip(*rows, strict=True))
    test, swapped = paired_test(differences, events), paired_test(-differences, [f"e{e + 2}" for e in events])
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
    more, freedom = close.more_events(0.01), close.clusters - 1
    growth = 1 + more / 80
    then = stats.t.ppf([0.975, 0.8], freedom * growth).sum() * close.standard_error / growth**0.5
    assert then == pytest.approx(0.01, rel=0.002)
    assert verdict("A", "B", close, 0.5) == "undecided: no clear gap, and too few events to detect 0.01"

    assert "enough events" in verdict("A", "B", paired_test(differences / 100, event), 0.5)
    assert "correction" in verdict("A", "B", paired_test(differences / 100 + 0.002, event), 0.06)
    assert "correction for testing many pairs" in verdict("A", "B", clear, 0.06)
    slight = paired_test(differences - close.low + 0.001, event)
    assert "correction for repeated looks" in verdict("A", "B", slight, 0.5, sequential=True)


def test_a_few_events_give_no_winner():
    test = paired_test([-0.2, -0.21, -0.19, -0.2], range(4))
    assert test.p_value < 0.001
    assert winner("A", "B", test, test.p_value) is None
    assert verdict("A", "B", test, test.p_value) == "undecided: only 4 events, and a verdict needs 30"


def test_counts_are_rounded_up_to_two_digits():
    assert [rounded_up(count) for count in (0.2, 7, 99, 101, 7049)] == [1, 7, 99, 110, 7100]
