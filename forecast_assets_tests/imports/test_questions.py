import re
from datetime import datetime

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.imports.undo import list_imports, undo_import
from forecast_assets.store.tables.markets import RESOLUTIONS

QUESTIONS = """\
id,question,as_of,outcome,resolved_at,event,close_at,price
007,Will it open?,2025-03-01,yes,2025-04-15,cafe,2025-05-01,0.35
7,Will it rain?,2025-03-04,no,,,,0.6
c,Will it pass?,2025-03-14,,,vote,2999-01-01,
"""
OUTCOMES = "SELECT market_id, outcome, price FROM case_outcomes ORDER BY ALL"


def test_questions_become_cases(bring, ask):
    assert bring("questions", QUESTIONS).summary == "3 questions as 3 cases, 2 with an outcome"
    columns = "case_id, event_id, price, outcome, matured, learnable_at, excluded"
    assert ask(f"SELECT {columns} FROM case_outcomes ORDER BY 1") == [
        ("user:007@2025-03-01T00:00:00Z", "user:cafe", 0.35, 1, True, datetime(2025, 5, 1, 23, 59, 59, 999999), None),
        ("user:7@2025-03-04T00:00:00Z", "user:7", 0.6, 0, True, None, None),
        ("user:c@2025-03-14T00:00:00Z", "user:vote", None, None, False, None, "pending"),
    ]


def test_a_question_resolved_by_its_as_of_is_imported_and_excluded(bring, ask):
    rows = ["a,Q,2025-03-02,1,2025-03-01", "b,Q,2025-03-02 12:00,1,2025-03-02", "c,Q,2025-03-02,1,2025-03-02 00:01"]
    done = bring("questions", "\n".join(["id,question,as_of,outcome,resolved_at", *rows]))
    assert ask("SELECT case_id[:6], reason FROM exclusions ORDER BY 1") == [
        ("user:a", "resolved_before_as_of"),
        ("user:b", "resolved_before_as_of"),
    ]
    assert "Resolved on or before as_of, and so excluded: 2 cases." in done.notes


def test_a_repeat_or_a_dry_run_writes_nothing(bring, home):
    assert bring("questions", QUESTIONS, dry_run=True).changes
    assert not home.store.written
    bring("questions", QUESTIONS)
    home.store.written.clear()
    assert not bring("questions", QUESTIONS, name="copy.csv").changes
    assert not home.store.written


def test_each_as_of_has_its_own_wording_and_price(bring, ask):
    rows = ["a,Early,2025-03-01,0.2,", "a,Later,2025-03-08,,1", "a,Later,2025-03-08,,1"]
    bring("questions", "\n".join(["id,question,as_of,price,outcome", *rows]))
    joined = "case_outcomes c JOIN market_wordings w ON w.market_id = c.market_id AND w.known_at = c.worded_at"
    assert ask(f"SELECT question, price, outcome FROM {joined} ORDER BY as_of") == [
        ("Early", 0.2, 1),
        ("Later", None, 1),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,Will it rain?,2025-03-09,yes", "row 3 and row 5 are conflicting duplicates of '7': column `outcome`"),
        ("7,Will it snow?,2025-03-04", "has 'Will it rain?' and 'Will it snow?'"),
        ("d,Will it?,2025-03-09,,,,,1.2", "row 5, column `price`: '1.2' is out of range"),
        ("d,Will it?,n/a", "row 5, column `as_of`"),
    ],
)
def test_one_bad_row_stops_the_whole_file(bring, home, row, message):
    with pytest.raises(ForecastError, match=f"Nothing was imported from questions.csv: .*{re.escape(message)}"):
        bring("questions", QUESTIONS + row)
    assert not home.store.written


def test_an_import_that_dies_midway_leaves_nothing_in_view(bring, home, ask, monkeypatch):
    put = home.store.files.put_rows

    def fail_late(name, rows):
        if name.startswith(f"{RESOLUTIONS.name}/"):
            raise KeyboardInterrupt
        put(name, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(home.store.files, "put_rows", fail_late)
        bring("questions", QUESTIONS)
    assert (ask("FROM markets"), list_imports(home.store)) == ([], [])
    assert bring("questions", QUESTIONS).batch


def test_a_correction_supersedes_and_an_undo_restores(bring, home, ask):
    bring("questions", QUESTIONS)
    before = ask(OUTCOMES)
    corrected = QUESTIONS.replace("yes,2025-04-15", "no,2025-04-15").replace(",no,,,,0.6", ",,,,,")
    assert "It takes back 1 outcome that an earlier file gave." in bring("questions", corrected, name="v2.csv").notes
    assert ask(OUTCOMES) == [("user:007", 0, 0.35), ("user:7", None, None), ("user:c", None, None)]
    assert ask("SELECT status FROM resolutions_history WHERE market_id = 'user:007' ORDER BY 1") == [("no",), ("yes",)]
    assert not bring("questions", corrected, name="v2.csv").changes

    undo_import(home)
    refresh_cases(home)
    assert ask(OUTCOMES) == before


@pytest.mark.parametrize("as_of", ["2025-02-20", "2025-03-06"])
def test_a_corrected_as_of_leaves_no_trace_of_the_old_one(bring, ask, as_of):
    bring("questions", QUESTIONS)
    corrected = QUESTIONS.replace("Will it rain?,2025-03-04,no,,,,0.6", f"Will it pour?,{as_of},no,,,,")
    bring("questions", corrected, name="v2.csv")
    found = ask(
        "SELECT as_of::DATE::TEXT, price, m.question FROM cases JOIN markets m USING (market_id) "
        "WHERE market_id = 'user:7'"
    )
    assert found == [(as_of, None, "Will it pour?")]
    assert not bring("questions", corrected, name="v2.csv").changes


@pytest.mark.parametrize(
    ("name", "replace", "cases"), [("w2.csv", None, 2), ("w2.csv", True, 1), ("w1.csv", None, 1), ("w1.csv", False, 2)]
)
def test_another_as_of_adds_a_case_unless_the_file_is_a_correction(bring, ask, name, replace, cases):
    bring("questions", "id,question,as_of\na,Q,2025-03-01", name="w1.csv")
    bring("questions", "id,question,as_of\na,Q,2025-03-08", name=name, replace=replace)
    assert len(ask("FROM cases")) == cases


def test_an_older_weekly_file_does_not_take_an_outcome_back(bring, ask):
    bring("questions", "id,question,as_of,outcome\na,Q,2025-03-08,1", name="w2.csv")
    bring("questions", "id,question,as_of,outcome\na,Q,2025-03-01,", name="w1.csv")
    assert ask("SELECT outcome FROM case_outcomes") == [(1,), (1,)]


def test_a_column_that_is_left_out_keeps_its_values(bring, ask):
    bring("questions", QUESTIONS)
    assert not bring("questions", "id,question,as_of\n007,Will it open?,2025-03-01", name="few.csv").changes
    bring("questions", "id,question,as_of,outcome\nc,Will it pass?,2025-03-14,void", name="late.csv")
    assert ask("SELECT event_id, excluded FROM case_outcomes WHERE market_id = 'user:c'") == [("user:vote", "void")]


def test_undoing_an_import_leaves_a_later_one_whole(bring, home, ask):
    bring("questions", QUESTIONS + "oops,A mistake,2025-03-01,1", name="first.csv")
    bring("questions", QUESTIONS.replace("0.35", "0.4"), name="second.csv")
    undo_import(home, "first.csv")
    refresh_cases(home)
    assert ask(OUTCOMES) == [("user:007", 1, 0.4), ("user:7", 0, 0.6), ("user:c", None, None)]
    assert [row["undone"] for row in list_imports(home.store)] == [True, False]
    with pytest.raises(ForecastError, match="undone already"):
        undo_import(home, "1")


def test_forecasts_return_with_their_questions(bring, home, ask):
    bring("questions", QUESTIONS)
    bring("forecasts", "id,forecaster,probability\n007,Ann,0.9")
    assert undo_import(home, "1").notes == ["Set aside until their questions are imported again: 1 forecast."]
    refresh_cases(home)
    assert ask("FROM scores") == []
    bring("questions", QUESTIONS)
    assert ask("SELECT forecaster, probability FROM scores") == [("Ann", 0.9)]


def test_real_files_stay_out_of_a_sandbox(bring, home):
    (home.path / "sandbox.json").write_text('{"offset_seconds": 0}')
    with pytest.raises(ForecastError, match="A sandbox holds only invented data"):
        bring("questions", QUESTIONS)


def test_a_close_that_gives_the_answer_away_is_hidden_or_excludes_the_case(bring, ask):
    done = bring(
        "questions",
        "id,question,as_of,close_at,resolved_at,outcome\n"
        "at-once,Q?,2025-03-01,2025-03-09T14:02:00Z,2025-03-09T14:02:00Z,yes\n"
        "odd-second,Q?,2025-03-01,2025-03-09T14:02:17Z,2025-03-09,yes\n"
        "scheduled,Q?,2025-03-01,2025-03-09T14:00:00Z,2025-03-09T16:00:00Z,no\n"
        "same-day,Q?,2025-03-01,2025-03-09,2025-03-09,no\n"
        "shut,Q?,2025-03-01,2025-01-10,,yes\n"
        "unscheduled,Q?,2025-03-01,,2025-03-09,yes\n",
    )
    assert ask("SELECT market_id[6:], close_at IS NOT NULL, excluded FROM case_outcomes ORDER BY 1") == [
        ("at-once", False, None),
        ("odd-second", False, None),
        ("same-day", True, None),
        ("scheduled", True, None),
        ("shut", True, "closed_before_as_of"),
        ("unscheduled", False, None),
    ]
    notes = " ".join(done.notes)
    assert "never shown to a model: 2 cases" in notes and "Closed before as_of, and so excluded: 1 case" in notes
    assert "resolved YES early: 3 cases" in notes
