import os
import random
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from forecast_assets.api.runs import Runs
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.context.corpus.search import corpus_at
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store import compaction
from forecast_assets.store.compaction import compact
from forecast_assets.store.seals import seal, verify
from forecast_assets.store.store import Store, Transaction
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.markets import PRICES, RESOLUTIONS
from forecast_assets_tests.archives import add_forecasts, add_questions, day, question


def quote(store, *numbers):
    for number in numbers:
        store.append(PRICES, [{"market_id": "a", "quoted_at": day(number), "price": 0.5, "origin": "user"}])


def quotes(store):
    return store.value("SELECT count(*) FROM prices_history")


def without_copies(home):
    return Store(home.store.files.root)


def shown(connection, view):
    return sorted(map(str, connection.execute(f"FROM {view}").fetchall()))


def age(*paths):
    for path in paths:
        os.utime(path, (time.time() - 7200,) * 2)


class Killed(BaseException):
    pass


def compact_until_killed(home, renames):
    """Stops at a rename, and as after a kill nothing is cleaned up."""
    made, real = count(), Path.replace

    def replace(path, target):
        if next(made) == renames:
            raise Killed
        return real(path, target)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "replace", replace)
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        Home(home.path).compact()


class Archive:
    """Does to a home what its users and their machines may do."""

    def __init__(self, home):
        self.home, self.store, self.transactions, self.in_flight = home, home.store, [], []

    def settlement(self, number):
        status = ["yes", "no", "void"][number % 3]
        return [{"market_id": f"test:{number % 2}", "status": status, "resolved_at": day(2), "origin": "user"}]

    def correct(self, number):
        cases = add_questions(self.home, [question(number % 2, price=number / 10, outcome=number // 2 % 2)])
        add_forecasts(self.home, "m/direct", dict.fromkeys(cases, number / 9), version=f"v{number // 4}")

    def commit(self, number):
        with self.store.transaction("test", "test") as transaction:
            transaction.append(RESOLUTIONS, self.settlement(number))
        self.transactions.append(transaction.id)

    def undo(self, number):
        if self.transactions:
            self.store.withdraw(self.transactions.pop(number % len(self.transactions)))

    def crash(self, number):
        Transaction(self.store, "test", "test").append(RESOLUTIONS, self.settlement(number))

    def write_slowly(self, number):
        self.store.append(RESOLUTIONS, self.settlement(number))
        path = Path(self.store.files.path(self.store.written[-1][1]))
        self.in_flight.append((path, path.read_bytes()))
        path.unlink()

    def arrive_late(self, _):
        while self.in_flight:
            Path.write_bytes(*self.in_flight.pop())

    def compact(self, _):
        self.home.compact()

    def kill(self, number):
        compact_until_killed(self.home, number)

    def delete(self, number):
        for path in sorted(self.home.merged.glob("*/*"))[number::3]:
            path.unlink()


ACTIONS = ["correct", "commit", "undo", "crash", "write_slowly", "arrive_late", "compact", "kill", "delete"]
EVERYTHING = "write_slowly correct commit crash compact arrive_late undo correct kill commit compact delete undo"


@pytest.fixture(scope="module")
def compacted(tmp_path_factory):
    archive = Archive(Home(tmp_path_factory.mktemp("compacted")))
    for action, number in [("correct", 0), ("correct", 3), ("compact", 0)]:
        getattr(archive, action)(number)
    return archive.home.path


def assert_the_same_with_and_without_the_copies(home, steps):
    archive, plain = Archive(home), without_copies(home)
    with home.store.connect() as early_analyst:
        for action, number in steps:
            getattr(archive, action)(number)
            for view in ("resolutions", "resolutions_history"):
                with plain.session(view) as expected, home.store.session(view) as program:
                    assert shown(program, view) == shown(early_analyst, view) == shown(expected, view)
    empty = [table for table in all_tables().values() if not plain.files.of(table)]
    views = plain.views.keys() - {name for table in empty for name in (table.current, table.history)}
    every = " ".join(views)
    with plain.session(every) as expected, home.store.session(every) as program, home.store.connect() as analyst:
        for view in views:
            assert shown(program, view) == shown(analyst, view) == shown(expected, view), view


def test_every_view_is_the_same_with_and_without_the_copies(compacted, tmp_path):
    home = Home(shutil.copytree(compacted, tmp_path / "home"))
    steps = [(action, number % 6) for number, action in enumerate(EVERYTHING.split())]
    assert_the_same_with_and_without_the_copies(home, steps)


@settings(max_examples=3, phases=[Phase.generate])
@given(steps=st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 6)), min_size=5, max_size=10))
def test_every_view_is_the_same_after_a_random_history(compacted, tmp_path_factory, steps):
    home = Home(shutil.copytree(compacted, tmp_path_factory.mktemp("copy") / "home"))
    assert_the_same_with_and_without_the_copies(home, steps)


@pytest.mark.parametrize("renames", range(2))
def test_a_killed_compaction_loses_nothing_and_is_cleaned_up(home, renames):
    quote(home.store, 0, 1)
    compact_until_killed(home, renames)
    assert quotes(home.store) == 2
    age(*home.merged.glob("*/*"))
    assert home.compact().removed == 1
    assert sorted(path.suffix for path in home.merged.glob("*/*")) == [".parquet", ".txt"]


def test_neither_the_program_nor_an_analyst_opens_a_covered_file(catalogue, home):
    quote(home.store, 0, 1, 2)
    home.compact()
    quote(home.store, 3)
    Path(home.store.files.path(home.store.files.of(PRICES)[1])).write_bytes(b"unreadable")
    assert quotes(home.store) == 4
    with duckdb.connect() as analyst:
        analyst.execute(f"ATTACH '{home.catalogue}' AS archive (READ_ONLY)")
        assert len(shown(analyst, "archive.prices")) == 4


def test_copies_are_outside_the_records_and_seals_and_may_be_deleted(catalogue, forecast, home):
    assert "nothing to merge" in forecast("compact").out
    quote(home.store, 0, 1, 2)
    seal(home.store)
    records = {path: path.read_bytes() for path in (home.data / "records").rglob("*.*")}
    assert "in place of 3 record files" in forecast("compact").out
    assert home.compact().written == 0
    assert seal(home.store) is None and verify(home.store).ok
    shutil.rmtree(home.merged)
    with duckdb.connect(home.catalogue, read_only=True) as analyst:
        assert len(shown(analyst, "prices")) == quotes(home.store) == 3
    assert verify(home.store).ok
    assert records == {path: path.read_bytes() for path in (home.data / "records").rglob("*.*")}


def test_a_file_that_is_moved_away_takes_its_rows_with_it(home):
    quote(home.store, 0, 1, 2)
    home.compact()
    Path(home.store.files.path(home.store.files.of(PRICES)[0])).unlink()
    with home.store.connect() as analyst:
        assert len(shown(analyst, "prices")) == quotes(home.store) == 2
    assert home.compact().files == 2


@pytest.mark.parametrize(
    ("name", "damage"),
    [("*.parquet", lambda b: b[:-40]), ("*.parquet", lambda b: bytes(len(b))), ("*.txt", lambda b: b.split(b"\n")[0])],
)
def test_a_damaged_copy_is_passed_over_and_written_again(home, name, damage):
    quote(home.store, 0, 1)
    home.compact()
    [path] = home.merged.glob(f"*/{name}")
    path.write_bytes(damage(path.read_bytes()))
    assert quotes(Home(home.path).store) == 2
    assert Home(home.path).compact().written == 1
    assert verify(home.store).ok


def flip(path, place):
    """As a failing disk does: the file keeps its size and its time."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[place % len(content)] ^= 1 << place % 8
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_no_flipped_bit_in_a_copy_changes_a_result(home):
    for number in range(2):
        add_questions(home, [question(number, outcome=number)])
    expected = home.store.rows("FROM resolutions ORDER BY ALL")
    for place in random.Random(0).choices(range(1500), k=8):
        home.compact()
        flip(*home.merged.glob("resolutions/*.parquet"), place)
        assert home.store.rows("FROM resolutions ORDER BY ALL") == expected
        assert not home.store.files.merged.all(RESOLUTIONS)


@pytest.mark.parametrize("by_the_daily_job", [False, True])
def test_the_upkeep_rebuilds_both_caches(forecast, home, by_the_daily_job):
    quote(home.store, 0, 1)
    add_documents(home, [{"text": "An eclipse is expected.", "captured_at": day(0)}])
    expected = corpus_at(home, day(1)).search("eclipse")
    home.compact()
    [copy], [texts] = home.merged.glob("prices/*.parquet"), (home.data / "index").glob("*.store")
    whole = copy.read_bytes()
    flip(copy, 40)
    flip(texts, texts.read_bytes().index(b"expected"))
    assert corpus_at(home, day(1)).search("eclipse") != expected

    if by_the_daily_job:
        with Runs(home) as runs:
            assert runs.job("compact")["merged_copies"]["damaged"] == 1
    else:
        assert "now replaced: 1." in forecast("compact").out
    assert copy.read_bytes() == whole and corpus_at(home, day(1)).search("eclipse") == expected
    assert "damaged" not in forecast("compact").err


def test_a_flipped_bit_in_a_record_is_not_merged(home):
    quote(home.store, 0, 1)
    file = Path(home.store.files.path(home.store.files.of(PRICES)[0]))
    flip(file, pq.read_metadata(file).row_group(0).column(0).data_page_offset - 1)
    with pytest.raises(ForecastError, match=file.name):
        home.compact()
    assert not home.store.files.merged.all(PRICES)


def test_verify_finds_a_copy_that_reads_well_and_is_wrong(home):
    quote(home.store, 0, 1)
    home.compact()
    [path] = home.merged.glob("*/*.parquet")
    rows = pq.read_table(path)
    pq.write_table(rows.drop_columns("price").append_column("price", pa.repeat(0.9, 2)), path)
    stem = f"{path.stem.split('-')[0]}-{path.stat().st_size}"
    for part in (path, path.with_suffix(".txt")):
        part.rename(part.with_stem(stem))
    assert [problem.name for problem in verify(home.store).problems] == [str(path.with_stem(stem))]


def test_a_damaged_record_is_named_and_other_tables_are_still_merged(home):
    for number in range(2):
        add_questions(home, [question(number, price=0.5, outcome=1)])
    (file := Path(home.store.files.path(home.store.files.of(PRICES)[0]))).write_bytes(b"")
    with pytest.raises(ForecastError, match=file.name):
        home.compact()
    assert home.store.files.merged.all(RESOLUTIONS)


def test_daily_compaction_keeps_few_pieces_and_rarely_copies_a_row(monkeypatch):
    monkeypatch.setattr(compaction, "_SMALL_BYTES", 4)
    monkeypatch.setattr(compaction, "_LARGE_BYTES", 128)
    pieces, copied = [compaction._Piece("import", frozenset(), 5000)], 0
    for number in range(365):
        pieces.append(compaction._Piece(str(number), frozenset(), 1))
        for group in list(compaction._to_merge(pieces)):
            copied += (size := sum(piece.size for piece in group))
            pieces = [piece for piece in pieces if piece not in group] + [compaction._Piece(f"{number}+", {}, size)]
        assert len(pieces) <= 10
    assert copied < 8 * 365


def test_only_stale_temporary_files_and_replaced_copies_are_removed(home):
    quote(home.store, 0, 1)
    home.compact()
    age(*(replaced := list(home.merged.glob("*/*"))))
    quote(home.store, 2)
    stale = [home.data / folder / ".0123456789abcdef.tmp" for folder in ("", "records", "records/prices")]
    kept = [home.data / "records/prices/.fedcba9876543210.tmp", home.data / "notes.tmp"]
    for path in stale + kept:
        path.touch()
    age(*stale, kept[1])
    assert home.compact().removed == len(stale)
    assert [path for path in stale + kept + replaced if path.exists()] == kept + replaced
    age(*home.merged.glob("*/*"))
    assert home.compact().removed == len(replaced)
    assert (home.compact().written, quotes(home.store)) == (0, 3)


def test_remote_records_get_local_copies(tmp_path):
    store = Store(f"memory://{tmp_path}/it's [odd]", merged=tmp_path)
    quote(store, 0, 1)
    assert compact(store).files == 2
    quote(store, 2)
    with store.connect() as analyst:
        assert len(shown(analyst, "prices")) == quotes(store) == 3
