import errno
import json
import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store import store as store_module
from forecast_assets.store.files import FORMAT
from forecast_assets.store.store import Store, Transaction
from forecast_assets.store.tables.markets import MARKETS, PRICES, RESOLUTIONS
from forecast_assets.store.tables.results import FUNNEL
from forecast_assets_tests.archives import add_questions, day, question


def settled(market, status):
    return {"market_id": market, "status": status, "origin": "user"}


def statuses(store):
    rows = store.rows("SELECT market_id, status FROM resolution_states")
    assert len(rows) == len({row["market_id"] for row in rows})
    return {row["market_id"]: row["status"] for row in rows}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


writes = st.dictionaries(st.sampled_from(["a", "b'; --", "ü"]), st.sampled_from(["yes", "no", "pending"]), min_size=1)


@settings(max_examples=12)
@given(steps=st.lists(st.tuples(writes, st.sampled_from(["add", "commit", "crash", "undo"])), max_size=5))
def test_views_show_the_latest_lasting_row_and_no_file_changes(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("records")
    store, other_process, expected = Store(str(folder)), Store(str(folder)), {}
    assert statuses(other_process) == {}
    for write, how in steps:
        rows, before = [settled(*item) for item in write.items()], contents(folder)
        if how == "add":
            assert store.add(RESOLUTIONS, rows) == len(write.items() - expected.items())
        elif how == "crash":
            with pytest.raises(KeyboardInterrupt), store.transaction("test", "test") as transaction:
                transaction.append(RESOLUTIONS, rows)
                raise KeyboardInterrupt
        else:
            with store.transaction("test", "test") as transaction:
                transaction.append(RESOLUTIONS, rows)
                assert statuses(store) == expected
            if how == "undo":
                store.withdraw(transaction.id)
        expected |= write if how in ("add", "commit") else {}
        assert statuses(store) == statuses(other_process) == expected
        assert before.items() <= contents(folder).items()


def test_a_file_may_hold_a_row_and_its_correction(home):
    home.store.add(RESOLUTIONS, [settled("a", "yes")])
    home.store.add(RESOLUTIONS, [settled("a", "no")])
    first, second = (home.data / "records" / name for name in home.store.files.of(RESOLUTIONS))
    pq.write_table(pa.concat_tables(map(pq.read_table, (first, second))), second)
    first.unlink()
    assert statuses(home.store) == {"a": "no"}


def test_history_keeps_superseded_and_withdrawn_rows(home):
    home.store.add(RESOLUTIONS, [settled("a", "yes")])
    with home.store.transaction("test", "test") as transaction:
        transaction.add(RESOLUTIONS, [settled("a", "no")])
    home.store.withdraw(transaction.id)
    history = home.store.rows("SELECT status, withdrawn FROM resolutions_history ORDER BY recorded_at")
    assert history == [{"status": "yes", "withdrawn": False}, {"status": "no", "withdrawn": True}]


def test_an_import_that_begins_while_the_files_are_listed_stays_hidden(home, monkeypatch):
    other, real = Store(home.store.files.root), home.store.files.of

    def listed_late(table):
        if table is RESOLUTIONS:
            Transaction(other, "test", "test").append(RESOLUTIONS, [settled("a", "yes")])
        return real(table)

    assert statuses(home.store) == {}
    monkeypatch.setattr(home.store.files, "of", listed_late)
    assert statuses(home.store) == {}
    assert home.store.rows("SELECT DISTINCT withdrawn FROM resolutions_history") == [{"withdrawn": True}]


def test_a_clock_that_is_set_back_does_not_revive_an_old_row(home, monkeypatch):
    home.store.add(RESOLUTIONS, [settled("a", "yes")])
    monkeypatch.setattr(store_module, "utc_now", lambda: day(0))
    home.store.add(RESOLUTIONS, [settled("a", "no")])
    assert statuses(home.store) == {"a": "no"}


def test_a_daily_wording_adds_a_row_only_when_it_changes(home):
    wordings = [question("a", as_of=day(n), close_at=None, rules=r)["market"] for n, r in enumerate("xxyx")]
    assert [home.store.add(MARKETS, [wording], per=("market_id",)) for wording in wordings] == [1, 0, 1, 1]


def test_an_empty_edition_replaces_the_one_before(home):
    row = {c.name: {"string": "x", "int64": 1}[str(c.type)] for c in FUNNEL.columns if not c.nullable}
    assert [home.store.publish(FUNNEL, rows) for rows in ([row], [row], [], [])] == [True, False, True, False]
    assert home.store.rows("FROM funnel") == []
    assert home.store.value("SELECT count(*) FROM funnel_history") == 1


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"price": 35.0}, "price must lie in"), ({"market_id": None}, "market_id is null"), ({"odds": 1}, "no column")],
)
def test_rows_that_break_the_declaration_are_refused(home, change, complaint):
    with pytest.raises(ValueError, match=complaint):
        home.store.add(PRICES, [{"market_id": "a", "quoted_at": day(0), "price": 0.5, "origin": "user"} | change])


def test_times_are_stored_as_utc_whatever_their_zone(home):
    tokyo = datetime(2025, 3, 1, 5, tzinfo=timezone(timedelta(hours=9)))
    home.store.add(PRICES, [{"market_id": "a", "quoted_at": tokyo, "origin": "user"}])
    assert home.store.value("SELECT quoted_at FROM prices") == datetime(2025, 2, 28, 20)


def test_a_newer_format_is_refused_untouched(forecast, home_path):
    (records := home_path / "data/records").mkdir(parents=True)
    (records / "format.json").write_text(json.dumps({"format": FORMAT + 1}))
    before = set(home_path.rglob("*"))
    for command in (["sql", "FROM cases"], ["backtest"]):
        assert f"has format {FORMAT + 1}" in forecast(*command, fails=True).err
    assert set(home_path.rglob("*")) == before


def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(home, monkeypatch):
    home.store.add(RESOLUTIONS, [settled("a", "yes")])
    before = contents(home.data)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ForecastError, match="No space left on device"):
        home.store.add(RESOLUTIONS, [settled("b", "no")])
    assert contents(home.data) == before


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-40], lambda b: b[:4] + bytes(200) + b[204:]])
def test_a_damaged_file_is_named_and_other_views_still_work(forecast, home, damage):
    add_questions(home, [question("a", price=0.5, outcome=1)])
    file = home.data / "records" / home.store.files.of(PRICES)[0]
    file.write_bytes(damage(file.read_bytes()))
    assert file.name in forecast("sql", "FROM prices", fails=True).err
    assert "test:a" in forecast("sql", "FROM markets").out


def test_the_analysts_file_documents_every_view_and_column(catalogue, home):
    _ = home.store
    with duckdb.connect(home.catalogue, read_only=True) as analyst:
        bare = analyst.sql(
            "SELECT table_name, column_name FROM duckdb_columns() WHERE NOT internal AND comment IS NULL"
        )
        assert bare.fetchall() == []
        assert analyst.sql("FROM duckdb_views() WHERE NOT internal AND comment IS NULL").fetchall() == []
        assert analyst.sql("FROM duckdb_columns() WHERE NOT internal AND data_type LIKE '%ZONE%'").fetchall() == []
        assert "outcome" not in analyst.sql("FROM cases").columns
        add_questions(home, [question("a")])
        assert analyst.sql("SELECT market_id FROM cases").fetchall() == [("test:a",)]


def test_a_moved_home_is_repaired_while_an_analyst_holds_its_file(catalogue, home, tmp_path):
    add_questions(home, [question("a")])
    moved = shutil.move(home.path, tmp_path / "it's [moved]" / "run=3")
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, f"{moved}/data/forecast.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        _ = Home(moved).store
    with duckdb.connect(Home(moved).catalogue, read_only=True) as analyst:
        assert analyst.sql("SELECT market_id FROM cases").fetchall() == [("test:a",)]
