from datetime import timedelta

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from forecast_assets.cases.building import case_id, refresh_cases
from forecast_assets.home import Home
from forecast_assets.settings import Settings
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.markets import MARKETS, PRICES
from forecast_assets_tests.archives import add_questions, day, question

TICK = timedelta(microseconds=1)


def quote(market, at, price):
    return {"market_id": f"test:{market}", "quoted_at": at, "price": price, "origin": "user"}


def prices(home):
    return {row["market_id"]: row["price"] for row in home.store.rows("FROM cases")}


def test_a_case_takes_the_last_price_up_to_its_instant_unless_too_old(home):
    add_questions(home, [question(name, as_of=day(20)) for name in ("edge", "old", "emptied")])
    home.store.add(
        PRICES,
        [
            *(quote("edge", day(19), 0.1), quote("edge", day(20), 0.2), quote("edge", day(20) + TICK, 0.9)),
            quote("old", day(5), 0.3),
            *(quote("emptied", day(18), 0.4), quote("emptied", day(19), None)),
        ],
    )
    refresh_cases(home)
    assert prices(home) == {"test:edge": 0.2, "test:old": None, "test:emptied": None}

    for days, price in ((15, 0.3), (14, None), (15, 0.3)):
        refresh_cases(Home(home.path, Settings(backtest={"max_price_age_days": days})))
        assert prices(home)["test:old"] == price


def test_later_records_change_no_case(home):
    add_questions(home, [question("a", price=0.4)])
    home.store.add(MARKETS, [question("a", as_of=day(1), question="Reworded?")["market"]])
    home.store.add(PRICES, [quote("a", day(1), 0.99)])
    assert refresh_cases(home) == 0


def test_a_case_exists_only_once_its_instant_has_passed(home, monkeypatch):
    monkeypatch.setattr(home, "now", lambda: day(1) - TICK)
    add_questions(home, [question("a", as_of=day(1), known_at=day(0))])
    assert prices(home) == {}
    monkeypatch.setattr(home, "now", lambda: day(1))
    assert refresh_cases(home) == 1


def test_an_undone_import_takes_its_cases_and_corrections_with_it(home):
    add_questions(home, [question("a", price=0.4)])
    with home.store.transaction("test", "test") as imported:
        imported.add(PRICES, [quote("a", day(0), 0.5)])
        imported.add(MARKETS, [question("b")["market"]])
        imported.add(CASE_TIMES, [{"market_id": "test:b", "as_of": day(0), "origin": "user", "active": True}])
        assert refresh_cases(home) == 0
    refresh_cases(home)
    assert prices(home) == {"test:a": 0.5, "test:b": None}
    home.store.withdraw(imported.id)
    refresh_cases(home)
    assert prices(home) == {"test:a": 0.4}


changes = st.tuples(
    st.sampled_from(["reword", "quote", "ask", "drop"]),
    st.sampled_from(["add", "import", "undo"]),
    st.sampled_from("abc"),
    st.sampled_from("xy"),
    st.integers(0, 2),
)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(changes, min_size=5, max_size=5))
def test_refreshing_only_what_was_touched_equals_building_everything(tmp_path_factory, steps):
    home = Home(tmp_path_factory.mktemp("home"))
    add_questions(home, [question(name, event=event, as_of=day(1)) for name, event in ("ax", "bx", "cy")])
    for number, (what, how, market, event, when) in enumerate(steps):
        asked = {"market_id": f"test:{market}", "as_of": day(when), "origin": "user", "active": what == "ask"}
        table, row = {
            "reword": (MARKETS, question(market, event=event, as_of=day(when), rules=str(number))["market"]),
            "quote": (PRICES, quote(market, day(when), number / 10)),
        }.get(what, (CASE_TIMES, asked))
        with home.store.transaction("test", "test") as imported:
            (home.store if how == "add" else imported).append(table, [row])
        refresh_cases(home)
        if how == "undo":
            home.store.withdraw(imported.id)
            refresh_cases(home)
    # Other limits make every file new again.
    assert refresh_cases(Home(home.path, Settings(backtest={"max_snapshot_age_days": 99}))) == 0


def test_a_market_that_moves_changes_the_cases_of_both_events_and_no_other(home, monkeypatch):
    add_questions(home, [question(name, event=event) for name, event in ("ax", "bx", "cy", "dz")])
    with home.store.transaction("test", "test") as imported:
        imported.add(MARKETS, [question("a", event="y")["market"]])
    built, add = [], home.store.add
    monkeypatch.setattr(home.store, "add", lambda table, rows: built.append(rows.num_rows) or add(table, rows))
    assert refresh_cases(home) == 3 and built == [3]
    assert home.store.value("SELECT list(event_markets ORDER BY market_id) FROM cases") == [2, 1, 2, 1]


def test_case_ids_agree_between_python_and_sql(home):
    ids = add_questions(home, [question("a"), question("b", as_of=day(0) + 1500 * TICK)])
    assert ids[0] == case_id("test:a", day(0)) == "test:a@2025-03-01T00:00:00Z"
    assert sorted(home.store.query("SELECT case_id FROM cases")[0].to_pylist()) == ids


def test_only_a_passed_scheduled_close_matures_a_case(home):
    closes = {"past": day(10), "future": day(10) + TICK, "none": None}
    add_questions(home, [question(name, close_at=at, outcome=1) for name, at in closes.items()], checked_at=day(10))
    matured = home.store.query("SELECT market_id FROM case_outcomes WHERE matured ORDER BY 1")[0].to_pylist()
    assert matured == ["test:none", "test:past"]
