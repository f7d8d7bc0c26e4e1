"""No later edit of a question or of the settings takes a live forecast out of the record."""

import csv
from datetime import timedelta

import pytest

from forecast_assets.cases import building as cases
from forecast_assets.cases.building import refresh_cases
from forecast_assets.evaluation.live_skill import live_skill
from forecast_assets.forecasters.roster import set_hidden
from forecast_assets.home import Home
from forecast_assets.imports.undo import undo_import
from forecast_assets.imports.user_files import import_file
from forecast_assets.sandbox.model_api import Scripted
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import EVENTS
from forecast_assets_tests.archives import add_questions

SCORED = "SELECT market_id, probability, live FROM scores WHERE forecaster = 'm/direct' ORDER BY ALL"
LIVE = [{"market_id": f"user:{name}", "probability": 0.25, "live": True} for name in "ab"]


@pytest.fixture
def load(desk, tmp_path):
    """Imports two questions of one event from the same file, as of some hours after three hours ago."""
    start = desk.home.now().replace(microsecond=0) - timedelta(hours=3)

    def run(hours=0, **more):
        as_of = start + timedelta(hours=hours)
        rows = [{"id": name, "event": "e", "question": f"{name}?", "as_of": as_of.isoformat()} | more for name in "ab"]
        with (path := tmp_path / "open.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        import_file(desk.home, "questions", path)
        refresh_cases(desk.home)
        return as_of.replace(tzinfo=None)

    return run


def answer_live_then_differently(desk):
    desk.api.answer = lambda _: Scripted(text="Probability: 0.25")
    assert all(row["live"] for row in desk.predict("m/direct"))
    desk.api.answer = lambda _: Scripted(text="Probability: 0.99")


def with_model(desk, name, **changes):
    settings = desk.home.settings
    models = settings.models | {name: settings.models[name].model_copy(update=changes)}
    desk.home = Home(desk.home.path, settings.model_copy(update={"models": models}))


@pytest.mark.parametrize("corrections", [[1], [-1], [1, 2, 0], ["undo", 1]])
def test_live_answers_move_with_a_corrected_as_of(desk, load, corrections):
    load()
    answer_live_then_differently(desk)
    for hours in corrections:
        if hours == "undo":
            undo_import(desk.home)
            refresh_cases(desk.home)
        else:
            as_of = load(hours)
    load(corrections[-1], outcome="yes")
    desk.backtest("m/direct")
    assert (desk.home.store.rows(SCORED), len(desk.api.requests)) == (LIVE, 2)
    assert desk.pairs("SELECT as_of, count(*) FROM cases GROUP BY ALL") == {as_of: 2}
    assert [row["live_n"] for row in live_skill(desk.home)] == [2]
    assert refresh_cases(desk.home) == 0


@pytest.mark.parametrize(("hours", "undone"), [(-22, False), (-72, False), (100, False), (-72, True)])
def test_a_case_stays_as_it_was_asked_if_its_answers_would_not_be_live_on_the_new_one(desk, load, hours, undone):
    asked_at = load(price=0.4)
    answer_live_then_differently(desk)
    if undone:
        undo_import(desk.home)
        refresh_cases(desk.home)
    load(hours, price=0.7)
    assert all(row["as_of"].replace(tzinfo=None) != asked_at for row in desk.predict("coin"))
    load(hours, price=0.7, outcome="yes")
    desk.backtest("m/direct")
    assert [row for row in desk.home.store.rows(SCORED) if row["live"]] == LIVE
    kept = desk.home.store.rows("SELECT question, price FROM cases WHERE as_of = ? ORDER BY ALL", [asked_at])
    assert kept == [{"question": "a?", "price": 0.4}, {"question": "b?", "price": 0.4}]
    assert refresh_cases(desk.home) == 0


def test_answers_that_an_earlier_release_lost_to_a_correction_come_back(desk, load, monkeypatch):
    load()
    answer_live_then_differently(desk)
    with monkeypatch.context() as earlier:
        earlier.setattr(cases, "keeping_live_answers", lambda store, affected, built: built)
        load(1, outcome="yes")
        desk.backtest("m/direct")
    assert [row["probability"] for row in desk.home.store.rows(SCORED)] == [0.99, 0.99]
    add_questions(desk.home, [desk.open_question("unrelated")])
    assert desk.home.store.rows(SCORED) == LIVE


def test_an_as_of_that_is_corrected_to_a_little_later_than_now_takes_the_answers_once_it_has_come(desk, load):
    load()
    answer_live_then_differently(desk)
    as_of = load(4, outcome="yes")
    assert desk.home.store.rows(SCORED) == LIVE
    later = desk.home.now() + timedelta(hours=2)
    desk.home.now = lambda: later
    refresh_cases(desk.home)
    assert desk.home.store.rows(SCORED) == LIVE
    assert desk.pairs("SELECT as_of, count(*) FROM cases GROUP BY ALL") == {as_of: 2}


@pytest.mark.parametrize(
    ("asked", "edited", "view", "scored"),
    [
        ({"options": "Red|Blue"}, {"options": "Blue|Green|Red", "outcome": "Red"}, "choice_scores", 2),
        ({"range_min": 0, "range_max": 50}, {"range_min": 0, "range_max": 90, "outcome": 20}, "numeric_scores", 2),
        (
            {"range_min": 0, "range_max": 50, "unit": "km"},
            {"range_min": 0, "range_max": 50000, "unit": "m", "outcome": 20},
            "numeric_scores",
            0,
        ),
    ],
)
def test_other_options_or_another_range_leave_it_scored_unless_the_unit_changes(
    desk, load, asked, edited, view, scored
):
    load(**asked)
    desk.predict("m/direct")
    load(**edited)
    assert desk.home.store.value(f"SELECT count(*) FROM {view} WHERE live AND forecaster = 'm/direct'") == scored


def test_an_event_that_was_answered_live_as_a_choice_stays_one(desk):
    asked = [desk.open_question(name, event="e", origin="capture", price=0.5) for name in "ab"]
    event = {name: asked[0]["market"][name] for name in ("event_id", "source", "domain", "origin", "known_at")}
    desk.home.store.add(EVENTS, [event | {"kind": "mutually_exclusive", "title": "Which?"}])
    add_questions(desk.home, asked)
    times = desk.home.store.rows("SELECT market_id, as_of, active FROM case_times")
    desk.home.store.add(CASE_TIMES, [row | {"origin": "capture"} for row in times])
    desk.predict("m/direct")
    settings = desk.home.settings
    without = settings.backtest.model_copy(update={"choice_from_events": False})
    refresh_cases(home := Home(desk.home.path, settings.model_copy(update={"backtest": without})))
    assert home.store.value("SELECT count(*) FROM forecasts WHERE live AND forecaster = 'm/direct'") == 3


def test_a_setting_that_changes_no_request_keeps_the_answers_live(desk, load):
    load()
    answer_live_then_differently(desk)
    load(outcome="yes")
    with_model(desk, "m", context_tokens=32000)
    (summary,) = desk.backtest("m/direct")
    assert summary.new_version and (desk.home.store.rows(SCORED), len(desk.api.requests)) == (LIVE, 2)
    assert [(row["forecaster"], row["live_n"], row["backtest_n"]) for row in live_skill(desk.home)] == [
        ("m/direct", 2, 0)
    ]


def test_an_earlier_version_keeps_its_live_record_and_lends_it_to_no_other_answer(desk, load):
    load()
    answer_live_then_differently(desk)
    load(outcome="yes")
    (before,) = live_skill(desk.home)
    desk.api.answer = lambda _: Scripted(text="Probability: 0.25")
    with_model(desk, "m", temperature=0.3)
    desk.backtest("m/direct")
    assert [row["live"] for row in desk.home.store.rows(SCORED)] == [False, False]
    earlier = f"m/direct@{before['version']}"
    assert live_skill(desk.home) == [before | {"forecaster": earlier}]
    set_hidden(desk.home.store, [earlier], True)
    assert live_skill(desk.home) == []
