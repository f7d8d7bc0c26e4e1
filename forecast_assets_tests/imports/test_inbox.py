import os

import dagster as dg

from forecast_assets.api.runs import Runs
from forecast_assets.defs.imports import inbox
from forecast_assets.home import Home
from forecast_assets.imports.inbox import import_inbox, waiting
from forecast_assets.settings import Settings


def drop(home, name, text, finished=True):
    path = home.path / "inbox" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if finished:
        os.utime(path, (1e9, 1e9))
    return path


def test_the_sensor_takes_dropped_files_to_the_leaderboard_and_the_report(home, ask):
    drop(home, "a.csv", "id,forecaster,probability\nq,Ann,0.9")
    drop(home, "forecasts/bad.csv", "id,forecaster,probability\nq,Bob,35")
    drop(home, "notes.txt", "Remember the milk")
    drop(home, "z.csv", "id,question,as_of,outcome\nq,Will it?,2025-03-01,1")
    drop(home, "~$open.xlsx", "a lock")

    with Runs(home) as runs, dg.build_sensor_context(instance=runs.instance, resources={"home": home}) as context:
        assert isinstance(inbox(context), dg.RunRequest)
        assert runs.job("import_inbox")["user_files"]["refused"] == 2
        assert isinstance(inbox(context), dg.SkipReason)

    assert ask("SELECT forecaster, round(brier, 6) FROM leaderboard WHERE NOT verified") == [("Ann", 0.01)]
    assert "Ann" in (home.path / "report.html").read_text()
    assert len(list((home.path / "inbox/imported").glob("*.csv"))) == 2
    [reason] = (home.path / "inbox/refused").glob("*bad.csv.log")
    assert "row 2, column `probability`: '35'" in reason.read_text()


def test_nothing_is_taken_while_a_file_is_being_written(home):
    drop(home, "forecasts.csv", "id,forecaster,probability\nq,Ann,0.9")
    drop(home, "questions.csv", "id,question,as", finished=False)
    assert waiting(home) == []


def test_one_sheet_may_hold_questions_and_forecasts(home, ask):
    drop(home, "both.csv", "id,question,as_of,forecaster,probability\nq,Q,2025-03-01,Ann,0.9\nq,Q,2025-03-01,Bob,0.1")
    assert [file.imported for file in import_inbox(home)] == [True]
    assert (len(ask("FROM markets")), len(ask("FROM forecast_versions"))) == (1, 2)


def test_files_take_the_options_of_their_pattern(home, ask):
    options = {
        "game*": {"query": "SELECT *, team AS id, team || '?' AS question FROM file", "skip_invalid": True},
        "forecasts/*": {"wide": True, "map": {"id": "team"}},
        "typo.csv": {"wyde": True},
    }
    drop(home, "games.csv", "team,date\nOwls,2025-03-01\nRams,soon")
    drop(home, "forecasts/picks.csv", "team,Ann\nOwls,0.7")
    drop(home, "typo.csv", "id")
    handled = import_inbox(Home(home.path, Settings(imports={"inbox_options": options})))
    assert {file.name: file.imported for file in handled} == {"typo.csv": False, "games.csv": True, "picks.csv": True}
    assert "`wyde` is not an option" in handled[0].message
    assert ask("SELECT market_id, forecaster, probability FROM forecast_versions") == [("user:Owls", "Ann", 0.7)]
