import os

import duckdb
import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.defs.instance import dagster_home
from forecast_assets.errors import ForecastError
from forecast_assets.exports.tables import export_database
from forecast_assets.home import Home
from forecast_assets.store.seals import verify
from forecast_assets_tests.archives import add_questions, question


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.mark.parametrize("name", ["study [2026]", "who wins?", "a%20b"])
def test_dagster_takes_its_settings_and_writes_only_in_the_home(tmp_path, name):
    (path := tmp_path / name).mkdir()
    (path / "dagster.yaml").write_text("sensors: {num_workers: 7}")
    with Runs(Home(path)) as runs:
        runs.job("compact")
    with Runs(home := Home(path)) as runs:
        assert not runs.instance.telemetry_enabled
        assert runs.instance.get_settings("sensors")["num_workers"] == 7
        assert [run.is_success for run in runs.instance.get_runs()] == [True]
    home.ledger.check()
    assert (home.data / "ledger.sqlite").exists() and (path / ".dagster/history/runs.db").exists()
    assert list(tmp_path.iterdir()) == [path]


def test_the_archive_works_under_a_name_with_every_odd_character(catalogue, tmp_path):
    home = Home(tmp_path / '[1] who? a%20b a::b *#{x,y} $HOME it\'s "q" é日本 k=1\n')
    for number in range(2):
        add_questions(home, [question(number, price=0.5)])
    assert home.compact().copies
    export_database(home, home.path / "copy.duckdb", ["cases"])
    for file in (home.catalogue, home.path / "copy.duckdb"):
        with duckdb.connect(file, read_only=True) as analyst:
            assert analyst.execute("SELECT count(price) FROM cases").fetchall() == [(2,)]
    assert verify(home.store).ok
    assert list(tmp_path.iterdir()) == [home.path]


@pytest.mark.parametrize("name", ["back\\slash", os.fsdecode(b"caf\xe9")], ids=["backslash", "latin-1"])
def test_a_path_that_duckdb_cannot_read_is_refused(tmp_path, name):
    with pytest.raises(ForecastError, match="backslash or is not UTF-8"):
        Home(tmp_path / name)


def test_a_link_that_cannot_be_made_is_explained(tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    with pytest.raises(ForecastError, match="XDG_CACHE_HOME"):
        dagster_home(Home(tmp_path / "who wins?"))
