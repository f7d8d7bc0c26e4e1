import hashlib
import json
import re
import shutil
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from forecast_assets.cases.loading import load_cases
from forecast_assets.errors import ForecastError
from forecast_assets.exports.pack import PackChoices, export_pack
from forecast_assets.exports.pack_restore import import_pack
from forecast_assets.home import Home
from forecast_assets.imports import limits
from forecast_assets.imports.undo import undo_import
from forecast_assets.leaks.run import audit
from forecast_assets_tests.archives import add_forecasts, add_questions, question

COMPARABLE = "COLUMNS(lambda c: c NOT IN ('known_at', 'recorded_at', 'batch_id', 'origin'))"
SCORES = "SELECT case_id, forecaster, brier, matured FROM scores WHERE source <> 'kalshi' ORDER BY ALL"


@pytest.fixture(scope="module")
def packed(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs") / "pack"
    export_pack(archive, folder, PackChoices())
    return folder


@pytest.fixture
def pack(packed, tmp_path):
    return shutil.copytree(packed, tmp_path / "pack")


def edit_manifest(pack, change):
    manifest = json.loads((pack / "manifest.json").read_text())
    change(manifest)
    (pack / "manifest.json").write_text(json.dumps(manifest))


def test_a_complete_pack_restores_the_same_cases_and_leaderboard(archive, forecast, home_path, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("FORECAST_HOME", str(archive.path))
        assert "Left out" not in forecast("export", "pack", "--complete", "--out", tmp_path / "p.zip").out
    assert "Not as in the pack" not in forecast("import", "pack", tmp_path / "p.zip").out

    restored = Home(home_path)
    assert restored.settings.backtest.max_price_age_days == 3
    assert restored.store.value("SELECT count(rank) FROM leaderboard")
    for view in ("leaderboard", "comparisons", "cases", "market_wordings", "snapshots", "forecasters", "calls"):
        sql = f"SELECT {COMPARABLE} FROM {view} ORDER BY ALL"
        expected = archive.store.frame(sql)
        assert len(expected)
        pd.testing.assert_frame_equal(restored.store.frame(sql), expected, rtol=0, atol=1e-12, obj=view)
    shown = [load_cases(home, archive.store.query("FROM cases ORDER BY ALL"), "rag", 4) for home in (archive, restored)]
    assert shown[0] == shown[1] and any(case.snapshots for case in shown[0])
    assert not import_pack(restored, tmp_path / "p.zip").changes
    assert not import_pack(archive, tmp_path / "p.zip", dry_run=True).changes

    undo_import(restored)
    assert not restored.store.rows("FROM markets") + restored.store.rows("FROM forecasters")


def test_by_default_a_pack_withholds_what_may_not_be_shared_and_scores_the_same(archive, packed, home, monkeypatch):
    everything = "".join(str(pq.read_table(file).to_pylist()) for file in packed.glob("tables/*"))
    assert "A summary" in everything and "test:q3" in everything
    assert not re.search("VERBATIM|RESTRICTED|test:q2", everything)
    card = (packed / "README.md").read_text()
    assert all(words in card for words in ("1 market from kalshi", "1 extractive snapshot", "CC BY-SA 4.0"))
    assert any(packed.glob("seals/*.json"))

    import_pack(home, packed)
    monkeypatch.setattr("forecast_assets.leaks.run.SCREEN_REVISION", "a later release's")
    assert audit(home).screened == 1
    assert home.store.rows(SCORES) == archive.store.rows(SCORES)
    assert home.store.value("SELECT reason FROM exclusions WHERE case_id LIKE 'test:q0@%'") == "snapshot_states_outcome"


def test_a_pack_without_forecasts(archive, tmp_path):
    made = export_pack(archive, tmp_path / "p.zip", PackChoices(forecasts=False, restricted=True, verbatim=True))
    assert made.rows["documents"] == 1
    assert not {"forecasts", "forecasters", "calls"} & made.rows.keys()


def test_a_pack_supersedes_nothing_that_the_home_made(packed, home):
    [case] = add_questions(home, [question("q1", outcome=0)])
    add_forecasts(home, "m/direct", {case: 0.3}, version="mine")
    import_pack(home, packed)
    assert home.store.value("SELECT outcome FROM resolutions WHERE market_id = 'test:q1'") == 0
    versions = home.store.rows("SELECT version, current FROM forecasters WHERE forecaster = 'm/direct'")
    assert {row["version"]: row["current"] for row in versions} == {"mine": True, "new": False, "z-old": False}
    assert not import_pack(home, packed).changes


def test_a_pack_that_uses_our_id_for_another_question_is_refused(packed, home):
    add_questions(home, [question("q1", question="Something else?")])
    with pytest.raises(ForecastError, match="'test:q1' is another question"):
        import_pack(home, packed)


def test_synthetic_and_real_data_never_mix(packed, pack, home, tmp_path):
    edit_manifest(pack, lambda manifest: manifest.update(synthetic=True))
    add_questions(home, [question("real")])
    with pytest.raises(ForecastError, match="its data is invented"):
        import_pack(home, pack)
    import_pack(empty := Home(tmp_path / "empty"), pack)
    assert empty.capture_origin == "sandbox"
    with pytest.raises(ForecastError, match="it holds real data"):
        import_pack(empty, packed)

    export_pack(empty, again := tmp_path / "again", PackChoices())
    assert json.loads((again / "manifest.json").read_text())["synthetic"] is True
    assert empty.banner in (again / "README.md").read_text()


def change_a_byte(pack):
    file = pack / "tables/resolutions.parquet"
    file.write_bytes(file.read_bytes().replace(b"PAR1", b"PAR2", 1))


def break_a_bound(pack):
    rows = pq.read_table(file := pack / "tables/prices.parquet")
    pq.write_table(rows.drop_columns("price").append_column("price", pa.repeat(2.0, len(rows))), file)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    edit_manifest(pack, lambda manifest: manifest["files"].update({"tables/prices.parquet": digest}))


def link_outside(pack):
    (pack / "README.md").symlink_to((pack / "README.md").rename(pack.parent / "outside.md"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (change_a_byte, "tables/resolutions.parquet has changed"),
        (break_a_bound, "price must lie in"),
        (link_outside, "a link that leaves the pack"),
        (lambda pack: (pack / "tables/cases.parquet").unlink(), "cases.parquet is missing"),
        (lambda pack: edit_manifest(pack, lambda m: m["files"].update({"../x": "0"})), "which no pack holds"),
        (lambda pack: edit_manifest(pack, lambda m: m["rows"].update(batches=1)), "does not take from a pack"),
        (lambda pack: edit_manifest(pack, lambda m: m.update(format=99)), "Upgrade"),
        (lambda pack: (pack / "manifest.json").write_text("[]"), "damaged"),
    ],
)
def test_a_spoilt_pack_is_refused_whole(pack, home, spoil, message):
    spoil(pack)
    with pytest.raises(ForecastError, match=message):
        import_pack(home, pack)
    assert not home.store.written


def test_a_zip_that_unpacks_too_far_is_refused(packed, home, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PACK_BYTES", limits.MB)
    with zipfile.ZipFile(tmp_path / "p.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.write(packed / "manifest.json", "manifest.json")
        zipped.writestr("README.md", bytes(2 * limits.MB))
    with pytest.raises(ForecastError, match="the limit is 1 MB"):
        import_pack(home, tmp_path / "p.zip")
