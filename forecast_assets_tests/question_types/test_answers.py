import json
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.answers import QUANTILES, InvalidAnswer, answer_as_json, checked_answer
from forecast_assets.case import Case, Forecast
from forecast_assets.llm.errors import CallFailure
from forecast_assets.llm.parsing import read_answer
from forecast_assets_tests.archives import day
from forecast_assets_tests.typed_archives import choice, dated, numeric

COLOURS = {"Red": 0.5, "Green": 0.3, "Blue": 0.2}
KM = numeric(unit="km")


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
    ],
)
def test_quantiles_are_read_in_the_usual_forms(reply):
    assert read(KM, reply).quantiles == {0.1: 10, 0.5: 20, 0.9: 40}


@pytest.mark.parametrize(
    ("market", "reply", "cause"),
    [
        (choice(), '{"probabilities": {"Red": 0.7, "Green": 0.3}}', "'Blue' has no probability"),
        (choice(), '{"probabilities": {"Red": 0.5, "Green": 0.3, "Blue": 0.1}}', "sum to 0.9"),
        (choice(), '{"probabilities": {"Red": 50, "Green": 30, "Blue": 20}}', "between 0 and 1"),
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
