import hashlib
import socket
from datetime import date, datetime

import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.errors import ForecastError
from forecast_assets.imports.downloads import DownloadFailed
from forecast_assets.imports.forecastbench.download import download
from forecast_assets.imports.forecastbench.format import SUPERFORECASTERS_FILE
from forecast_assets.imports.forecastbench.load import import_forecastbench
from forecast_assets.sandbox.server import HttpResponse, LoopbackServer
from forecast_assets_tests.backtesting.daily import run_unattended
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


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    write_round(
        folder,
        "2025-10-26",
        [
            market_question("recurs", 0.3),
            market_question("same-day", 0.9),
            market_question("open", 0.5),
            market_question("early", 0.6, closes="2027-01-01T00:00:00+00:00"),
            market_question("split", "N/A"),
            series_question("RATE", 0.25, ["2025-11-02", "2026-10-26"]),
            market_question(["a", "b"], 0.5),
        ],
        [
            resolution("recurs", 1.0, "2025-11-20"),
            resolution("same-day", 1.0, "2025-10-26"),
            resolution("open", 1.0, "2025-12-15", resolved=False),
            resolution("early", 1.0, "2027-12-31"),
            resolution("split", 0.5, "2025-11-20"),
            resolution("RATE", 0.0, "2025-11-02", source="fred"),
            resolution(["a", "b"], 1.0, "2025-11-02"),
            resolution("never-asked", 1.0, "2025-11-02"),
        ],
    )
    write_round(
        folder,
        "2025-11-09",
        [market_question("recurs", 0.8, frozen="2025-10-30", question="Reworded?")],
        [resolution("recurs", 0.1, "2025-12-10", resolved=False)],
    )
    (folder / "datasets/question_sets/latest-llm.json").write_text("2025-11-09-llm.json")
    people = [{"id": "recurs", "source": "manifold", "forecast": p, "user_id": str(p)} for p in (0.1, 0.4, 0.5, 1.0)]
    write_superforecasters(folder, "2025-10-26", people)
    return folder


def test_each_trap_of_the_format_is_read_rightly(home, clone):
    imported = import_forecastbench(home, clone)
    refresh_cases(home)

    assert (imported.rounds, imported.markets, imported.combinations_skipped) == (2, 7, 1)
    rows = home.store.rows("SELECT case_id, price, price_age_days, outcome, matured, excluded FROM case_outcomes")
    assert {row.pop("case_id").removesuffix("T00:00:00Z"): tuple(row.values()) for row in rows} == {
        "manifold:recurs@2025-10-26": (0.3, 10, 1, True, None),
        "manifold:recurs@2025-11-09": (0.8, 10, 1, True, None),
        "manifold:same-day@2025-10-26": (0.9, 10, 1, True, "resolved_before_as_of"),
        "manifold:open@2025-10-26": (0.5, 10, None, True, "pending"),
        "manifold:early@2025-10-26": (0.6, 10, 1, False, None),
        "manifold:split@2025-10-26": (None, None, None, True, "partial"),
        "fred:RATE/2025-10-26/2025-11-02@2025-10-26": (None, None, 0, True, None),
        "fred:RATE/2025-10-26/2026-10-26@2025-10-26": (None, None, None, False, "pending"),
    }
    series = home.store.rows("SELECT * FROM markets WHERE source = 'fred' ORDER BY close_at")[0]
    assert series["question"] == "Will {x} be higher on 2025-11-02 than on 2025-10-26?"
    assert series["background"].startswith("Reading on 2025-10-16: 0.25. The latest rate.")
    assert (series["event_id"], series["close_at"]) == ("fred:RATE", datetime(2025, 11, 2, 23, 59, 59, 999999))
    assert home.store.value("SELECT question FROM markets WHERE market_id = 'manifold:recurs'") == "Reworded?"
    assert home.store.rows("SELECT forecaster, probability, verified FROM scores") == [
        {"forecaster": "superforecasters", "probability": 0.45, "verified": True}
    ]


def test_a_second_import_adds_no_file(forecast, home, clone):
    forecast("import", "forecastbench", "--from", clone)
    before = set(home.data.rglob("*"))
    ran = forecast("import", "forecastbench", "--from", clone)
    assert set(home.data.rglob("*.parquet")) <= before
    assert "0 rows added" in ran.out and "CC BY-SA 4.0" in ran.out


@pytest.mark.parametrize("content", ["{", "[]", '{"forecast_due_date": "2025-11-23", "resolutions": "none"}'])
def test_a_broken_file_is_named_and_nothing_is_imported(home, clone, content):
    (clone / "datasets/resolution_sets/2025-11-23_resolution_set.json").write_text(content)
    with pytest.raises(ForecastError, match=r"2025-11-23_resolution_set\.json is not in ForecastBench's format"):
        import_forecastbench(home, clone)
    assert home.store.value("SELECT count(*) FROM markets") == 0


def test_an_unreadable_row_is_skipped_counted_and_named(home, clone):
    odd = [market_question("dear", 39.99), market_question("mute", 0.5, question=None), "text", {"id": "bare"}]
    odd += [market_question("odd-rules", 0.5, background=["a"]), series_question("BAD", 1, ["2025-12-01", "soon"])]
    write_round(clone, "2025-11-23", [*odd, market_question("sound", 0.5)], [{"id": "x"}])
    write_superforecasters(clone, "2025-10-26", [{"id": "recurs", "source": "manifold", "forecast": 35}])
    imported = import_forecastbench(home, clone)

    assert home.store.rows("SELECT market_id FROM case_times WHERE as_of = '2025-11-23'") == [
        {"market_id": "manifold:sound"}
    ]
    assert len(imported.skipped) == 8 and "35, which is not a probability" in imported.skipped[-1]
    assert imported.notes[-1].startswith(
        "Skipped 8 unreadable rows: manifold:dear in 2025-11-23-llm.json (its price is '39.99'"
    )


def test_a_later_round_with_unknown_sources_is_read_by_its_shape(home, clone):
    import_forecastbench(home, clone)
    shop = [
        series_question(name, value, ["2025-11-30"]) | {"source": "shop"} for name, value in (("a", 39.99), ("b", 0.88))
    ]
    rungs = [
        market_question(
            f"KXBOAT-25DEC-T{n}", 1 / n, "2025-11-20", source="kalshi", question=f"Will more than {n} boats sail?"
        )
        for n in (5, 9)
    ]
    settled = [resolution("a", 1.0, "2025-11-30", source="shop"), resolution("open", 0.0, "2025-12-20")]
    import_forecastbench(home, write_round(clone, "2025-11-23", shop + rungs, settled))
    refresh_cases(home)

    rows = home.store.rows(
        "SELECT event_id, event_kind, rung, price, outcome FROM case_outcomes WHERE as_of = '2025-11-23' ORDER BY ALL"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("kalshi:KXBOAT-25DEC", "ladder", 5, 1 / 5, None),
        ("kalshi:KXBOAT-25DEC", "ladder", 9, 1 / 9, None),
        ("shop:a", "non_exclusive", None, None, 1),
        ("shop:b", "non_exclusive", None, None, None),
    ]
    assert home.store.value("SELECT outcome FROM resolutions WHERE market_id = 'manifold:open'") == 0


def test_a_folder_with_no_rounds_is_refused(home, tmp_path):
    with pytest.raises(ForecastError, match="has no datasets/question_sets"):
        import_forecastbench(home, tmp_path / "nowhere")


class RawFiles(LoopbackServer):
    def __init__(self, clone):
        super().__init__()
        self.datasets, self.sent = clone / "datasets", []

    def respond(self, request):
        branch, _, name = request.path.partition("/datasets/")
        if not (file := self.datasets / name).exists():
            return HttpResponse.text("404: Not Found", 404)
        if name == SUPERFORECASTERS_FILE and branch == "/refs/heads/main":
            return HttpResponse.text("version https://git-lfs.github.com/spec/v1\noid sha256:0")
        tag = {"ETag": f'"{hashlib.md5(file.read_bytes()).hexdigest()}"'}
        if {key.lower(): value for key, value in request.headers.items()}.get("if-none-match") == tag["ETag"]:
            return HttpResponse(status=304, body=b"", headers=tag)
        self.sent.append(name)
        return HttpResponse(status=200, body=file.read_bytes(), headers=tag)


def test_a_download_is_cached_and_fetches_only_what_changed(clone, tmp_path, capsys):
    mirror, today = tmp_path / "mirror", date(2025, 12, 1)
    with RawFiles(clone) as server:
        url = f"{server.url}/refs/heads/main/datasets"
        download(url, mirror, today)
        assert len(server.sent) == 5
        assert all((mirror / "datasets" / n).read_bytes() == (clone / "datasets" / n).read_bytes() for n in server.sent)

        server.sent.clear()
        write_round(clone, "2025-11-09", [], [resolution("recurs", 1.0, "2025-11-20")])
        download(url, mirror, today)
        assert server.sent == ["resolution_sets/2025-11-09_resolution_set.json"]
    download(url, mirror, today)
    assert "Using the files that were downloaded before" in capsys.readouterr().err


def test_the_command_downloads_from_the_configured_address(forecast, home_path, tmp_path):
    with RawFiles(plain_round(tmp_path / "clone", 3)) as server:
        (home_path / "forecast.toml").write_text(
            f'[imports]\nforecastbench_url = "{server.url}/datasets"\n'
            f'forecast_sets_url = "{server.url}/datasets/sets.tar.gz"'
        )
        ran = forecast("import", "forecastbench")
        assert "1 round, 3 markets" in ran.out and "(HTTP 404). Going on without the entrants." in ran.err

        archive = packed(write_forecast_set(tmp_path / "sets", "2025-10-26", "a", "owl", [forecast_row("m0", 0.9)]))
        (served := server.datasets / "sets.tar.gz").write_bytes(archive.read_bytes()[:-9])
        assert "entrant" not in forecast("import", "forecastbench", "--no-forecast-sets").out
        assert "cut short or damaged" in forecast("import", "forecastbench", fails=True).err
        served.write_bytes(archive.read_bytes())
        assert "1 forecast by 1 entrant" in forecast("import", "forecastbench").out
        server.sent.clear()
        assert "1 forecast by 1 entrant" in forecast("import", "forecastbench").out and not server.sent


def test_an_unreachable_download_says_so(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DownloadFailed, match=r"Cannot download ForecastBench from http://127\.0\.0\.1"):
            download(f"http://127.0.0.1:{closed.getsockname()[1]}", tmp_path, date(2025, 12, 1))


def test_the_real_rounds_give_the_known_scores(home, shared):
    import_forecastbench(home, shared / "data/forecastbench")
    refresh_cases(home)
    run_unattended(home)

    def brier(where):
        return tuple(home.store.rows(f"SELECT count(*), round(avg(brier), 5) FROM scores WHERE {where}")[0].values())

    assert brier("forecaster = 'market'") == (2032, 0.09256)
    assert brier("forecaster = 'market' AND matured") == (1918, 0.08922)
    assert brier("forecaster = 'superforecasters' AND price IS NOT NULL") == (57, 0.08302)
    assert brier("forecaster = 'superforecasters' AND price IS NULL") == (521, 0.12227)
    assert brier("forecaster = 'coin' AND price IS NULL AND as_of > '2025-01-01'") == (15363, 0.25)
    assert home.store.value("SELECT count(*) FROM exclusions WHERE reason = 'resolved_before_as_of'") == 51
    assert brier("forecaster = 'base-rate' AND price IS NULL AND as_of >= '2025-11-23'") == (13418, 0.17684)
    sides = "SELECT split, count(*) AS n FROM case_splits WHERE series AND settled GROUP BY ALL ORDER BY ALL"
    assert [tuple(row.values()) for row in home.store.rows(sides)] == [("dev", 5113), ("test", 6681), ("unused", 4090)]
    assert home.store.value("SELECT count(*) FROM case_outcomes WHERE source = 'infer' AND excluded = 'pending'") == 0

    imported = import_forecastbench(home, shared / "data/forecastbench", shared / "data/forecastbench_processed")
    assert (imported.entrants, imported.skipped) == (10, [])
    assert brier("forecaster = 'green tree (Google DeepMind)'") == (390, 0.11006)
    assert brier("forecaster = 'Cassi ensemble_2_crowdadj (Cassi-AI)'") == (1637, 0.14111)
    assert brier("forecaster = 'GPT-5-2025-08-07 (zero shot with freeze values)'") == (1641, 0.14202)
    assert brier("forecaster = 'foresight-v3 (Lightning Rod Labs)'") == (1326, 0.15655)
    assert brier("forecaster = 'market' AND price_age_days < 1") == (746, 0.08421)
