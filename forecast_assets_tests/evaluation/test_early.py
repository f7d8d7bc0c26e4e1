"""The early read: models against later prices, provisionally, and with no selection on how markets went."""

from functools import partial

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.split import ensure_stored_cut, seen_by
from forecast_assets.errors import ForecastError
from forecast_assets.evaluation.evaluate import evaluate, filtered_tables
from forecast_assets.evaluation.result_filter import ResultFilter
from forecast_assets.home import Home
from forecast_assets.report import use_cases
from forecast_assets.report.early import early_read
from forecast_assets.report.results import Results
from forecast_assets.report.text import plain_text
from forecast_assets.sandbox.forecasters import answer
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.world import World
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


def open_question(name, asked=0, **about):
    return question(name, as_of=day(asked), price=0.5, **{"close_at": day(200)} | about)


def add_prices(home, quotes):
    """Each is a market's name, a day, a price and perhaps a flag."""
    columns = "market_id", "quoted_at", "price", "flag"
    rows = [(f"test:{name}", day(when), *rest) for name, when, *rest in quotes]
    home.store.add(PRICES, [dict(zip(columns, row, strict=False)) | {"origin": "user"} for row in rows])


def test_the_check_value_and_which_later_price_counts(tmp_path):
    home = Home(tmp_path)
    ids = add_questions(
        home,
        [
            *map(open_question, ("p", "q")),
            open_question("settled later", outcome=1, resolved_at=day(15)),
            open_question("no", outcome=0, resolved_at=day(14)),
            open_question("r"),
            open_question("yes", outcome=1, resolved_at=day(3)),
            open_question("unquoted"),
            open_question("void", outcome="void"),
            open_question("too recent", 7, outcome=1, resolved_at=day(8)),
        ],
        checked_at=day(20),
    )
    add_prices(home, [("p", 8, 0.1), ("p", 14, 0.7), ("p", 14.1, 0.9), ("q", 7, 0.2), ("q", 9, 0.5, "empty_book")])
    add_prices(
        home, [("settled later", 10, 0.5), ("no", 10, 0.4), ("r", 13, 0.6), ("unquoted", 6.9, 0.5), ("void", 8, 1)]
    )
    add_forecasts(home, "a", dict(zip(ids, (0.8, 0.3, 0.6, 0.1, 0.3, 0.9, 1, 1, 1), strict=True)))
    add_forecasts(home, "b", dict(zip(ids, (0.6, 0.4, 0.7, 0.2, 0.5, 0.6, 0, 0, 0), strict=True)))
    evaluate(home)
    (pair,) = home.store.rows("FROM early_comparisons")
    assert (pair["a"], pair["n"], pair["scored_n"], pair["provisional"], pair["leans_to"]) == ("a", 6, 0, True, None)
    assert pair["difference"] == pytest.approx(-0.026667, abs=1e-6)


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """Six weeks of ten open markets, of which every fifth settled early as YES. `sharp` foresaw the later prices."""
    home = Home(tmp_path_factory.mktemp("waiting"))
    early = {"outcome": 1}
    questions = [open_question(f"m{n}", 7 * (n // 10), **({} if n % 5 else early)) for n in range(60)]
    ids, later = add_questions(home, questions, day(100)), [0.1 + n % 4 / 20 if n % 5 else 1 for n in range(60)]
    add_prices(home, [(f"m{n}", 7 * (n // 10) + 13, later[n]) for n in range(60) if n % 5])
    sharp, blunt = dict(zip(ids, later, strict=True)), {case: 0.7 + n % 3 / 20 for n, case in enumerate(ids)}
    add_forecasts(home, "sharp", sharp)
    add_forecasts(home, "blunt", blunt)
    add_forecasts(home, "newer", blunt, starts_at=day(21))
    add_forecasts(home, "settled only", dict(list(blunt.items())[::5]))
    add_forecasts(home, "market", dict.fromkeys(ids, 0.5), kind="market")
    add_forecasts(home, "shown", sharp, options='{"show_price": true}')
    add_forecasts(home, "blend", sharp, kind="adjusted", options='{"market_weight": 0.5}', members=["sharp@v1"])
    add_forecasts(home, "pooled", sharp, kind="ensemble", members=["sharp@v1", "market@v1"])
    add_forecasts(home, "bot", sharp, kind="bot")
    add_forecasts(home, "copier", dict.fromkeys(ids, 0.58), kind="imported", verified=False)
    add_forecasts(home, "entrant", sharp, kind="imported", verified=True)
    evaluate(home)
    return home


def test_it_is_between_models_on_cases_after_their_release_and_decides_nothing(waiting):
    pairs = waiting.store.rows("SELECT a, b, n, leans_to FROM early_comparisons ORDER BY ALL")
    expected = [("blunt", "newer", 30, None), ("blunt", "sharp", 60, "sharp"), ("newer", "sharp", 30, "sharp")]
    assert [tuple(pair.values()) for pair in pairs] == expected
    assert not waiting.store.value("SELECT (SELECT count(*) FROM comparisons) + count(rank) FROM leaderboard")

    (brief,) = early_read(Results(waiting), ["sharp"])
    assert brief.startswith("Early read, provisional: sharp is closer than blunt") and "It leads by 0.2" in brief
    assert not early_read(Results(waiting), ["shown"])
    assert "no rank and no winner" in plain_text(early_read(Results(waiting), every=True))


def test_compare_and_filters_read_early_too(waiting):
    with pytest.raises(ForecastError, match=r"share no scored case.*Early read, provisional: .* too few .* 20 cases"):
        use_cases.compare(waiting, "sharp", "blunt", where="as_of < '2025-03-10'")
    with pytest.raises(ForecastError) as refused:
        use_cases.compare(waiting, "sharp", "market")
    assert "Early read" not in str(refused.value)
    sample = ResultFilter("as_of > '2025-04-01'", None, ("sharp", "blunt")).applied(waiting, "evaluate")
    assert [pair["n"] for pair in filtered_tables(waiting, sample)["early_comparisons"]] == [10]


def test_early_settlers_go_as_the_open_markets_lack_prices(tmp_path):
    home = Home(tmp_path)
    add_questions(home, [open_question(f"m{n}", outcome=1 if n < 200 else None) for n in range(300)])
    add_prices(home, [(f"m{n}", 10, 0.3) for n in range(200, 220)])
    assert home.store.value("SELECT avg(settled::INT) FROM later_prices") == pytest.approx(2 / 3, abs=0.06)


def test_a_backtest_asks_pending_cases_on_request_and_has_then_seen_them(tmp_path):
    with ModelApi(partial(answer, World())) as api:
        table = f'base_url = "{api.base_url}"\nreleased = 2025-03-05'
        both = '[strategies.both]\nkind = "ensemble"\nmembers = ["one/direct", "two/direct"]'
        (tmp_path / "forecast.toml").write_text(f"[models.one]\n{table}\n[models.two]\n{table}\n{both}\n")
        home, names = Home(tmp_path), ("one/direct", "two/direct", "both")
        add_questions(home, [question("old", price=0.5, outcome=1), *(open_question(f"m{n}", 7) for n in range(4))])
        add_prices(home, [(f"m{n}", 20, 0.3) for n in range(3)])
        usual = Backtest(home, BacktestRequest(names))
        assert "3 unsettled cases" in usual.pending_hint()
        with pytest.raises(ForecastError, match=r"early read on the 3 .* add --pending"):
            usual.check()
        (planned := Backtest(home, BacktestRequest(names, pending=True))).check()
        assert [planned.run(name).answered for name in names[:2]] == [3, 3] and not planned.pending_hint()
    assert [pair["n"] for pair in evaluate(home)["early_comparisons"]] == [3, 3, 3]
    assert {row["seen_until"].day for row in seen_by(home.store, ensure_stored_cut(home.store))} == {8}
