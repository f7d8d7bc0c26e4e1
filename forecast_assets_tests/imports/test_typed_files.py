"""Choice, numeric and date questions and forecasts in users' files."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.errors import ForecastError
from forecast_assets.imports.choices import options_in
from forecast_assets.imports.values import decimal_mark_shown, number

ASKED = """\
id,question,as_of,Question Type,type,options,range_min,range_max,unit,outcome
b,Will it?,2025-03-01,Yes/No,sport,,,,,1
c,Which?,2025-03-01,multiple_choice,sport,Red|Green|Blue,,,,green
n,How far?,2025-03-01,discrete,travel,,0,"1,000",km,752.5 km
z,How many?,2025-03-01,Numeric,travel,,0,10,,0
d,When?,2025-03-01,date,travel,,2025-04-01,2025-05-01,,above_upper_bound
"""
ANSWERS = """\
id,forecaster,option,probability,quantile,value
b,Ann,,0.9,,
c,Ann,Green,30%,,
c,Ann,red,0.5,,
c,Ann,Blue,0.2,,
n,Ann,,,0.25,250
n,Ann,,,0.75,750
d,Ann,,,10,4 Apr 2025
d,Ann,,,90,2025-04-28
"""
TYPES = "SELECT market_id[6:], question_type FROM cases ORDER BY 1"


def test_every_type_reaches_its_own_scores(bring, ask):
    assert bring("questions", ASKED).summary == "5 questions as 5 cases, 5 with an outcome"
    assert ask(TYPES) == [("b", "binary"), ("c", "choice"), ("d", "date"), ("n", "numeric"), ("z", "numeric")]
    assert ask("SELECT outcome_option, outcome_value, position FROM typed_outcomes ORDER BY market_id") == [
        ("Green", None, None),
        (None, None, 2),
        (None, 752.5, 0.7525),
        (None, 0, 0),
    ]
    assert bring("forecasts", ANSWERS).summary.startswith("4 forecasts by 1 forecaster")
    assert ask("SELECT probability FROM scores") == [(0.9,)]
    assert ask("SELECT round(brier, 9) FROM choice_scores") == [(0.39,)]
    assert ask("SELECT quantiles, quantile_values FROM forecasts WHERE cdf IS NOT NULL ORDER BY market_id") == [
        ([0.1, 0.9], [datetime(2025, 4, day, tzinfo=UTC).timestamp() for day in (4, 28)]),
        ([0.25, 0.75], [250, 750]),
    ]
    assert len(ask("FROM numeric_scores")) == 2
    assert not bring("questions", ASKED).changes and not bring("forecasts", ANSWERS).changes

    # A later file without the columns keeps each type, and reads its outcomes by it.
    bring("questions", "id,question,as_of,outcome\nz,How many?,2025-03-01,1", name="update.csv")
    assert ask("SELECT status, value FROM resolutions WHERE market_id = 'user:z'") == [("number", 1)]


def test_a_faulty_forecast_is_refused_or_skipped_whole(bring, ask):
    bring("questions", ASKED)
    wrong = ANSWERS + "c,Bo,,0.5,,\nc,Cy,Red,0.5,,\nc,Cy,Blue,0.5,,\nn,Bo,,,0.1,9\nn,Bo,,,0.9,3\nb,Bo,Red,0.5,,\n"
    wrong += "n,Cy,,,0.1,1\nn,Cy,,,0.5,#REF!\nn,Cy,,,0.9,3\nb,Cy,Yes,0.5,,\nb,Cy,No,0.2,,\n"
    with pytest.raises(ForecastError) as refused:
        bring("forecasts", wrong)
    causes = ("for each `option`", "'Green' has no probability", "decrease", "not Yes or No", "#REF!", "sum to 1")
    assert [cause for cause in causes if cause not in str(refused.value)] == []
    assert bring("forecasts", wrong, skip_invalid=True).skipped == 11
    assert ask("SELECT forecaster, count(*) FROM forecasts GROUP BY ALL") == [("Ann", 4)]


def test_a_question_that_is_not_yes_or_no_is_never_stored_as_one(bring, ask):
    rows = [
        {"question_type": "binary", "resolution": "Yes"},
        {"question_type": "numeric", "resolution": "0"},
        {"question_type": "discrete", "resolution": "1"},
        {"question_type": "multiple_choice", "resolution": "They fall"},
        {"question_type": "ranking", "resolution": "1"},
        {"question_type": "binary", "options": ["Up", "Down", "Flat"], "resolution": "1"},
        {"options": ["0", "1", "2 or more"], "resolution": "1"},
        {"options": ["Yes", "No"], "resolution": "No"},
    ]
    text = json.dumps({"forecasts": [{"id": n, "title": "Q", "date": "2025-02-07", **r} for n, r in enumerate(rows)]})
    with pytest.raises(ForecastError, match=r"(?s)4 kinds.*needs a range.*needs its options.*not a type.*than two"):
        bring("questions", text, name="bot.json")
    bring("questions", text, name="bot.json", skip_invalid=True)
    assert ask(TYPES) == [("0", "binary"), ("6", "choice"), ("7", "binary")]


def test_files_in_the_shape_of_the_good_judgment_project(bring, ask):
    bring(
        "questions",
        "ifp_id,q_type,q_text,date_start,outcome,options\n"
        '1-0,0,Will it?,9/14/11,b,"(a) Yes, (b) No"\n'
        '2-6,6,When?,9/14/11,c,"(a) By May 1, 2012, (b) Later, (c) Never"\n',
        columns={"as_of": "date_start"},
    )
    rows = [("1-0", 1, "a", 0.4), ("1-0", 1, "b", 0.6), ("1-0", 2, "a", 0.1), ("1-0", 2, "b", 0.9)]
    rows += [
        ("2-6", day, *pair) for day in (3, 20) for pair in zip("abc", (day / 100, 0.5 - day / 100, 0.5), strict=True)
    ]
    lines = (f"{name},14,{option},{value},2011-09-{day:02} 17:00:27" for name, day, option, value in rows)
    bring("forecasts", "\n".join(["ifp_id,user_id,answer_option,value,timestamp", *lines]))
    assert ask("SELECT probability, outcome FROM scores") == [(0.1, 0)]
    assert ask("SELECT options, outcome_option FROM typed_outcomes") == [
        (["By May 1, 2012", "Later", "Never"], "Never")
    ]
    assert ask("SELECT probabilities FROM forecasts WHERE probability IS NULL") == [([0.03, 0.47, 0.5],)]


@pytest.mark.parametrize("text", ['["A b", "C"]', "['A b', 'C']", "A b | C", "(a) A b, (b) C"])
def test_lists_of_options(text):
    assert options_in(text) == ("A b", "C")


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_is_the_same_in_any_style(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert number(text) == number(text, decimal_mark_shown([text])) == hundredths / 100


def test_a_comma_that_could_be_either_is_settled_by_the_other_numbers():
    assert [number("1,234", decimal_mark_shown(["1,234", other])) for other in ("0.5", "0,5")] == [1234, 1.234]
    with pytest.raises(ValueError, match="both decimal marks"):
        number("1.000", decimal_mark_shown(["752.5", "1.000", "0,35"]))
    with pytest.raises(ValueError, match="decimal comma"):
        number("1,234")
