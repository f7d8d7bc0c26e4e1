"""What a correction or an undo does to the rows that leaned on the old ones."""

from datetime import datetime

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.undo import undo_import
from forecast_assets.imports.user_files import import_file
from forecast_assets_tests.rounds import plain_round


def imported(home, kind, name, text):
    (home.path / name).write_text(text)
    import_file(home, kind, home.path / name, ImportOptions())
    refresh_cases(home)


def test_an_earlier_as_of_keeps_the_columns_that_the_file_leaves_out(home):
    imported(home, "questions", "q.csv", "id,question,as_of,event,close_at\na,Rain?,2025-03-02,e,2025-04-01 12:00")
    imported(home, "questions", "q.csv", "id,question,as_of\na,Rain?,2025-03-01")
    assert home.store.rows("SELECT as_of, event_id, close_at FROM cases") == [
        {"as_of": datetime(2025, 3, 1), "event_id": "user:e", "close_at": datetime(2025, 4, 1, 12)}
    ]


def test_a_later_as_ofs_text_never_reaches_an_earlier_case(home):
    imported(home, "questions", "q.csv", "id,question,as_of,background\na,Rain?,2025-01-01,January")
    imported(home, "questions", "q.csv", "id,question,as_of,background\na,Rain?,2025-03-01,March")
    imported(home, "questions", "more.csv", "id,question,as_of\na,Rain?,2025-02-01")
    assert home.store.rows("SELECT background FROM market_wordings WHERE known_at = '2025-02-01'") == [
        {"background": None}
    ]


def test_a_forecastbench_import_cannot_be_undone_from_under_a_later_one(home, tmp_path):
    for markets in (2, 3):
        import_forecastbench(home, plain_round(tmp_path, markets))
    with pytest.raises(ForecastError, match="Undo it first"):
        undo_import(home, "1")
    undo_import(home, "2")
    assert home.store.value("SELECT count(*) FROM markets") == 2


def test_an_ensemble_loses_its_scores_when_a_members_import_is_undone(forecast, home):
    imported(home, "questions", "q.csv", "id,question,as_of,outcome\na,Rain?,2025-03-01,yes")
    imported(home, "forecasts", "f.csv", "id,forecaster,probability\na,bot,0.9")
    (home.path / "forecast.toml").write_text('[strategies.team]\nkind = "ensemble"\nmembers = ["bot", "coin"]')
    scores = "SELECT probability FROM scores WHERE forecaster = 'team'"
    backtest = Backtest(Home(home.path), BacktestRequest(("coin", "team")))
    for name in backtest.forecasters:
        backtest.run(name)
    assert home.store.value(scores) == pytest.approx(0.7)
    forecast("import", "undo")
    assert home.store.rows(scores) == []
