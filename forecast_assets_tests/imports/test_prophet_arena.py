import hashlib
import json
from datetime import date, datetime

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.cases.loading import load_cases
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.prophet_arena.load import import_prophet_arena
from forecast_assets.imports.prophet_arena.rows import is_dated_after
from forecast_assets.imports.undo import undo_import
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets_tests.rounds import arena_row, plain_arena, write_arena

OUTCOMES = {"Above 9": 0, "Above 2": 1, "Above 5": 0}


@pytest.fixture
def file(tmp_path):
    rows = [
        arena_row(
            "KXBOAT",
            "2025-09-10T17:00:00-04:00",
            {"Above 2": (70, 74), "Above 5": (0, 8), "Above 9": (0, 100)},
            OUTCOMES,
        ),
        arena_row(
            "KXBOAT",
            "2025-09-12T08:00:00+00:00",
            {"Above 2": (90, 92), "Above 5": None, "Above 9": (2, 98)},
            OUTCOMES,
            summaries=["Later news."],
        ),
        arena_row("KXPIER", "2025-09-12T08:00:00+00:00", {"Yes": (0, 0)}, {"Yes": 1}, "2025-09-12T07:59:00+00:00"),
    ]
    return write_arena(tmp_path / "arena.csv", rows)


def test_a_case_shows_what_was_known_at_its_row_and_no_more(home, ask, file):
    imported = import_prophet_arena(home, file)
    refresh_cases(home)

    assert (imported.events, imported.cases, imported.snapshots) == (2, 7, 3)
    assert ask("SELECT price, outcome, excluded FROM case_outcomes ORDER BY as_of, market_id") == [
        *[(0.72, 1, None), (0.04, 0, None), (None, 0, None)],
        *[(0.91, 1, None), (None, 0, None), (None, 0, None)],
        (None, 1, "resolved_before_as_of"),
    ]
    assert ask("SELECT DISTINCT learnable_at FROM case_outcomes WHERE excluded IS NULL") == [
        (datetime(2025, 10, 1, 12, 29, 7),)
    ]
    cases = load_cases(home, home.store.query("FROM cases ORDER BY as_of, market_id"), "imported", 4)
    first, later, alone = cases[0], cases[3], cases[6]
    assert (first.question, first.event_kind, first.as_of.hour) == ("How will KXBOAT end? — Above 2", "ladder", 21)
    assert [s.text for s in first.snapshots] == ["News\nCalm seas."]
    assert [s.text for s in later.snapshots] == ["News\nLater news.", "News\nCalm seas."]
    assert not any(case.close_at for case in cases) and "exactly" not in repr(cases[:6])
    assert (alone.question, alone.rules) == (
        "How will KXPIER end?",
        "If it is exactly Yes, then the market resolves to Yes.",
    )


def test_it_is_imported_once_and_can_be_undone(home, ask, file):
    import_prophet_arena(home, file)
    files = set(home.data.rglob("*.parquet"))
    import_prophet_arena(home, file)
    assert set(home.data.rglob("*.parquet")) == files
    undo_import(home)
    assert ask("FROM markets") == ask("FROM snapshot_texts") == []


def test_odd_rows_are_skipped_and_contradicting_outcomes_are_not_scored(home, ask, tmp_path):
    sound = arena_row("KXA", "2025-09-10T00:00:00+00:00", {"A": (40, 50)}, {"A": 1})
    odd = [{"markets": "['A'"}, {"snapshot_time": ""}, {"market_outcome": '{"A": 2}'}, {"sources": "[1]"}]
    again = arena_row("KXA", "2025-09-11T00:00:00+00:00", {"A": (40, 50)}, {"A": 0})
    imported = import_prophet_arena(home, write_arena(tmp_path / "a.csv", [sound, *(sound | o for o in odd), again]))
    assert imported.cases == 2 and imported.notes[-1].startswith("Skipped 4 unreadable rows: row 2, KXA (")
    assert ask("SELECT status FROM resolution_states") == [("disputed",)]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-20], "cut short"),
        (lambda _: b"id,question\n1,Why?", "lacks"),
        (lambda _: b"\x1f\x8b", "UTF-8"),
    ],
)
def test_a_cut_or_foreign_file_changes_nothing(home, ask, file, spoil, message):
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(ForecastError, match=f"Nothing was imported from .*{message}"):
        import_prophet_arena(home, file)
    assert ask("FROM batches") == []


def test_a_download_needs_the_right_checksum_and_is_kept(home_path, file):
    class Hub(LoopbackServer):
        def respond(self, request):
            return HttpResponse(status=200, body=file.read_bytes(), headers={})

    settings = home_path / "forecast.toml"
    with Hub() as server:
        settings.write_text(f'[imports]\nprophet_arena_url = "{server.url}/a.csv"\n')
        with pytest.raises(ForecastError, match="its checksum is not"):
            import_prophet_arena(Home(home_path))
        assert not list(home_path.glob("data/downloads/*/*")) and not Home(home_path).store.rows("FROM batches")
        settings.write_text(
            f'{settings.read_text()}prophet_arena_sha256 = "{hashlib.sha256(file.read_bytes()).hexdigest()}"'
        )
        assert import_prophet_arena(Home(home_path)).cases == 7
    assert import_prophet_arena(Home(home_path)).cases == 7


def test_the_snapshot_experiment_runs_on_it(forecast, home_path, tmp_path):
    ran = forecast("import", "prophet-arena", "--from", plain_arena(tmp_path / "arena.csv"))
    assert "16 cases in 8 events, 40 snapshots" in ran.out and "licensed MIT" in ran.out
    with ModelApi() as server:
        (home_path / "forecast.toml").write_text(
            f'[models.m]\nbase_url = "{server.url}/v1"\nmodel = "m"\nreleased = 2025-01-01'
        )
        forecast("backtest", "--experiment", "snapshots")
    store = Home(home_path).store
    assert (
        store.value("SELECT list(n) FROM (SELECT count(*) n FROM scores WHERE model = 'm' GROUP BY forecaster)")
        == [16] * 6
    )
    shown = "SELECT avg(contains(prompt, 'Report 3 on the crews')::INT) FROM calls WHERE purpose = 'forecast'"
    assert store.value(shown) == 0.5
    assert not store.value("SELECT count(*) FROM calls WHERE contains(prompt, '17:12')")
    assert store.value("SELECT count(*) FROM granularity_contrasts")


@pytest.mark.parametrize(
    ("url", "text", "late"),
    [
        ("https://a.example/2025/09/11/boats/", "", True),
        ("https://a.example/world/boats-2025-09-11/", "", True),
        ("https://a.example/boats\u20112025\u201109\u201111", "", True),
        ("https://a.example/2025/sep/27/boats", "", True),
        ("https://a.example/2025/10/boats.html", "", True),
        ("https://a.example/news/20250912-boats", "", True),
        ("https://a.example/boats-september-14th-2025", "", True),
        ("https://a.example/14-oct-2025/boats", "", True),
        ("", "Published on Friday, September\u202f12, 2025, it counts the boats.", True),
        ("", "Boats (updated Sept. 11)", True),
        ("https://a.example/2025/09/10/boats/", "", False),
        ("https://a.example/2025/09/boats.html", "", False),
        ("https://a.example/2026-boat-race/id/20259999/f20251201e", "", False),
        ("", "The race is on September 14, 2025. The count will be published on October 1.", False),
        ("", "Published on March 3, with updated 2026 odds.", False),
    ],
)
def test_a_source_is_dated_by_its_address_or_its_dateline(url, text, late):
    assert is_dated_after(url, text, date(2025, 9, 10)) is late


def test_a_source_dated_after_its_row_leaves_even_a_home_that_has_it(home, ask, tmp_path):
    def imported(url):
        sources = [{"url": url, "summary": "Nine boats sailed."}, {"url": None, "summary": "Calm seas."}]
        row = arena_row("KXBOAT", "2025-09-10T08:00:00+00:00", {"Yes": (5, 7)}, {"Yes": 1}, sources=json.dumps(sources))
        found = import_prophet_arena(home, write_arena(tmp_path / "arena.csv", [row]))
        refresh_cases(home)
        return found

    assert imported("https://a.example/boats").snapshots == 2
    late = imported("https://a.example/2025/09/30/boats")
    assert late.snapshots == 1 and "Left out 1 source dated after their row." in late.notes
    assert ask("SELECT text FROM snapshots") == [("Calm seas.",)] and ask("SELECT snapshots FROM cases") == [(1,)]


def test_an_event_that_is_in_the_file_only_for_settling_early_is_not_asked(home, ask, tmp_path):
    tickers = ("KXQUIT-25DEC31", "KXQUIT-25OCT05", "KXCUP-26")
    rows = [arena_row(ticker, "2025-09-10T08:00:00+00:00", {"Yes": (5, 7)}, {"Yes": 1}) for ticker in tickers]
    imported = import_prophet_arena(home, write_arena(tmp_path / "arena.csv", rows))
    refresh_cases(home)
    assert imported.events == 2 and any(note.startswith("Left out 1 event") for note in imported.notes)
    assert ask("SELECT event_id FROM cases ORDER BY 1") == [
        ("prophet-arena:KXCUP-26",),
        ("prophet-arena:KXQUIT-25OCT05",),
    ]
