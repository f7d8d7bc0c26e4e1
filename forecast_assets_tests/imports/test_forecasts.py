import json
import re

import numpy as np
import pandas as pd
import pytest

from forecast_assets.errors import ForecastError
from forecast_assets.imports.undo import undo_import
from forecast_assets_tests.archives import add_forecasts, add_questions, question

QUESTIONS = (
    "id,question,as_of,outcome\n007,Q,2025-03-01,1\nb,Q,2025-03-01 09:00,0\ntwice,Q,2025-03-01,1\ntwice,Q,2025-03-08,1"
)
HEADER = "id,forecaster,probability,as_of\n"
SCORES = "SELECT case_id[6:], forecaster, probability FROM scores ORDER BY ALL"


@pytest.fixture
def asked(bring):
    bring("questions", QUESTIONS)


def test_forecasts_find_their_cases_and_are_unverified(asked, bring, ask):
    text = HEADER + "007,Ann,0.9,\nb,Ann,0,2025-03-01\nuser:twice,Ann,70%,2025-03-08\ntwice,Bob,,2025-03-01\n007,Bob,1"
    done = bring("forecasts", text)
    assert ask(SCORES) == [
        ("007@2025-03-01T00:00:00Z", "Ann", 0.9),
        ("007@2025-03-01T00:00:00Z", "Bob", 1.0),
        ("b@2025-03-01T09:00:00Z", "Ann", 0.0),
        ("twice@2025-03-08T00:00:00Z", "Ann", 0.7),
    ]
    assert ask("SELECT DISTINCT verified, stale, input_hash FROM forecasts") == [(False, False, None)]
    assert ask("SELECT reason, count(*) FROM exclusions GROUP BY ALL") == [("not_answered", 4)]
    assert done.notes == ["No probability, so counted as not answered: 1 forecast."]
    assert not bring("forecasts", text).changes


def test_a_refusal_names_row_column_and_value(asked, bring, ask):
    refused = {
        "zz,Ann,0.5,": "row 3, column `id`: 'zz' is an unknown id",
        "7,Ann,0.5,": "Did you mean '007'?",
        "twice,Ann,0.5,": "'twice' is asked at several times (`2025-03-01`, `2025-03-08`)",
        "007,Ann,0.5,2025-03-02": "row 3, column `as_of`: '2025-03-02' is not an as_of of that question",
        "b,Ann,0.6,2025-03-01": "row 2 and row 3 are conflicting duplicates of 'b': column `probability` has '0.5' and",
        "b,market,0.5,": "--prefix",
    }
    for row, message in refused.items():
        with pytest.raises(ForecastError, match=re.escape(message)):
            bring("forecasts", f"{HEADER}b,Ann,0.5,\n{row}")
    with pytest.raises(ForecastError, match="Did you mean --source user"):
        bring("forecasts", f"{HEADER}b,Ann,0.5,", source="team")
    assert ask("FROM forecasts_history") == []


def test_an_import_cannot_take_the_name_of_a_model_run_here(home, bring, ask):
    [case] = add_questions(home, [question("a", outcome=1)])
    add_forecasts(home, "mine/direct", {case: 0.2})
    text = HEADER + "a,mine/direct,0.9,"
    with pytest.raises(ForecastError, match="a model that is run here"):
        bring("forecasts", text, source="test")
    bring("forecasts", text, source="test", prefix="old-")
    assert ask("SELECT forecaster, probability FROM scores ORDER BY 1") == [
        ("mine/direct", 0.2),
        ("old-mine/direct", 0.9),
    ]


def test_corrections_and_undos(asked, bring, home, ask):
    bring("forecasts", HEADER + "007,Ann,0.9,\nb,Ann,0.1,", name="first.csv")
    bring("forecasts", HEADER + "007,ann,0.8,\nb,ann,,", name="second.csv")
    assert [row[1:] for row in ask(SCORES)] == [("Ann", 0.8)]
    undo_import(home, "first.csv")
    assert [row[1:] for row in ask(SCORES)] == [("Ann", 0.8)]
    undo_import(home)
    assert ask("FROM current_forecasters") == []


def test_a_column_per_forecaster_or_one_forecaster_for_the_file(asked, bring, ask):
    bring("forecasts", "ID,Question,Outcome,Ann,Team,Notes\n007,Q,1,0.9,,Close in round 2\nb,Q,0,0.1,20%", wide=True)
    bring("forecasts", "id,model,p\n007,ignored,0.5", forecaster="My bot")
    assert [row[1:] for row in ask(SCORES)] == [("Ann", 0.9), ("My bot", 0.5), ("Ann", 0.1), ("Team", 0.2)]


def test_a_forecastbench_forecast_set(bring, ask):
    bring("questions", "id,question,as_of,outcome\nm1,Q,2025-03-02,1", source="manifold")
    answers = [{"id": name, "source": "manifold", "forecast": 0.7, "resolution_date": None} for name in ("m1", "m2")]
    content = {"organization": "Lab", "model": "bot", "forecast_due_date": "2025-03-02", "forecasts": answers}
    done = bring("forecasts", json.dumps(content), name="set.json")
    assert ask("SELECT forecaster, probability, verified FROM scores") == [("Lab bot", 0.7, False)]
    assert done.notes == ["Unknown ids, which the round of 2025-03-02 does not ask: 1 forecast, such as 'manifold:m2'."]


def test_a_submission_names_its_question_set_and_no_due_date(bring, ask):
    def submit(question_set, name):
        answers = [{"id": name, "source": "manifold", "forecast": 0.7, "resolution_date": None, "reasoning": None}]
        content = {"organization": "Lab", "model": "bot", "question_set": question_set, "forecasts": answers}
        return bring("forecasts", json.dumps(content), name="set.json")

    bring("questions", "id,question,as_of,outcome\nm1,Q,2025-03-02,1", source="manifold")
    for question_set, name, message in (
        ("2025-03-02-llm.json", "m2", "Unknown ids.*'manifold:m2'"),
        ("2025-03-16-llm.json", "m1", "no question of its round, 2025-03-16"),
        ("latest-llm.json", "m1", "which round"),
    ):
        with pytest.raises(ForecastError, match=message):
            submit(question_set, name)
    submit("2025-03-02-llm.json", "m1")
    assert ask("SELECT forecaster, probability FROM scores") == [("Lab bot", 0.7)]


def test_a_spreadsheet_reaches_the_report_with_the_brier_scores_that_pandas_gives(forecast, tmp_path):
    random = np.random.default_rng(7)
    chance = random.uniform(0.05, 0.95, 250)
    questions = pd.DataFrame(
        {
            "Question ID": [f"{number:04}" for number in range(250)],
            "Question": [f"Will thing {number} happen?" for number in range(250)],
            "As of": pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 90, 250), unit="D"),
            "Event": random.integers(0, 120, 250),
            "Market price": chance.round(2),
            "Outcome": np.where(random.random(250) < chance, "Yes", "No"),
        }
    )
    answers = questions.merge(pd.DataFrame({"Forecaster": [f"Person {n}" for n in range(4)]}), how="cross")
    answers["Probability"] = (answers["Market price"] + random.normal(0, 0.15, len(answers))).clip(0, 1).round(3)
    answers.loc[random.random(len(answers)) < 0.1, "Probability"] = None
    with pd.ExcelWriter(book := tmp_path / "league.xlsx") as writer:
        questions.to_excel(writer, sheet_name="Questions", index=False, startrow=2)
        answers[["Question ID", "Forecaster", "Probability"]].to_excel(writer, sheet_name="Answers", index=False)

    forecast("import", "questions", book, "--no-evaluate")
    printed = forecast("import", "forecasts", book).out

    expected = ((answers["Probability"] - (answers["Outcome"] == "Yes")) ** 2).groupby(answers["Forecaster"]).mean()
    board = json.loads(forecast("sql", "FROM leaderboard WHERE NOT verified", "--format", "json").out)
    assert {row["forecaster"]: row["brier"] for row in board} == pytest.approx(expected.to_dict(), abs=1e-12)
    assert all(row["rank"] for row in board)
    assert "base-rate" in printed and "a Brier of" in printed
    forecast("report", "--out", tmp_path / "report.html")
    assert "Person 3" in (tmp_path / "report.html").read_text(encoding="utf-8")

    forecast("import", "undo")
    assert "Person" not in forecast("sql", "SELECT forecaster FROM leaderboard").out
    assert re.search(r"2 .* forecasts +league.xlsx +undone", forecast("import", "list").out)
