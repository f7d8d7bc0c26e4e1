"""What `migrate` does to forecast.toml and to ensembles' rows. test_rereading.py covers the stored answers."""

import json
import stat

import pytest

from forecast_assets.home import Home
from forecast_assets.migrations import ensemble_members, migrate
from forecast_assets.settings import Settings
from forecast_assets_tests.archives import add_forecasts, add_questions, question

OFF = "choice_from_events = false\n"


@pytest.fixture
def file(home_path):
    """The settings of a home whose cases were built without choice cases."""
    add_questions(Home(home_path, Settings(backtest={"choice_from_events": False})), [question("a")])
    return home_path / "forecast.toml"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, f"\n[backtest]\n{OFF}"),
        ("[live]\nwhere = 'true'", f"[live]\nwhere = 'true'\n[backtest]\n{OFF}"),
        ("[backtest] # Mine.\r\nseed = 1\r\n", f"[backtest] # Mine.\r\n{OFF}seed = 1\r\n"),
    ],
)
def test_an_archive_without_choice_cases_says_so_in_its_settings(file, before, after, capsys):
    if before:
        file.write_bytes(before.encode())
        file.chmod(0o640)
    first, read_meanwhile = Home(), Home()
    for home in (first, read_meanwhile, Home()):
        migrate(home)
        assert not home.settings.backtest.choice_from_events
    assert file.read_bytes() == after.encode()
    assert not before or stat.S_IMODE(file.stat().st_mode) == 0o640
    assert capsys.readouterr().err.count("Added `choice_from_events = false`") == 1


@pytest.mark.parametrize(
    "content", [b"backtest.seed = 1\n", "[backtest]\n".encode("utf-16"), b"[live]\nwhere = '''\n[backtest]\n'''\n"]
)
def test_settings_that_cannot_take_the_line_are_left_alone_and_no_choice_case_is_added(file, content, capsys):
    file.write_bytes(content)
    migrate(home := Home())
    assert not home.settings.backtest.choice_from_events and file.read_bytes() == content
    assert "Add `choice_from_events = false`" in capsys.readouterr().err


def test_a_new_home_gets_choice_cases_and_no_settings_file(home):
    add_questions(home, [question("a")])
    migrate(again := Home())
    assert again.settings.backtest.choice_from_events and not (home.path / "forecast.toml").exists()


def test_an_ensemble_that_names_no_versions_may_rest_on_any_that_its_members_had_by_then(home):
    answers = dict.fromkeys(add_questions(home, [question("a", outcome=1)]), 0.3)
    for version in ("one", "two"):
        add_forecasts(home, "member", answers, version)
    add_forecasts(home, "panel", answers, kind="ensemble", options=json.dumps({"members": ["member", "other@old"]}))
    add_forecasts(home, "member", answers, "later")
    row = home.store.current_forecasters()["panel"]
    assert sorted(ensemble_members(home.store, row)) == ["member@one", "member@two", "other@old"]
    assert ensemble_members(home.store, row | {"members": ["member@two"]}) == ["member@two"]
