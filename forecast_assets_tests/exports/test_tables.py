import csv

import duckdb
import openpyxl
import pyarrow.parquet as pq
import pytest

from forecast_assets.exports import tables

FORMULA = '=HYPERLINK("x")'
QUERY = "SELECT question, -1.5 AS n, '007' AS n, '#N/A' AS e, close_at, ['a'] FROM markets WHERE question ^@ '=';"


@pytest.fixture
def export(archive, forecast, monkeypatch, tmp_path):
    monkeypatch.setenv("FORECAST_HOME", str(archive.path))
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: forecast("export", *arguments, **options)


def test_a_formula_stays_text_in_csv(export, tmp_path):
    export(QUERY)
    with (tmp_path / "query.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == [f"'{FORMULA}\x07", "-1.5", "007", "#N/A", "2025-03-07 00:00:00", '["a"]']


def test_a_formula_stays_text_in_a_workbook(export, tmp_path):
    export(QUERY, "--out", "q.xlsx")
    row = openpyxl.load_workbook(tmp_path / "q.xlsx").active[2]
    assert [cell.value for cell in row[:4]] == [FORMULA, -1.5, "007", "#N/A"]
    assert "".join(cell.data_type for cell in row) == "snssds"


def test_parquet_keeps_values_and_descriptions(export, archive, tmp_path):
    export("leaderboard", "--format", "parquet")
    rows = pq.read_table(tmp_path / "leaderboard.parquet")
    assert rows.to_pylist() == archive.store.rows("FROM leaderboard")
    assert rows.schema.field("skill").metadata[b"doc"]


def test_a_database_stands_alone(export, archive, tmp_path):
    export("--out", "it's.duckdb")
    with duckdb.connect(tmp_path / "it's.duckdb", read_only=True, config={"enable_external_access": False}) as db:
        assert db.execute("SELECT count(*) FROM scores").fetchone()[0] == archive.store.value(
            "SELECT count(*) FROM scores"
        )
        assert db.execute("SELECT comment FROM duckdb_columns() WHERE column_name = 'brier'").fetchone()[0]


def test_a_failed_export_leaves_the_old_file(export, archive, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "SHEET_ROWS", 3)
    (tmp_path / "old.xlsx").write_text("precious")
    refused = {
        ("scores", "--out", "old.xlsx"): "Use CSV or Parquet",
        ("leaderbord", "--out", "old.xlsx"): "Did you mean `leaderboard`?",
        ("SELECT nothing FROM scores", "--out", "old.xlsx"): "The query failed",
        ("scores", "--out", "scores.pdf"): "Give --format",
        ("--out", archive.catalogue): "belongs to the archive itself",
        (): "Name a view",
    }
    for arguments, message in refused.items():
        assert message in export(*arguments, fails=True).err
    assert {path.name for path in tmp_path.iterdir()} == {"home", "old.xlsx"}
    assert (tmp_path / "old.xlsx").read_text() == "precious"
