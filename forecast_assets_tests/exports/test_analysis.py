import re
import shutil
from pathlib import Path

import pytest

import forecast_assets
from forecast_assets.errors import ForecastError
from forecast_assets.exports.dictionary import data_dictionary

DOCS = Path(__file__).parents[2] / "docs"


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "results.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def db(archive):
    with forecast_assets.connect(archive.path) as connection:
        yield connection


@pytest.mark.parametrize("sql", examples("sql"), ids=lambda sql: " ".join(sql.split())[:50])
def test_each_documented_query_finds_rows(db, sql):
    assert db.sql(sql).fetchall()


def test_the_documented_connections_work_in_a_home_that_was_moved(archive, catalogue, forecast, home_path, monkeypatch):
    first = shutil.copytree(archive.path, home_path.with_name("first"))
    forecast_assets.connect(first).close()
    home_path.rmdir()
    first.rename(home_path)
    forecast("import", "list")
    monkeypatch.chdir(home_path)
    for code in reversed(examples("python")):
        exec(code, names := {})
        assert len(names["scores"]) == archive.store.value("SELECT count(*) FROM scores WHERE matured") > 0


def test_connecting_to_the_wrong_folder_creates_nothing(tmp_path):
    with pytest.raises(ForecastError, match="holds no archive"):
        forecast_assets.connect(tmp_path)
    assert not any(tmp_path.iterdir())


def test_the_data_dictionary_is_current_and_complete(archive):
    generated = data_dictionary(archive.store)
    assert re.findall(r"(?m)^.*\|  \|$", generated) == []
    stored = (DOCS / "data-dictionary.md").read_text(encoding="utf-8")
    assert stored == generated, "Run: forecast export dictionary --out docs/data-dictionary.md"
