import gzip
import io
import json
import tarfile

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.forecasters.roster import set_hidden
from forecast_assets.home import Home
from forecast_assets.imports import limits
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.imports.undo import undo_import
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets_tests.archives import add_forecasts
from forecast_assets_tests.rounds import (
    forecast_row,
    market_question,
    packed,
    plain_round,
    resolution,
    series_question,
    write_forecast_set,
    write_round,
    write_superforecasters,
)

FIRST, SECOND = "2025-10-26", "2025-11-09"


@pytest.fixture
def clone(tmp_path):
    questions = [market_question("m0", 0.6, "2025-10-30"), series_question("RATE", 0.25, ["2025-11-16", "2025-12-09"])]
    settled = [resolution("RATE", 1.0, "2025-11-16", source="fred")]
    return write_round(plain_round(tmp_path / "clone", 3), SECOND, questions, settled)


@pytest.fixture
def sets(tmp_path):
    rows = [forecast_row("m0", 0.9, 0.8), forecast_row("m1", 0.5, 0.1, imputed=True), forecast_row("m2", 0.3)]
    folder = write_forecast_set(tmp_path / "sets", FIRST, "acme", "owl", [*rows, forecast_row(["m0", "m1"], 0.2)])
    rows = [forecast_row("m0", 0.95, 0.85, day="2026-02-02"), forecast_row("RATE", 0.7, 0.25, "fred", "2025-11-16")]
    write_forecast_set(folder, SECOND, "acme", "owl", rows, "AcmeLabs")
    return write_forecast_set(folder, SECOND, "own", "coin", rows[:1], "ForecastBench")


@pytest.mark.parametrize("form", [lambda folder: folder, packed, lambda folder: packed(folder, "w")])
def test_entrants_and_day_before_prices_come_from_an_archive_or_a_folder(home, ask, clone, sets, form):
    (sets / FIRST / "._junk.json").write_bytes(b"\0\5")
    imported = import_forecastbench(home, clone, form(sets))
    refresh_cases(home)

    assert (imported.entrants, imported.forecasts, imported.day_before_prices) == (2, 5, 3)
    assert ask(
        "SELECT forecaster, list_sort(list(probability)), bool_and(verified) FROM scores GROUP BY 1 ORDER BY 1"
    ) == [
        ("coin (ForecastBench)", [0.95], True),
        ("owl (Acme Labs)", [0.3, 0.7, 0.9, 0.95], True),
    ]
    assert ask("SELECT list(price ORDER BY as_of, market_id) FROM cases") == [([0.8, 0.1, 0.2, None, None, 0.85],)]
    assert ask("FROM prices_history WHERE price = 0.987") == []


def test_names_stay_as_the_archive_grows_and_undo_takes_everything_back(home, ask, clone, sets, tmp_path):
    late = write_forecast_set(tmp_path / "late", SECOND, "acme", "owl", [forecast_row("m0", 0.4)], "AcmeLabs")
    import_forecastbench(home, clone, late)
    for _ in range(2):
        import_forecastbench(home, clone, sets)
        assert ask("SELECT forecaster, count(*) FROM forecast_versions WHERE forecaster LIKE 'owl%' GROUP BY 1") == [
            ("owl (AcmeLabs)", 4)
        ]
        files = set(home.data.rglob("*.parquet"))
        assert import_forecastbench(home, clone, sets).forecasts == 5 and set(home.data.rglob("*.parquet")) == files
        undo_import(home)
        assert ask("SELECT probability FROM forecast_versions") == [(0.4,)]


def test_the_same_archive_is_read_again_once_its_round_is_here(home, clone, sets):
    write_forecast_set(sets, "2025-11-23", "acme", "owl", [forecast_row("new", 0.4)])
    assert "1 forecast of questions that are not here" in import_forecastbench(home, clone, sets).notes[-1]
    write_round(clone, "2025-11-23", [market_question("new", 0.5)])
    assert import_forecastbench(home, clone, sets).forecasts == 6


def test_an_odd_file_or_row_is_skipped_and_named(home, clone, sets):
    (sets / FIRST / "broken.json").write_text("{")
    write_forecast_set(sets, FIRST, "late", "lark", [forecast_row("m0", 1)], leaderboard_eligible=False)
    write_forecast_set(sets, FIRST, "twin", "owl", [forecast_row("m0", 0.1), forecast_row("m1", 35), None])
    imported = import_forecastbench(home, clone, sets)

    assert (imported.entrants, imported.forecasts, len(imported.skipped)) == (2, 5, 2)
    (note,) = (note for note in imported.notes if note.startswith("Skipped 3 forecast sets"))
    assert all(name in note for name in ("broken.json", "late.json", "twin.json"))


def test_a_users_file_cannot_take_an_entrants_name(home, bring, clone, sets):
    import_forecastbench(home, clone, sets)
    with pytest.raises(ForecastError, match="a ForecastBench entrant"):
        bring("forecasts", "id,forecaster,probability\nmanifold:m1,owl (Acme Labs),0.1")


def with_member(plain, name, link=""):
    file = io.BytesIO(plain)
    with tarfile.open(fileobj=file, mode="a") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
        archive.addfile(member)
    return gzip.compress(file.getvalue())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tar: gzip.compress(tar)[:-150], "cut short or damaged"),
        (lambda tar: gzip.compress(tar)[:30], "cut short or damaged|not a tar archive"),
        (lambda tar: gzip.compress(tar)[:-8] + bytes(8), "cut short or damaged"),
        (lambda tar: tar[: -(-len(tar.rstrip(b"\0")) // 512) * 512], "cut short or damaged"),
        (lambda _: b"<html>Not here</html>", "not a tar archive"),
        (lambda _: with_member(bytes(10240), "package.json"), "holds none of ForecastBench's"),
        (lambda tar: with_member(tar, "sets/../../up.json"), "points outside it"),
        (lambda tar: with_member(tar, "/up.json"), "points outside it"),
        (lambda tar: with_member(tar, "link.json", "../up.json"), "points outside it"),
    ],
)
def test_a_bad_archive_gets_one_line_and_changes_nothing(home, clone, sets, spoil, message):
    archive = packed(sets, "w")
    archive.write_bytes(spoil(archive.read_bytes()))
    _ = home.store
    before = set(home.data.rglob("*.parquet"))
    with pytest.raises(ForecastError, match=rf"\ANothing was imported from .*({message}).*\Z"):
        import_forecastbench(home, clone, archive)
    assert set(home.data.rglob("*.parquet")) == before


def test_a_member_past_the_limit_is_refused(home, clone, sets, monkeypatch):
    monkeypatch.setattr(limits, "JSON_BYTES", 100)
    with pytest.raises(ForecastError, match="the limit is"):
        import_forecastbench(home, clone, packed(sets))


def test_fresher_prices_make_nobody_pay_again_unasked(home_path, clone, sets):
    blind, seeing = "m/direct", "m/direct[show_price=true]"
    with ModelApi() as server:
        (home_path / "forecast.toml").write_text(
            f'[models.m]\nbase_url = "{server.url}/v1"\nmodel = "m"\nreleased = 2025-01-01'
        )
        home = Home(home_path)

        def run(name, where="price IS NOT NULL"):
            return Backtest(home, BacktestRequest((name,), where)).run(name)

        def scored(name):
            return home.store.value("SELECT list(price ORDER BY case_id) FROM scores WHERE forecaster = ?", [name])

        import_forecastbench(home, clone)
        refresh_cases(home)
        run("market"), run(blind), run(seeing, "market_id = 'manifold:m1'")
        imported = import_forecastbench(home, clone, sets)

        assert any("Kept the freeze price of 1 case" in note for note in imported.notes)
        assert scored("market") == scored(blind) == [0.8, 0.85, 0.2, 0.2] and scored(seeing) == [0.2]
        assert run(blind).answered == run(seeing, "market_id = 'manifold:m1'").answered == 0

        import_forecastbench(home, clone, sets, reprice=True)
        assert scored(blind) == [0.8, 0.85, 0.1, 0.2] and scored(seeing) is None
        assert run(seeing, "market_id = 'manifold:m1'").paid_calls == 1


OLDER, NEWER = "Owl-4-7 (zero shot with freeze values)", "owl-4-7-1024-zero-shot-with-freeze-values"


def write_own_sets(folder, rounds=(FIRST, SECOND)):
    def write(due, model, probability, run=None, variant="zero-shot-with-freeze-values"):
        keys = {"model_run_key": f"owl-4-7-run-variant-{run}", "forecast_variant_key": variant} if run else {}
        if due in rounds:
            rows = [forecast_row("m0", probability)]
            write_forecast_set(folder, due, model, model, rows, "ForecastBench", **keys)

    write(FIRST, OLDER, 0.1)
    write(SECOND, NEWER, 0.2, "01")
    write(SECOND, "owl-4-7-1024", 0.3, "01", "zero-shot")
    write(SECOND, "owl-4-7-search", 0.4, "03")
    write(FIRST, "Always 0", 0)
    write(FIRST, "Imputed Forecaster", 0.987)
    write(FIRST, "Superforecaster median forecast", 0.6)
    return folder


SHOWN = """
    SELECT forecaster, list_sort(list(probability)) FROM forecast_versions
    SEMI JOIN shown_forecasters USING (forecaster) GROUP BY 1 ORDER BY 1
"""
JOINED = [(OLDER, [0.1, 0.2]), ("owl-4-7-1024", [0.3]), ("owl-4-7-search", [0.4])]


def test_a_renamed_model_is_one_entrant_and_a_dummy_is_none(home, ask, clone, tmp_path):
    write_superforecasters(clone, FIRST, [{"id": "m0", "source": "manifold", "forecast": 0.6}])
    assert import_forecastbench(home, clone, write_own_sets(tmp_path / "own")).entrants == 3
    assert ask(SHOWN) == [*JOINED, ("superforecasters", [0.6])]


def test_a_model_keeps_the_name_that_it_was_first_stored_under(home, ask, clone, tmp_path):
    for due in (SECOND, FIRST):
        import_forecastbench(home, clone, write_own_sets(tmp_path / due, [due]))
    assert (NEWER, [0.1, 0.2]) in ask(SHOWN) and OLDER not in dict(ask(SHOWN))


def test_doubles_and_dummies_that_are_stored_already_are_joined_or_hidden(home, ask, clone, tmp_path):
    import_forecastbench(home, clone)
    for model, due, probability in ((NEWER, SECOND, 0.2), (OLDER, FIRST, 0.1), ("Always 0", FIRST, 0)):
        about = {"kind": "imported", "options": json.dumps({"model": model, "organization": "ForecastBench"})}
        add_forecasts(home, model, {f"manifold:m0@{due}T00:00:00Z": probability}, "forecastbench", **about)
    import_forecastbench(home, clone, write_own_sets(tmp_path / "own"))
    assert ask(SHOWN) == [JOINED[0], ("Superforecaster median forecast", [0.6]), *JOINED[1:]]

    set_hidden(home.store, ["Always 0"], hidden=False)
    import_forecastbench(home, clone, write_own_sets(tmp_path / "later", [SECOND]))
    assert ask(SHOWN)[:2] == [("Always 0", [0]), JOINED[0]] and NEWER not in dict(ask(SHOWN))
