import json
from datetime import date

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.parsing import read_answer
from forecast_assets.questions.answers import QUANTILES, InvalidAnswer, answer_as_json, checked_answer
from forecast_assets.questions.case import Case, Forecast
from forecast_assets_tests.archives import day
from forecast_assets_tests.typed_archives import choice, dated, numeric

COLOURS = {"Red": 0.5, "Green": 0.3, "Blue": 0.2}
KM, RATE = numeric(unit="km"), numeric(range_max=8, unit="%")
LINES = "Red: 50%\nGreen: 30%\nBlue: 20%"


def read(market, reply):
    return read_answer(reply, Case(case_id="c", as_of=day(0), market=market, event_id="e", source="test"))


@pytest.mark.parametrize(
    "reply",
    [
        '{"rationale": "x", "probabilities": {"Red": 0.5, "Green": 0.3, "Blue": 0.2}}',
        '<think>{"Red": 1}</think>```json\n{\n"blue": "20%",\n" RED ": "50%",\n"green": 0.3\n}\n```',
        '{"answer": {"probabilities": [0.5, 0.3, 0.2]}}',
        '[{"option": "Red", "probability": 0.5}, {"option": "Green", "probability": 0.3},'
        ' {"option": "Blue", "probability": 0.2}]',
        "Red won 3 of 5.\nRed: 90%\nBut:\n\n- **Red**: 50%\n- **Green**: 30%\n- **Blue**: 20%\nThat is all.",
        '{"probabilities": {"Red": 0.495, "Green": 0.297, "Blue": 0.198}}',
        '{"probabilities": {"Red": 50, "Green": 30, "Blue": 20}}',
        '{"probabilities": [0.2, 0.5, 0.3], "options": ["Blue", "Red", "Green"]}',
        '{"labels": ["Green", "Blue", "Red"], "answer": {"probabilities": [30, 20, 50]}}',
        'Draft: {"Red": 0.9, "Green": 0.1, "Blue": 0}\nSo: ' + json.dumps(COLOURS),
        "Red: 50 (the holder: in form)\nGreen: 30 - injured\nBlue: 20\nTotal: 100%",
        "Base rate:\nRed: 40%\nGreen: 40%\nBlue: 20%\n2. I began at [40,40,20].\n\n**Probabilities:** [50, 30, 20]",
        "Red: 40%\nGreen: 40%\nBlue: 20%\n\nFinal probabilities (moved from the base rate):\n" + LINES,
        "Red leads at 50%, and Green and Blue trail.\nProbabilities: [50, 30, 20]",
        "In this order ['Red', \"Green\", 'Blue']:\n\n" + LINES,
        'In the order ["Red", "Green", "Blue"]:\n[50%, 30%, 20%]',
    ],
)
def test_a_choice_is_read_in_the_usual_forms(reply):
    assert read(choice(), reply).probabilities == pytest.approx(COLOURS)


@pytest.mark.parametrize(
    "reply",
    [
        '{"unit": "KM", "quantiles": {"0.1": 10, "0.5": 20, "0.9": 40}}',
        '{"percentiles": {"90": "40 km", "10": "10km", "50": "20"}}',
        '{"quantiles": {"p10": 10, "p50": 20, "p90": 4e1}}',
        "Reasons.\nPercentile 10: 10\nPercentile 50: 20\nPercentile 90: 40",
        "10th percentile: 10 km\n50th percentile: 20 km\n90th percentile: 40 km",
        "10th percentile: 10\nMedian: 20\n90th percentile: 40",
        "0.1: 10\nMedian (P50): 20\n0.9: 40",
        '{"quantiles": {"1E-01": 10, "50%": 20, "9E-01": 40}}',
        '{"quantiles": [0.1, 0.5, 0.9], "values": [10, 20, 40]}',
        '{"quantiles": {"0.1": 10, "0.5": 20, "0.9": 40}}\n**Explanation:**\n- Median: 20 km, as last year.',
        '[{"percentile": 10, "probability": 0.1, "value": 10}, {"percentile": 50, "value": 20},'
        ' {"percentile": 90, "value": 40}]',
        "P10: 10 (a calm year, as in 2019)\n  That needs luck.\nP50: 20 (km)\nP90: 40 \u2013 storms",
        "Percentile\u00a010:\u00a010\nPercentile\u202f50: 20\nPercentile 90\uff1a40",
        "P10: 10\nP50: 20\nP90: 40\n\nAgain:\nP90: 40.0\nP50: 20\nMedian: 20\nP10: 10",
        "Median: 25 in the past\nThat was 3 years ago.\n\nPrediction:\nP10: 10\nP50: 20\nP90: 40",
    ],
)
def test_quantiles_are_read_in_the_usual_forms(reply):
    assert read(KM, reply).quantiles == {0.1: 10, 0.5: 20, 0.9: 40}


@pytest.mark.parametrize(
    ("market", "reply", "cause"),
    [
        (choice(), '{"probabilities": {"Red": 0.7, "Green": 0.3}}', "'Blue' has no probability"),
        (choice(), '{"probabilities": {"Red": 0.5, "Green": 0.3, "Blue": 0.1}}', "sum to 0.9"),
        (choice(), '{"probabilities": {"Red": 50, "Green": 30, "Blue": 10}}', "sum to 90, not 100"),
        (choice(), '{"probabilities": {"Red": 5, "Green": 3, "Blue": 2}}', "between 0 and 1"),
        (choice(), "Blue, Red, Green\nProbabilities: [20, 50, 30]", "own order"),
        (choice(), "Blue: 25%\nRed: 45%\nGreen: 30%\n\nProbabilities: [20, 50, 30]", "own order"),
        (choice(), "I give Blue 30%.\nProbabilities: [30, 50, 20]", "own order"),
        (choice(), "| Blue | 20% |\n| Red | 50% |\n| Green | 30% |\nProbabilities: [0.2, 0.5, 0.3]", "own order"),
        (
            choice(),
            '{"why": "Blue leads, with Red second and Green last.", "probabilities": [50, 30, 20]}',
            "own order",
        ),
        (KM, '{"quantiles": {"0.1": 10, "0.5": 20, "0.9": 40}}\nMedian: 25, on reflection', "two or more"),
        (KM, '{"quantiles": {"0.1": 10, "0.5": 20, "0.9": 40}}\nMedian: 20, or rather 25', "two or more"),
        (choice(), "Most likely first.\nSorted probabilities: [50, 30, 20]", "own order"),
        (choice(), '{"ranking": ["Blue", "Red", "Green"], "probabilities": [0.5, 0.3, 0.2]}', "own order"),
        (choice(), '{"options": ["A", "B", "C"], "probabilities": [0.5, 0.3, 0.2]}', "not one of the options"),
        (choice(), "Base rate probabilities: [50, 30, 20]", "may not be its own"),
        (choice(), "Probabilities: [50, 30, 20]\nNo, make Red 10.", "other numbers follow"),
        (choice(), LINES + '\nThe crowd has:\n{"Red": 0.2, "Green": 0.3, "Blue": 0.5}', "two different answers"),
        (choice(), json.dumps(COLOURS) + '\n{"Red": 0.2, "Green": 0.3, "Blue": 0.5}', "two different answers"),
        (choice(), json.dumps(COLOURS) + '\nBetter: {"A": 0.2, "B": 0.3, "C": 0.5}', "not one of the options"),
        (choice(), "Red: 50% (or 40%)\nGreen: 30%\nBlue: 20%", "between 0 and 1"),
        (KM, "P5: 4\nP10 is 10\nP50: 20\nP90: 40", "may be one of the quantiles"),
        (KM, "P10 is 10\nP50: 20\nP90: 40", "may be one of the quantiles"),
        (KM, "P10: 10\nIt was 8 in a bad year.\nP50: 20\nP90: 40", "two different answers"),
        (KM, "P10: 10\nP50: 20\nAdjusted upper tail:\nP75: 30\nP90: 40", "two different answers"),
        (KM, "P10: 10\nP90: 40\n\nP10: 12\nP90: 40", "two different answers"),
        (KM, "P10: 10 (miles)\nP90: 40", "not in the unit"),
        (KM, "P10: 10 (leagues)\nP90: 40 (leagues)", "not in the unit"),
        (KM, "P10: 10 (if it rains)\nP90: 40", "not in the unit"),
        (KM, "Q1: 10\nQ3: 40", "may be a quartile"),
        (KM, "P10: \u2014 10\nP90: 40", "not a number"),
        (RATE, "2.5%: 10%\n3%: 40%\n3.5%: 50%", "may be chances"),
        (RATE, '{"probabilities": {"2": 0.2, "3": 0.3, "4": 0.5}}', "may be chances"),
        (numeric(unit="%"), "25%: 10%\n50%: 40%\n75%: 90%", "may be chances"),
        (numeric(unit="%"), '{"quantiles": {"0.1": 0.3, "0.9": 0.6}}', "wrong unit"),
        (numeric(range_max=900_000), '{"quantiles": {"0.1": 310, "0.9": 640}}', "wrong unit"),
        (numeric(range_min=-5e6, range_max=5e6), "P10: -1.5\nP90: 2", "wrong unit"),
        (numeric(range_max=5e6), "In millions:\nP10: 0\nP90: 2", "in millions"),
        (numeric(range_min=1, range_max=1e7, zero_point=0), "P10: 2\nP90: 5\nAll in millions.", "in millions"),
        (choice(), '{"probabilities": {"Red": 0.5, "Green": 0.5, "Blue": 0, "Pink": 0}}', "'Pink' is not one"),
        (choice(), '{"probabilities": {"Red": 0.5, "red": 0.3, "Blue": 0.2}}', "given twice"),
        (choice(), '{"probabilities": {"Red": true, "Green": 0, "Blue": 0}}', "between 0 and 1"),
        (choice(), '{"probabilities": {"Red": NaN, "Green": 0.5, "Blue": 0.5}}', "between 0 and 1|not valid"),
        (choice(), '{"probability": 0.3}', "not one of the options"),
        (choice(), "Red: 50%\nGreen: 30%\nBlue: 20%\nNo, make Red 10%.", "states no probability"),
        (choice(), json.dumps(COLOURS) + "\nRed: 0.2\nGreen: 0.3\nBlue: 0.5", "two different answers"),
        (choice(), '{"probabilities": {"Red": 0.5, "Gre', "not closed"),
        (choice(), "I cannot predict that.", "declined"),
        (KM, '{"quantiles": {"0.1": 30, "0.5": 20, "0.9": 40}}', "decrease from 0.1 to 0.5"),
        (KM, '{"unit": "miles", "quantiles": {"0.1": 10, "0.9": 40}}', "not in the unit 'km'"),
        (KM, '{"quantiles": {"0.1": "10 miles", "0.9": "40 miles"}}', "not in the unit 'km'"),
        (KM, '{"quantiles": {"0.1": 10000, "0.9": 40000}}', "wrong unit"),
        (numeric(range_min=2, range_max=6, unit="%"), '{"quantiles": {"0.1": 0.03, "0.9": 0.05}}', "wrong unit"),
        (numeric(), '{"quantiles": {"0.1": "1.2 million", "0.9": "2 million"}}', "not a plain number"),
        (KM, '{"quantiles": {"0.1": "1,5", "0.9": "10-20"}}', "not a number"),
        (KM, '{"quantiles": {"0.5": 20}}', "two or more"),
        (KM, '{"quantiles": {"0.1": null, "0.9": 1e999}}', "not a number|not valid"),
        (dated(), '{"quantiles": {"0.1": "03/04/2025", "0.9": "2025-05-01"}}', "not a date"),
        (dated(), '{"quantiles": {"0.1": 10, "0.9": 40}}', "not a date"),
    ],
)
def test_a_doubtful_reply_is_a_failure_that_names_the_cause(market, reply, cause):
    with pytest.raises(CallFailure, match=cause):
        read(market, reply)


@pytest.mark.parametrize(
    ("market", "reply", "values"),
    [
        (numeric(range_min=-40), "P10: \u201312\nP90: \u22123", [-12, -3]),
        (numeric(range_max=1e6), "P10: 12 500\nP90: 1\u202f100\u202f000", [12_500, 1_100_000]),
        (numeric(range_max=5000), "P10: 0\nP90: 2", [0, 2]),
        (numeric(), "P10: 1\nP90: 3", [1, 3]),
        (numeric(unit="%"), "P10: 0.2%\nP90: 0.6%", [0.2, 0.6]),
        (numeric(unit="%"), "My percentiles:\n10%: 20%\n90%: 60%", [20, 60]),
        (numeric(range_max=5e6), "It sells in millions.\nP10: 1,300,000\nP90: 2,000,000", [1.3e6, 2e6]),
        (dated(), "P10: 2025\u201103\u201111 (early)\nP90: 2025-04-20T00:00:00Z", [day(10), day(50)]),
    ],
)
def test_values_are_read_however_they_are_set(market, reply, values):
    assert list(read(market, reply).quantiles.values()) == values


def test_quantiles_on_the_lower_bound_put_nothing_more_below_it():
    def below_and_in_first_bin(quantiles):
        cdf = checked_answer(numeric(), quantiles).cdf
        return (cdf[0] - 0.0005) / 0.99, (cdf[1] - cdf[0]) / 0.99

    assert below_and_in_first_bin({0.1: 0, 0.9: 0}) == pytest.approx((0, 1), abs=1e-3)
    assert below_and_in_first_bin({0.1: 0, 0.6: 0, 0.9: 60}) == pytest.approx((0, 0.6025), abs=1e-3)
    assert below_and_in_first_bin({0.1: -5, 0.2: 0, 0.6: 0, 0.9: 60}) == pytest.approx((0.2, 0.4025), abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantile_at_or_near_the_zero_point_does_not_pull_the_next_out_of_a_logarithmic_range(sign):
    low, high = sorted((sign, sign * 1000))
    market = numeric(range_min=low, range_max=high, zero_point=0)

    def beyond(nearest):
        cdf = checked_answer(
            market, dict(zip((0.1, 0.5, 0.9)[::sign], (nearest, sign * 100, sign * 500), strict=True))
        ).cdf
        return cdf[0] if sign == 1 else 1 - cdf[-1]

    shares = [beyond(sign * nearest) for nearest in (0.9, 0.5, 1e-9, 0, -1)]
    assert shares == sorted(shares) and shares[0] > 0.1 and shares[-1] < 0.3


def test_options_that_differ_only_in_case_or_look_like_keys_are_told_apart():
    assert read(choice(options=("US", "us")), '{"US": 0.9, "us": 0.1}').probabilities == {"US": 0.9, "us": 0.1}
    assert read(choice(options=("1", "2: a tie")), "1: 0.9\n2: a tie: 0.1").probabilities == {"1": 0.9, "2: a tie": 0.1}


def test_quantiles_become_straight_lines_with_a_hundredth_of_uniform_mixed_in():
    cdf = np.array(checked_answer(numeric(), {0.25: 40, 0.5: 50, 0.75: 70}).cdf)
    uniform = np.linspace(0.05, 0.95, 201)
    lines = (cdf - 0.01 * uniform) / 0.99
    assert lines[[0, 60, 70, 80, 100, 120, 180, 200]] == pytest.approx([0, 0, 0.125, 0.25, 0.5, 0.625, 1, 1])


def test_dates_and_logarithmic_ranges_are_placed_on_their_scale():
    when = checked_answer(dated(), {0.25: date(2025, 3, 11), 0.5: "2025-04-20", 0.75: "2025-05-01T02:00+02:00"})
    assert (when.cdf[100], when.quantiles[0.75]) == (pytest.approx(0.5), day(61))
    wide = numeric(range_min=1, range_max=10_000, zero_point=0)
    assert checked_answer(wide, {0.1: -5, 0.5: 100, 0.9: 1000}).cdf[100] == pytest.approx(0.5)


@given(st.lists(st.floats(-150, 250), min_size=7, max_size=7), st.booleans(), st.booleans())
def test_any_ordered_quantiles_give_a_cdf_with_a_chance_in_every_bin(values, open_lower, open_upper):
    # Less is taken for a percentage that is given as a fraction.
    assume(0 in values or max(map(abs, values)) >= 1)
    market = numeric(open_lower=open_lower, open_upper=open_upper)
    answer = checked_answer(market, dict(zip(QUANTILES, sorted(values), strict=True)))
    assert (np.diff(answer.cdf) > 0).all()
    assert (answer.cdf[0] > 0, answer.cdf[-1] < 1) == (open_lower, open_upper)
    assert checked_answer(market, answer) == answer == read(market, json.dumps(answer_as_json(answer)))


@given(st.text(alphabet='{}[]":,.0159%\n RedGrnBlu-p', max_size=60), st.sampled_from([choice(), KM, dated()]))
def test_any_text_is_an_answer_or_a_failure(text, market):
    try:
        assert read(market, text).probability is None
    except CallFailure as failure:
        assert failure.kind in ("unreadable", "cut_off")


def test_an_answer_of_another_type_is_refused():
    for market, answer in ((choice(), Forecast(0.3)), (KM, 0.3), (KM, Forecast(probabilities=COLOURS)), (KM, None)):
        with pytest.raises(InvalidAnswer):
            checked_answer(market, answer)
