"""Drawing, storing and resuming. That what is rebuilt is honest is tested with the sandbox's own tests."""

from datetime import date, timedelta
from itertools import count

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.cases.open_cases import OpenCases
from forecast_assets.errors import ForecastError
from forecast_assets.exports.pack import PackChoices, export_pack
from forecast_assets.exports.pack_restore import import_pack
from forecast_assets.home import SANDBOX_FILE, Home
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.imports.history.cache import cache_path
from forecast_assets.imports.history.follow_up import follow_up_source
from forecast_assets.imports.history.rebuild import rebuild_history
from forecast_assets.imports.history.weeks import asking_days
from forecast_assets.imports.undo import list_imports, undo_import
from forecast_assets.sandbox.lifelike import LifelikeMarket, LifelikeWorld
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets.store.tables.markets import RESOLUTIONS
from forecast_assets.utils.clock import as_utc
from forecast_assets_tests.exchanges import column, home_for, sandboxed
from forecast_assets_tests.past_polymarket import Polymarket
from forecast_assets_tests.rounds import market_question, resolution, write_round

CASES = "SELECT case_id, price, input_hash, outcome, matured, learnable_at, excluded FROM all_outcomes"
DOWN = HttpResponse.json({"error": "no"}, 400)
# Days 0 and 7 of the sandbox.
MONDAYS = [date(2026, 1, 5), date(2026, 1, 12)]


@pytest.fixture
def exchange():
    with Polymarket() as served:
        yield served


@pytest.fixture
def home(home_path, exchange):
    return home_for(home_path, "polymarket", exchange)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A home with ten events a week, drawn in one run."""
    with Polymarket() as served:
        home = home_for(tmp_path_factory.mktemp("undisturbed"), "polymarket", served)
        assert not rebuild(home).failures
    return home


def rebuild(home, events=10, days=MONDAYS):
    return rebuild_history(home, "polymarket", days, events)


def rows(home, sql=CASES):
    return home.store.rows(f"FROM ({sql}) ORDER BY ALL")


def ids(home, where="true"):
    return set(column(home, f"SELECT case_id FROM built_cases WHERE {where}"))


def test_asking_days_are_the_mondays_between_two_days():
    assert asking_days(date(2026, 1, 5), date(2026, 1, 12)) == MONDAYS
    assert asking_days(date(2025, 12, 30), date(2026, 1, 18)) == MONDAYS
    assert asking_days(date(2026, 1, 6), date(2026, 1, 11)) == []


def test_each_week_has_its_own_draw_and_its_counts_add_up(undisturbed):
    weeks = rows(undisturbed, "FROM history_weeks")
    assert [(w["complete"], w["open_events"], w["events_drawn"], w["matured"]) for w in weeks] == [
        (True, 30, 10, 10)
    ] * 2
    assert all(w["markets_reached"] == w["cases"] + w["left_out"] < 30 and not w["already_asked"] for w in weeks)
    assert set(column(undisturbed, "SELECT left_out FROM history_draws")) == {None, "stale_price"}
    assert undisturbed.store.value("SELECT count(DISTINCT event_id) FROM cases") > 10
    (case,) = rows(
        undisturbed, "SELECT DISTINCT origin, worded_later, price, learnable_at::TEXT AS t FROM all_outcomes"
    )
    assert list(case.values()) == ["history", True, 0.31, "2026-01-18 02:00:00"]


@pytest.mark.parametrize("cache_is_lost", [False, True])
def test_more_events_only_add_and_nothing_is_asked_twice(home, exchange, undisturbed, cache_is_lost):
    rebuild(home, 4)
    few, asked, home.store.written = ids(home), len(exchange.requests), []
    if cache_is_lost:
        cache_path(home, "polymarket").unlink()
    assert rebuild(home, 3).new_weeks == 0 and len(exchange.requests) == asked and not home.store.written

    assert rebuild(home).new_cases == 12 and few < ids(home) and rows(home) == rows(undisturbed)
    assert bool(exchange.asked_twice()) == cache_is_lost


def test_an_event_whose_request_failed_keeps_its_place(home, exchange, undisturbed):
    key = undisturbed.store.value("SELECT min(market_id) FROM cases").partition(":")[2]
    exchange.routes["/trades"] = lambda r: DOWN if r.param("market") == f"0x{key}" else exchange.trades(r)
    (failure,) = rebuild(home).failures
    assert "could not be asked about: GET /trades: HTTP 400" in failure and ids(home) < ids(undisturbed)

    exchange.routes["/trades"] = exchange.trades
    assert not rebuild(home).failures and rows(home) == rows(undisturbed)


def test_a_list_that_breaks_gives_no_case_and_goes_on_where_it_stopped(forecast, home, exchange, undisturbed):
    exchange.routes["/markets/keyset"] = lambda r: DOWN if r.param("after_cursor") == "20" else exchange.page(r)
    ran = forecast("import", "history", "--since", MONDAYS[0], "--until", MONDAYS[1], fails=True)
    assert ran.err.startswith("Polymarket's terms") and "the list of markets broke off" in ran.err
    assert "0 complete of 2 weeks" in ran.out and "forecast backtest" not in ran.out
    assert not ids(home) and not list_imports(home.store)

    exchange.routes["/markets/keyset"] = exchange.page
    assert not rebuild(home).failures and rows(home) == rows(undisturbed) and len(exchange.asked_twice()) == 1


@pytest.mark.parametrize(
    ("route", "empty", "said"),
    [
        ("/markets/keyset", {"markets": []}, "has no market that was open then"),
        ("/markets/keyset", {"markets": [{"id": "1"}]}, "the reply's shape has changed"),
        ("/batch-prices-history", {"history": {}}, "were missing from the reply"),
        ("/trades", [], "no live price for any of 30 markets"),
    ],
)
def test_empty_replies_do_not_complete_a_week(home, exchange, undisturbed, route, empty, said):
    sound, exchange.routes[route] = exchange.routes[route], empty
    (failure,) = rebuild(home).failures
    assert said in failure and column(home, "SELECT complete FROM history_weeks") == [False, False]

    exchange.routes[route] = sound
    assert not rebuild(home).failures and rows(home) == rows(undisturbed)


@pytest.mark.parametrize("table", ["batches", "case_times", "history_draws", "resolution_checks"])
def test_a_kill_between_two_writes_loses_nothing(home, exchange, undisturbed, monkeypatch, table):
    # The second row of `batches` is the one that commits.
    put, before = home.store.files.put_rows, count(table == "batches", -1)

    def put_or_die(name, *rest):
        if name.startswith(f"{table}/") and not next(before):
            raise KeyboardInterrupt
        put(name, *rest)

    monkeypatch.setattr(home.store.files, "put_rows", put_or_die)
    with pytest.raises(KeyboardInterrupt):
        rebuild(home)
    home = Home(home.path)
    assert not rebuild(home).failures and not exchange.asked_twice()
    for sql in (CASES, "FROM history_weeks", "SELECT market_id, quoted_at FROM prices"):
        assert rows(home, sql) == rows(undisturbed, sql)


def test_a_damaged_cache_is_named(home):
    _ = home.store
    cache_path(home, "polymarket").write_bytes(b"not a database" * 100)
    with pytest.raises(ForecastError, match=r"history-polymarket\.sqlite cannot be used.*delete it"):
        rebuild(home)


def test_what_is_left_out_is_counted_and_named_and_a_choice_has_only_what_was_open(forecast, home, exchange):
    race = {"events": [{"id": "race", "title": "Who wins?"}], "negRisk": True}
    lost = race | {"outcomePrices": '["0", "1"]'}
    exchange.markets = [
        *(exchange.market(key, question=f"Will {key} win?") | lost for key in ("11", "12", "15")),
        exchange.market("13", question="Will a latecomer win?", startDate="2026-01-06T00:00:00Z", **race),
        exchange.market("21", endDate=None),
        exchange.market("22", endDate="2027-01-01T00:00:00Z"),
        exchange.market("23", question=" "),
    ]
    out = " ".join(forecast("import", "history", "--since", MONDAYS[0], "--until", MONDAYS[0]).out.split())
    assert "2 cases in 1 event" in out and "No case for 3 of the 5 markets" in out and "1 record of the list" in out
    assert "1 no scheduled close can be read polymarket:21" in out and "forecast import news --since 2025-12-22" in out
    (choice,) = rows(home, "SELECT options, outcome_option, worded_later FROM typed_outcomes")
    assert list(choice.values()) == [["Will 11 win?", "Will 12 win?", "None of these"], "None of these", True]


def test_a_dry_run_and_bad_input_ask_for_nothing(forecast, home, exchange):
    (settings := home.path / "forecast.toml").write_text(settings.read_text().replace("second = 0", "second = 20"))
    out = " ".join(
        forecast("import", "history", "--since", "2026-01-01", "--until", "2026-03-31", "--dry-run").out.split()
    )
    assert "13 weeks, 2026-01-05 to 2026-03-30" in out and "minutes at its limit of 20 a second" in out
    for options, said in {
        "--since 2026-01-06 --until 2026-01-08": "The last was 2026-01-05",
        "--since 2026-02-01 --until 2026-01-01": "is before --since",
        "--since 2099-01-01": "Mondays up to yesterday",
        "--since 1999-01-01": "from 2020-01-06 on",
        "--since soon": "'soon'",
        "--since 2026-01-01 --source metaculus": "metaculus does not serve its history",
        "--since 2026-01-01 --source kalshy": "kalshi",
    }.items():
        assert said in forecast("import", "history", *options.split(), fails=True).err
    assert not exchange.requests and not rows(home, "FROM history_attempts")
    assert not cache_path(home, "polymarket").exists()


def test_imports_are_undone_last_first_and_can_be_made_again(home, exchange, undisturbed):
    rebuild(home, 4)
    few = rows(home)
    rebuild(home)
    assert [row["label"] for row in list_imports(home.store)] == ["polymarket 2026-01-05 to 2026-01-12"] * 2
    with pytest.raises(ForecastError, match="Undo it first"):
        undo_import(home, "1")
    undo_import(home)
    assert refresh_cases(home) and rows(home) == few
    rebuild(home)
    assert rows(home) == rows(undisturbed) and not exchange.asked_twice()


def test_a_pack_holds_rebuilt_cases_only_with_consent_and_restores_them(undisturbed, tmp_path):
    with pytest.raises(ForecastError, match="restricted sources"):
        export_pack(undisturbed, tmp_path / "pack.zip", PackChoices())
    export_pack(undisturbed, tmp_path / "pack.zip", PackChoices(restricted=True))
    import_pack(restored := Home(tmp_path / "other"), tmp_path / "pack.zip")
    assert rows(restored) == rows(undisturbed)


def test_a_market_that_forecastbench_asks_is_one_event_and_its_cases_stay_as_they_were(home, exchange, tmp_path):
    exchange.markets = exchange.markets[:2]
    asked = market_question("0x101", 0.9, "2026-01-01", "2026-01-18T00:00:00+00:00", source="polymarket")
    still_open = resolution("0x101", 0.5, "2026-01-14", resolved=False, source="polymarket")
    import_forecastbench(home, write_round(tmp_path / "clone", "2026-01-11", [asked], [still_open]), False)
    refresh_cases(home)
    before = rows(home)
    rebuild(home)
    assert rows(home, f"{CASES} WHERE origin = 'forecastbench'") == before
    shared = column(home, "SELECT case_id FROM cases WHERE event_id = 'polymarket:0x101' ORDER BY as_of")
    assert shared == ["polymarket:101@2026-01-05T00:00:00Z", "polymarket:0x101@2026-01-11T00:00:00Z"]
    assert column(home, "SELECT already_asked FROM history_weeks ORDER BY as_of") == [0, 1]


def test_a_market_that_forecastbench_stopped_scoring_is_settled_by_its_exchange(home, exchange, undisturbed):
    market_id = undisturbed.store.value("SELECT min(market_id) FROM cases")
    home.store.add(RESOLUTIONS, [{"market_id": market_id, "status": "void", "origin": "forecastbench"}])
    rebuild(home)
    assert rows(home) == rows(undisturbed)


def lifelike(path, source, **tables):
    return sandboxed(path, world=LifelikeWorld(events_per_day=1.5, sources=(source,)), **tables)


@pytest.mark.parametrize("source", ["kalshi", "manifold", "polymarket"])
def test_resolve_brings_an_early_import_to_where_a_late_one_is(forecast, home_path, tmp_path, source):
    later = "SELECT market_id, quoted_at, price FROM prices"
    with lifelike(tmp_path / "late", source) as late, lifelike(home_path, source) as early:
        late.go_to(40)
        rebuild_history(late.home, source, MONDAYS, 6)
        early.go_to(8)
        rebuild_history(early.home, source, MONDAYS, 6)
        assert rows(early.home) != rows(late.home) and len(rows(early.home, later)) < len(rows(late.home, later))
        assert not OpenCases().stored(early.home, early.home.now()).num_rows

        early.go_to(40)
        if source == "kalshi":
            assert " 0 settlements" not in f" {forecast('resolve').out.splitlines()[-1]}"
        else:
            rebuild_history(early.home, source, MONDAYS, 6)
        # Not the hash, since the late import reads wording that has been edited meanwhile.
        matured = f"SELECT * EXCLUDE (input_hash) FROM ({CASES}) WHERE matured"
        assert rows(early.home, matured) == rows(late.home, matured) and rows(early.home, later) == rows(
            late.home, later
        )
        assert {n is not None and n >= 5 for n in column(early.home, "SELECT traders FROM cases")} == {
            source == "manifold"
        }
        asked = len(early.exchanges.requests)
        assert not rebuild_history(early.home, source, MONDAYS, 6).failures and len(early.exchanges.requests) == asked


def test_an_old_list_does_not_mature_only_the_markets_that_ended_early(tmp_path):
    with lifelike(tmp_path, "polymarket") as played:
        played.go_to(11)
        rebuild(played.home, 1)
        played.go_to(60)
        rebuild(played.home, 1)
        first = ids(played.home)
        played.exchanges.interfere = lambda request: DOWN if "id" in request.query else None
        assert "could not be asked for" in rebuild(played.home, 100).failures[0]
        since = "matured AND close_at > '2026-01-16 06:00' AND market_id NOT IN (SELECT split_part(unnest(?), '@', 1))"
        assert set(column(played.home, f"SELECT excluded FROM case_outcomes WHERE {since}", list(first))) == {"pending"}


def waiting_past_their_close(home):
    """The matured cases that have no outcome. Where there are any, those that have one are the early ones."""
    return column(home, "SELECT case_id FROM case_outcomes WHERE matured AND excluded = 'pending'")


def test_undoing_an_import_also_undoes_the_checks_that_rested_on_it(tmp_path):
    with lifelike(tmp_path, "polymarket") as played:
        played.go_to(8)
        rebuild(played.home, 10, MONDAYS[:1])
        before = rows(played.home)
        played.go_to(30)
        rebuild(played.home, 1)
        played.go_to(60)
        assert not follow_up_source(played.home, "polymarket").failures
    undo_import(played.home)
    refresh_cases(played.home)
    assert rows(played.home) == before and not waiting_past_their_close(played.home)


def test_empty_replies_about_settlements_mature_nothing(tmp_path):
    with lifelike(tmp_path, "polymarket") as played:
        played.go_to(8)
        rebuild(played.home, 10, MONDAYS[:1])
        played.go_to(60)
        played.exchanges.interfere = lambda r: HttpResponse.json({"markets": []}) if "id" in r.query else None
        (failure,) = follow_up_source(played.home, "polymarket").failures
        assert "replies held none of" in failure and not waiting_past_their_close(played.home)


def test_a_pack_and_a_home_do_not_mature_each_others_early_settlers(tmp_path):
    with lifelike(tmp_path / "old", "polymarket") as old, lifelike(tmp_path / "new", "polymarket") as new:
        old.go_to(11)
        rebuild(old.home, 100, MONDAYS[:1])
        new.go_to(60)
        rebuild(new.home, 1, MONDAYS[1:])
        own = rows(old.home, f"{CASES} WHERE as_of = '2026-01-05' AND matured")
        early = set(column(old.home, f"{CASES} WHERE excluded IS NULL AND NOT matured"))
        for name, home in {"old": old.home, "new": new.home}.items():
            export_pack(home, tmp_path / f"{name}.zip", PackChoices())
        import_pack(old.home, tmp_path / "new.zip")
        assert rows(old.home, f"{CASES} WHERE as_of = '2026-01-05' AND matured") == own

        import_pack(new.home, tmp_path / "old.zip")
        ranked = f"{CASES} WHERE matured AND excluded IS NULL"
        assert early and not early & set(column(new.home, ranked))
        assert not follow_up_source(new.home, "polymarket").failures
        assert early & set(column(new.home, ranked)) and not waiting_past_their_close(new.home)


def test_a_new_week_does_not_use_a_page_that_was_read_before_it(tmp_path, monkeypatch):
    with lifelike(tmp_path, "manifold") as played:
        for week, monday in enumerate(MONDAYS):
            monkeypatch.setattr(LifelikeMarket, "wording", lambda self, _, week=week: (self.question, f"Rule {week}."))
            played.go_to(7 * week + 1)
            rebuild_history(played.home, "manifold", [monday], 100)
    assert column(played.home, "SELECT market_id FROM cases GROUP BY ALL HAVING count(*) = 2")
    assert set(column(played.home, "SELECT rules FROM market_wordings WHERE known_at = '2026-01-12'")) == {"Rule 1."}


def test_capture_wins_whichever_came_first(tmp_path):
    follow = {"capture": {"follow": {"events_per_day": 2}}}
    captured = f"{CASES} WHERE origin = 'sandbox'"
    with (
        lifelike(tmp_path / "a", "polymarket", **follow) as both,
        lifelike(tmp_path / "b", "polymarket", **follow) as one,
    ):
        for played in (both, one):
            played.capture(4, 6)
        both.go_to(8)
        refresh_cases(both.home)
        before = rows(both.home, captured)
        rebuild(both.home, 100)
        assert rows(both.home, captured) == before

        weeks = rows(both.home, "SELECT as_of, already_asked FROM history_weeks")
        assert not weeks[0]["already_asked"] and weeks[1]["already_asked"]
        assert not both.home.store.value(
            "SELECT count(*) FROM cases r JOIN cases c USING (event_id) "
            "WHERE r.origin = 'history' AND r.as_of = '2026-01-12' AND c.origin = 'sandbox'"
        )
        marks = rows(both.home, "SELECT DISTINCT as_of::DATE, worded_later FROM cases WHERE origin = 'history'")
        assert [tuple(row.values()) for row in marks] == [(MONDAYS[0], True), (MONDAYS[1], False)]
        agreed = "SELECT median(abs(rebuilt_price - captured_price)), bool_and(same_close) FROM history_agreement"
        assert list(both.home.store.rows(agreed)[0].values()) == [pytest.approx(0, abs=0.01), True]

        both.go_to(9)
        rebuild(both.home, 100)
        for played in (both, one):
            played.capture(11, 13)
            played.resolve(45)
            refresh_cases(played.home)
        # The homes' clocks are seconds apart, and a hash covers a price's age.
        same = "SELECT case_id, price, outcome, matured, excluded FROM all_outcomes WHERE origin = 'sandbox'"
        assert rows(both.home, same) == rows(one.home, same)


def test_a_captured_case_has_the_traders_of_its_own_quote(tmp_path):
    with lifelike(tmp_path, "manifold") as played:
        played.capture(4, 6)
        played.go_to(8)
        refresh_cases(played.home)
        for case in (cases := played.home.store.rows("SELECT market_id, as_of, traders FROM cases")):
            read_at = as_utc(case["as_of"]) - timedelta(hours=18)
            assert case["traders"] == played.world.market(case["market_id"]).book(read_at).traders
        assert cases


def test_real_history_does_not_join_invented_history(tmp_path, exchange):
    with lifelike(tmp_path, "polymarket") as played:
        played.go_to(8)
        rebuild(played.home, 1)
    (tmp_path / SANDBOX_FILE).unlink()
    with pytest.raises(ForecastError, match="never mix"):
        rebuild(home_for(tmp_path, "polymarket", exchange))
