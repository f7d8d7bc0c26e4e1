import hashlib
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.api.runs import Runs
from forecast_assets.errors import ForecastError
from forecast_assets.store import seals
from forecast_assets.store.manifests import FileListing, Manifest, hash_in
from forecast_assets.store.seals import seal, verify
from forecast_assets.store.store import Store
from forecast_assets.store.tables.markets import PRICES
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.archives import add_questions, question

LAST_WEEK = utc_now() - timedelta(days=7)


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "records"))


def quote(quoted_at=None):
    return {"market_id": "test:a", "quoted_at": quoted_at or utc_now(), "price": 0.5, "origin": "capture"}


def write(store, quoted_at=None):
    store.append(PRICES, [quote(quoted_at)])
    return store.written[-1][1]


def sealed(store, count=1):
    """Writes and seals files one by one, and returns their names."""
    return [(write(store), seal(store))[0] for _ in range(count)]


def path(store, name):
    return Path(store.files.path(name))


def manifests(store):
    return FileListing.of(store.files).manifests


def found(store, head=None):
    return [(problem.kind, problem.name) for problem in verify(store, head).problems]


def flip(file, place):
    content = bytearray(file.read_bytes())
    content[place] ^= 1
    file.write_bytes(content)


def written_last_week(store, monkeypatch):
    elsewhere = Store(f"{store.files.root}-elsewhere")
    with monkeypatch.context() as patch:
        patch.setattr("forecast_assets.store.store.utc_now", lambda: LAST_WEEK)
        name = write(elsewhere)
    store.files.put(name, elsewhere.files.read(name))
    return name


def test_seals_form_a_chain_of_relative_paths_and_plain_hashes(store):
    assert seal(store) is None
    _, second = sealed(store, 2)
    earlier, later = manifests(store)
    manifest = json.loads(store.files.read(later))
    assert manifest["files"] == {second: hashlib.sha256(store.files.read(second)).hexdigest()}
    assert manifest["parents"] == [hashlib.sha256(store.files.read(earlier)).hexdigest()]
    assert verify(store).heads == (hash_in(later),)
    assert seal(store) is None


def test_a_moved_archive_still_verifies(store, tmp_path):
    sealed(store, 2)
    shutil.copytree(store.files.root, tmp_path / "moved [1]")
    assert verify(Store(str(tmp_path / "moved [1]"))) == verify(store)


def test_seals_work_on_an_object_store(tmp_path):
    store = Store(f"memory://{tmp_path.name}/records")
    first, _ = sealed(store, 2)
    assert seal(store) is None and verify(store).ok
    store.files.put(first, b"other")
    assert found(store) == [("changed", first)]


@pytest.mark.parametrize("place", [0, 200, -1])
def test_one_changed_byte_is_named_even_after_later_seals(store, place):
    name = sealed(store, 3)[1]
    flip(path(store, name), place)
    sealed(store)
    assert found(store) == [("changed", name)]


def test_a_missing_file_is_named(store):
    name = sealed(store, 2)[0]
    path(store, name).unlink()
    sealed(store)
    assert found(store) == [("missing", name)]


def test_a_file_that_was_damaged_before_its_seal_is_unreadable(store):
    name = write(store)
    path(store, name).write_bytes(store.files.read(name)[:-20])
    seal(store)
    assert found(store) == [("unreadable", name)]


def test_rows_cannot_hide_in_a_seed_file(store):
    store.files.put("prices/0-seed.parquet", store.files.read(write(store)))
    seal(store)
    assert found(store) == [("changed", "prices/0-seed.parquet")]


@pytest.mark.parametrize("which", [0, 1, 2])
def test_an_edited_manifest_is_named_and_does_not_stop_sealing(store, which):
    sealed(store, 3)
    name = manifests(store)[which]
    flip(path(store, name), 30)
    sealed(store)
    assert found(store) == [("changed", name)]


def test_a_removed_manifest_breaks_the_chain(store):
    sealed(store, 3)
    name = manifests(store)[1]
    path(store, name).unlink()
    assert found(store) == [("missing", f"seals/*-{hash_in(name)}.json")]


def test_only_a_published_head_shows_a_rewritten_chain(store):
    sealed(store, 2)
    published = verify(store).head
    sealed(store)
    assert verify(store, published).ok and verify(store, published[:16].upper()).ok
    shutil.rmtree(path(store, "seals"))
    seal(store)
    assert verify(store).ok
    assert [kind for kind, _ in found(store, published)] == ["missing"]
    with pytest.raises(ForecastError, match="hexadecimal"):
        verify(store, "")


def test_a_back_dated_file_is_named_before_and_after_it_is_sealed(store, monkeypatch):
    sealed(store, 2)
    name = written_last_week(store, monkeypatch)
    assert found(store) == [("back-dated", name)]
    assert seal(store)
    assert found(store) == [("back-dated", name)]


def test_old_rows_under_a_fresh_name_are_back_dated(store, monkeypatch):
    sealed(store)
    fresh = f"prices/{utc_now():%Y%m%dT%H%M%S%f}-0.parquet"
    path(store, written_last_week(store, monkeypatch)).rename(path(store, fresh))
    assert found(store) == [("back-dated", fresh)]


def test_old_quotes_are_back_dated_unless_they_are_an_import(store):
    sealed(store)
    with store.transaction("pack", "theirs.zip") as transaction:
        transaction.append(PRICES, [quote(LAST_WEEK)])
    name = write(store, LAST_WEEK)
    assert found(store) == [("back-dated", name)]


def test_a_seal_made_with_the_clock_set_back_is_named(store, monkeypatch):
    sealed(store)
    name = written_last_week(store, monkeypatch)
    monkeypatch.setattr(seals, "utc_now", lambda: LAST_WEEK)
    seal(store)
    assert found(store) == [("back-dated", name), ("back-dated", manifests(store)[0])]


def test_a_back_dated_branch_is_named(store, monkeypatch):
    sealed(store)
    name = written_last_week(store, monkeypatch)
    hashes = {name: hashlib.sha256(store.files.read(name)).hexdigest()}
    Manifest(sealed_at=LAST_WEEK, parents=(), files=hashes, through="", listing="").write(store.files)
    published = hash_in(manifests(store)[1])
    sealed(store)
    assert found(store) == [("back-dated", manifests(store)[0])]
    assert ("back-dated", name) in found(store, published)


def test_what_a_killed_run_left_is_sealed_a_week_later(store, monkeypatch):
    name = written_last_week(store, monkeypatch)
    store.files.put("seals/.0123.tmp", b'{"half')
    store.files.put("prices/.4567.tmp", b"PAR1")
    assert verify(store).ok and verify(store).unsealed == (name,)
    seal(store)
    assert verify(store).ok and not verify(store).unsealed


def test_sealing_reads_one_manifest_and_no_old_file(store, monkeypatch):
    sealed(store, 12)
    name, last, opened = write(store), manifests(store)[-1], set()
    original = store.files.fs.open
    monkeypatch.setattr(store.files.fs, "open", lambda file, *a, **k: opened.add(file) or original(file, *a, **k))
    seal(store)
    assert opened - {store.files.path(last)} == {store.files.path(name)}


def test_writers_that_seal_at_once_leave_one_sound_chain(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: sealed(Store(store.files.root), 5), range(4)))
    sealed(store)
    report = verify(store)
    assert report.ok and len(report.heads) == 1 and not report.unsealed


@settings(max_examples=8)
@given(st.lists(st.sampled_from(["write", "seal", "slow write", "slow seal", "arrive"]), max_size=12))
def test_any_order_of_arrival_ends_sealed_and_sound(tmp_path_factory, steps):
    store, in_flight = Store(str(tmp_path_factory.mktemp("records"))), {}
    for step in [*steps, "arrive", "write", "seal"]:
        before = FileListing.of(store.files)
        if step == "arrive":
            for name in list(in_flight):
                store.files.put(name, in_flight.pop(name))
            continue
        write(store) if step.endswith("write") else seal(store)
        after = FileListing.of(store.files)
        if step.startswith("slow"):
            for name in {*after.manifests, *after.records} - {*before.manifests, *before.records}:
                in_flight[name] = store.files.read(name)
                path(store, name).unlink()
    report = verify(store)
    assert report.ok and len(report.heads) == 1 and not report.unsealed
    assert seal(store) is None


def test_a_run_seals_and_the_command_names_a_changed_byte(home, forecast):
    add_questions(home, [question("a")])
    with Runs(home) as runs:
        runs.job("prepare_cases")
        head = verify(home.store).head
        runs.job("prepare_cases")
    assert f"head: {head}" in forecast("verify", "--head", head).out
    name = next(name for name in FileListing.of(home.store.files).records if name.startswith("markets/2"))
    flip(path(home.store, name), 100)
    failed = forecast("verify", fails=True)
    assert f"changed: {name}" in failed.out and name in failed.err


def test_a_failed_run_seals_what_it_wrote(home, monkeypatch):
    def fail_midway(home):
        write(home.store)
        raise dg.Failure("the disk fell out")

    monkeypatch.setattr("forecast_assets.defs.cases.refresh_cases", fail_midway)
    with Runs(home) as runs, pytest.raises(ForecastError, match="fell out"):
        runs.job("prepare_cases")
    report = verify(home.store)
    assert report.head and not report.unsealed


def test_the_command_names_a_damaged_reply_cache(home, forecast):
    home.ledger.close()
    assert "0 cached replies" in forecast("verify").out
    with closing(sqlite3.connect(home.data / "ledger.sqlite")) as connection, connection:
        connection.execute("INSERT INTO ledger_replies VALUES ('k', 'm', '{half')")
    assert "ledger.sqlite is damaged" in forecast("verify", fails=True).err
