"""Choice, numeric and date questions and forecasts in users' files."""

import csv
import io
import json
import random
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.errors import ForecastError
from forecast_assets.imports.values import decimal_mark_shown, number, options_in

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
    with pytest.raises(ValueError, match="--decimal comma"):
        number("1,234")


def as_csv(rows, separator=","):
    writer = csv.DictWriter(
        out := io.StringIO(), dict.fromkeys(key for row in rows for key in row), delimiter=separator
    )
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def test_a_choice_is_the_same_in_any_layout_and_order(bring, ask):
    bring("questions", ASKED)
    rng, rows, expected = random.Random(0), [], {}
    for n in range(40):
        cuts = sorted(rng.sample(range(1, 100), 2))
        shares = dict(zip(("Red", "Green", "Blue"), (cuts[0], cuts[1] - cuts[0], 100 - cuts[1]), strict=True))
        own = {name: shares[name] / 100 for name in rng.sample(list(shares), 3)}
        listed = [own[name] for name in shares]
        layouts = [
            [{"probability_yes_per_category": listed}],
            [{"probability_yes_per_category": own}],
            [{"probability_yes_per_category": list(own.values()), "options": list(own)}],
            [{"probability": listed}],
            [{"probability": str(listed).replace(",", "")}],
            [{"probability_yes_per_category": listed}] * 2,
            [{"option": name, "probability": share} for name, share in own.items()],
        ]
        rows += [{"id": "c", "forecaster": f"f{n}"} | cells for cells in layouts[n % len(layouts)]]
        expected[f"f{n}"] = pytest.approx(listed)
    rng.shuffle(rows)
    bring("forecasts", as_csv(rows))
    bring("forecasts", json.dumps(rows), name="bot.json", prefix="json-")
    found = dict(ask("SELECT forecaster, probabilities FROM forecasts"))
    assert found == expected | {f"json-{name}": shares for name, shares in expected.items()}


def test_a_distribution_in_one_cell(bring, ask):
    bring("questions", ASKED)
    cdf = [round(0.1 + 0.004 * n, 3) for n in range(201)]
    rows = [
        {"id": "b", "probability_yes": 0.9},
        {"id": "n", "continuous_cdf": cdf},
        {"id": "z", "percentiles": {"10": 1.125, "90": 8}},
        {"id": "d", "continuous_cdf": []},
    ]
    for name, text in (("a.csv", as_csv(rows, ";")), ("b.json", json.dumps(rows))):
        assert bring("forecasts", text, name=name, forecaster=name).summary.startswith("3 forecasts")
    assert ask("SELECT cdf FROM forecasts WHERE market_id = 'user:n'") == [(pytest.approx(cdf),)] * 2
    assert ask("SELECT DISTINCT quantiles, quantile_values FROM forecasts WHERE market_id = 'user:z'") == [
        ([0.1, 0.9], [1.125, 8])
    ]


def test_each_faulty_answer_is_refused_for_its_own_cause(bring):
    bring("questions", ASKED)
    for cells, cause in [
        ({"id": "b", "probabilities": [0.3, 0.7]}, "Yes or no takes one `probability`"),
        ({"id": "c", "probabilities": [0.3, 0.7]}, "3 options, and 2 probabilities"),
        ({"id": "c", "probabilities": '{"Red": 0.1, "Red": 0.5, "Green": 0.3, "Blue": 0.2}'}, "each name once"),
        ({"id": "c", "probabilities": [0.5, 0.3, 0.2], "options": "Blue/Red/Green"}, "order .* in doubt"),
        ({"id": "c", "probability": "", "mine": [0.5, 0.3, 0.2]}, "a list in `mine`"),
        ({"id": "n", "cdf": [0.1, 0.5, 0.9]}, "201 numbers"),
        ({"id": "n", "quantiles": [250, 500, 750]}, "an object such as"),
        ({"id": "n", "quantile": "", "value": 30}, "column `quantile`: an empty cell"),
        ({"id": "n", "quantile": "NA", "value": 0.3}, "column `quantile`: an empty cell"),
        ({"id": "n", "forecast": 30}, "a row for each `quantile`"),
    ]:
        with pytest.raises(ForecastError, match=cause) as refused:
            bring("forecasts", as_csv([cells]), forecaster="Ann")
        assert "--percent" not in str(refused.value)


def test_a_quantile_as_a_spreadsheet_writes_it(bring, ask):
    bring("questions", ASKED)
    bring("forecasts", "id;forecaster;quantile;value\nn;Ann;2,5E-01;250\nn;Ann;7.50E-01;750")
    assert ask("SELECT quantiles FROM forecasts") == [([0.25, 0.75],)]


def test_when_skipping_leaves_nothing_the_faults_are_named(bring):
    bring("questions", ASKED)
    text = "id,user,p,choice,timestamp\nb,Ann,0.4,2,2025-02-01 09:00\nb,Bo,0.4,2,2025-04-01 09:00"
    with pytest.raises(ForecastError, match="column `choice`: '2'") as refused:
        bring("forecasts", text, skip_invalid=True)
    assert "timestamp" not in str(refused.value)


def test_a_point_before_three_digits_is_in_doubt_where_commas_may_be_decimal(bring, ask):
    row = {"id": "n", "question": "Q", "as_of": "2025-03-01", "range_min": 0, "range_max": "12.500"}
    german = as_csv([row], ";")
    others = (as_csv([row | {"as_of": "01.03.2025"}], "\t"), as_csv([row | {"weight": "0,5"}]))
    others += (as_csv([row | {"range_min": "0,5", "outcome": 1000}], ";"),)
    for text in (german, *others, json.dumps([row | {"outcome": "7,5"}])):
        for query in (None, "SELECT *, 0.5 AS price FROM file"):
            with pytest.raises(ForecastError, match=r"'12\.500?' could be thousands.*(--decimal|both decimal marks)"):
                bring("questions", text, query=query)
    for text, options, expected in [
        (german, {"decimal": "comma"}, (0, 12_500)),
        (german, {"decimal": "point"}, (0, 12.5)),
        (german, {"decimal": "comma", "query": "SELECT * REPLACE (9 / 8 AS range_min) FROM file"}, (1.125, 12_500)),
        (as_csv([row | {"range_min": "0,5"}], ";"), {}, (0.5, 12_500)),
        (as_csv([row | {"range_min": "0.5"}], ";"), {}, (0.5, 12.5)),
        (as_csv([row | {"range_min": "1,125", "range_max": "1000,5"}], ";"), {}, (1.125, 1000.5)),
        (as_csv([row]), {}, (0, 12.5)),
    ]:
        bring("questions", text, **options)
        assert ask("SELECT range_min, range_max FROM cases") == [expected]


def test_codes_for_types_are_read_or_translated_and_never_ignored(bring, ask):
    text = "id,question,as_of,qtype,options\na,Q,2025-03-01,T/F,\nb,Q,2025-03-01,mc,A|B|C\nc,Q,2025-03-01,num,\n"
    text += "d,Q,2025-03-01,B,\ne,Q,2025-03-01,amt,"
    with pytest.raises(ForecastError, match=r"(?s)'num' needs a range.*'B' is not a type") as refused:
        bring("questions", text)
    assert "--map" not in str(refused.value)
    # The user overlooks one code, which must stay a fault.
    query = re.search('--query "(.*)"', str(refused.value))[1].replace("...", "'B'", 1).replace("...", "'N'")
    assert bring("questions", text, query=query, skip_invalid=True).skipped == 2
    assert ask(TYPES) == [("a", "binary"), ("b", "choice"), ("d", "binary")]


def test_bounds_say_the_type_only_where_nothing_else_fits(bring, ask):
    header = "id,question,as_of,lower_bound,upper_bound,outcome\n"
    bring("questions", header + "d,Q,2025-03-01,2025-04-01T00:00:00,1 Jun 2025,2025-05-01\nn,Q,2025-03-01,0,20250601,1")
    assert ask(TYPES) == [("d", "date"), ("n", "numeric")]
    with pytest.raises(ForecastError, match="'1' could be yes or no"):
        bring("questions", header + "t,Between 50 and 55 degrees?,2025-03-01,50,55,1")
    with pytest.raises(ForecastError, match="'45767' could be a number, or a date"):
        bring("questions", header + "s,When?,45730,45767,45838,")
