from datetime import datetime

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.imports.undo import undo_import
from forecast_assets.store.tables.markets import MARKETS, RESOLUTIONS
from forecast_assets_tests.rounds import market_question, resolution, series_question, write_round

DUE = "2025-03-02"
CLOSES = "2025-04-01T00:00:00+00:00"
QUESTIONS = [
    market_question("a", 0.5, "2025-02-20", CLOSES),
    market_question("b", 0.5, "2025-02-20", CLOSES, source="polymarket"),
    series_question("RATE", 1, ["2025-04-01"]) | {"freeze_datetime": "2025-02-20"},
]
A, B = resolution("a", 1.0, "2025-04-01"), resolution("b", 0.0, "2025-04-01", source="polymarket")
RATE = resolution("RATE", 1.0, "2025-04-01", source="fred")


@pytest.fixture
def read(home, tmp_path):
    """Imports a set that was checked on a day. Returns RATE's, a's and b's state, and from when it is learnable."""

    def read(checked, *rows):
        listed = [*rows, resolution("other", 0.4, checked, resolved=False)]
        read.notes = import_forecastbench(home, write_round(tmp_path / "clone", DUE, QUESTIONS, listed)).notes
        refresh_cases(home)
        sql = """
            SELECT concat_ws(' ', excluded, outcome, learnable_at::DATE) FROM case_outcomes
            WHERE as_of = ? ORDER BY market_id
        """
        return home.store.query(sql, [DUE])[0].to_pylist()

    return read


def test_a_markets_outcome_is_learned_only_once_it_must_have_been_known(read):
    assert read("2025-12-01", A, B, RATE) == ["1 2025-04-01", "1 2025-07-10", "0 2025-04-22"]


def test_an_outcome_that_was_seen_sooner_is_learnable_from_then_for_good(read):
    assert read("2025-04-04", A, B, RATE) == read("2025-12-01", A, B, RATE)
    assert read("2025-12-02", A, B, RATE) == ["1 2025-04-01", "1 2025-04-05", "0 2025-04-05"]


def test_a_market_that_was_seen_open_after_its_date_waits_until_it_is_seen_settled(read):
    assert read("2025-05-20", A, resolution("b", 0.1, "2025-05-20", False, "polymarket"), RATE)[2] == "pending"
    assert read("2025-06-01", A, B, RATE)[2] == "0 2025-06-02"


def test_a_question_with_no_row_is_void_until_it_gets_one(read):
    assert read("2025-04-10", A) == ["pending", "1 2025-04-11", "void"]
    assert read("2025-05-10", A)[0] == "void"
    assert [state[0] for state in read("2025-06-01", A, B, RATE)] == ["1", "1", "0"]


def test_an_outcome_can_be_withdrawn_or_reversed_and_that_undone(home, read, ask):
    read("2025-04-10", A, B, RATE)
    still_open = resolution("a", 0.9, "2025-04-20", resolved=False)
    assert read("2025-04-20", still_open, B | {"resolved_to": 1.0}) == ["pending", "pending", "1 2025-04-21"]
    assert {"Outcome changed upstream: 1 market.", "Outcome withdrawn upstream: 2 markets."} <= set(read.notes)
    undo_import(home)
    assert ask("SELECT outcome FROM resolutions ORDER BY market_id") == [(1,), (1,), (0,)]


def test_older_sets_and_missing_ones_take_no_outcome_away(home, read, tmp_path):
    before = read("2025-12-01", A, B, RATE)
    assert read("2025-06-01", B | {"resolved_to": 1.0}) == before and any("older" in note for note in read.notes)

    later = [market_question("c", 0.5, "2025-03-06")]
    part = write_round(tmp_path / "part", "2025-03-16", later, [resolution("c", 0.5, "2026-01-01", resolved=False)])
    import_forecastbench(home, write_round(part, DUE, QUESTIONS))
    assert home.store.value("SELECT count(outcome) FROM resolutions") == 3


def test_no_market_is_void_for_a_bad_row_a_round_with_no_set_or_where_it_is_captured(home, read, ask, tmp_path):
    assert read("2025-04-10", A | {"resolved_to": "soon"}, RATE)[1:] == ["pending", "void"]
    write_round(tmp_path / "clone", "2025-04-13", QUESTIONS[1:2])
    assert read("2025-04-13", A | {"resolved_to": "soon"}, RATE)[1:] == ["pending", "pending"]

    captured = {"market_id": "manifold:a", "event_id": "manifold:a", "source": "manifold", "origin": "capture"}
    home.store.add(MARKETS, [captured | {"question": "Will a happen?", "domain": "Other"}])
    assert read("2025-04-14", RATE)[1] == "pending"


def test_outcomes_stored_as_known_on_their_date_come_right_and_the_base_rate_with_them(home, read, tmp_path, ask):
    write_round(tmp_path / "clone", "2025-04-13", [later := market_question("c", 0.5, "2025-04-03")], [])
    settled = resolution(later["id"], 1.0, "2025-11-30")
    read("2025-12-01", A, B, RATE, settled)
    stored = home.store.rows("SELECT * EXCLUDE (recorded_at, batch_id) FROM resolution_states")
    home.store.append(RESOLUTIONS, [row | {"known_at": row["resolved_at"]} for row in stored])
    Backtest(home, BacktestRequest(("base-rate",))).run("base-rate")
    rate = "SELECT probability FROM scores WHERE market_id = 'manifold:c'"
    assert ask(rate) == [(2 / 3,)]

    read("2025-12-02", A, B, RATE, settled)
    assert ask("SELECT known_at::DATE::TIMESTAMP FROM resolutions WHERE market_id = 'manifold:a'") == [
        (datetime(2025, 7, 10),)
    ]
    assert ask(rate) == [(0.5,)]
