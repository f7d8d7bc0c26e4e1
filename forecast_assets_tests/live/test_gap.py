"""The gap between live and backtest skill."""

from datetime import timedelta

import numpy as np
import pytest
from scipy.stats import ttest_ind

from forecast_assets.evaluation.live_skill import judged
from forecast_assets.evaluation.paired import DEFAULTS, PairedTest, gap_test, paired_test
from forecast_assets_tests.archives import START


def side(draw, events, weeks, mean=0.0, shared=0.0):
    """Two cases to an event. `shared` is the spread of the luck that a week's cases have in common."""
    event = np.repeat(np.arange(events), 2)
    week = event % weeks
    values = mean + draw.normal(0, 0.1, events)[event] + draw.normal(0, shared, weeks)[week]
    return paired_test(values, event, np.datetime64(START.date()) + week * np.timedelta64(timedelta(weeks=1)))


def test_independent_cases_give_welchs_test():
    draw = np.random.default_rng(0)
    a, b = draw.normal(0, 1, 40), draw.normal(0.5, 2, 90)
    gap, welch = (
        gap_test(paired_test(a, range(40)), paired_test(b, range(90)), DEFAULTS),
        ttest_ind(a, b, equal_var=False),
    )
    assert (gap.p_value, gap.low, gap.high) == pytest.approx((welch.pvalue, *welch.confidence_interval()))


def test_weeks_that_share_luck_raise_few_false_alarms():
    draw = np.random.default_rng(1)
    gaps = [gap_test(side(draw, 100, 5, shared=0.05), side(draw, 300, 12, shared=0.05), DEFAULTS) for _ in range(300)]
    assert np.mean([gap.p_value < 0.05 for gap in gaps]) < 0.08 < 0.3 < np.mean([gap.p_on_dates < 0.05 for gap in gaps])
    assert np.mean([judged([gap], DEFAULTS)[0]["established"] for gap in gaps]) < 0.02


@pytest.mark.parametrize(
    ("events", "weeks", "finding", "established", "words"),
    [
        (200, 8, "worse_live", True, "worse live than in backtests"),
        (200, 1, "worse_live", False, "worse live than in backtests on these dates; that may not carry over to others"),
        (20, 8, None, False, "undecided: only 20 events on one side, and a verdict needs 30"),
    ],
)
def test_a_verdict_needs_events_and_weeks(events, weeks, finding, established, words):
    draw = np.random.default_rng(2)
    gap = gap_test(side(draw, events, weeks), side(draw, 200, 8, mean=0.2), DEFAULTS)
    row, without = judged([gap, gap_test(side(draw, 50, 3), PairedTest(0, 0), DEFAULTS)], DEFAULTS)
    assert (row["finding"], row["established"], row["verdict"]) == (finding, established, words)
    assert row["low"] < -0.2 < row["high"] and (row["high"] < 0) == bool(finding)
    assert (without["gap"], without["low"], without["test"]) == (None,) * 3
