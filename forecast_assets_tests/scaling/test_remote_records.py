from collections import Counter

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from forecast_assets.store import remote
from forecast_assets.store.store import Store
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import day


def quote(store, number):
    store.append(PRICES, [{"market_id": "test:a", "quoted_at": day(number), "price": 0.5, "origin": "user"}])


@pytest.fixture
def url(tmp_path):
    return f"memory://{tmp_path.name}/it's [odd]"


@pytest.fixture
def fetched(monkeypatch):
    counts, real = Counter(), MemoryFileSystem.cat_file
    monkeypatch.setattr(MemoryFileSystem, "cat_file", lambda fs, path: counts.update([path]) or real(fs, path))
    return counts


def test_a_reader_sees_new_files_at_once_and_fetches_each_once(url, fetched):
    reader, writer = Store(url), Store(url)
    fetched.clear()
    for number in range(3):
        quote(writer, number)
        assert reader.value("SELECT count(*) FROM prices") == number + 1
    assert set(fetched.values()) == {1}


@pytest.mark.parametrize("limit", ["_SMALL_BYTES", "_KEPT_BYTES"])
def test_files_that_are_too_large_to_keep_are_still_read(url, monkeypatch, limit):
    monkeypatch.setattr(remote, limit, 10)
    quote(store := Store(url), 0)
    assert store.value("SELECT sum(price) FROM prices") == 0.5


def test_opening_does_not_ask_after_each_table(url, monkeypatch):
    Store(url)
    asked, real = [], MemoryFileSystem.exists
    monkeypatch.setattr(MemoryFileSystem, "exists", lambda fs, path: asked.append(path) or real(fs, path))
    Store(url)
    assert len(asked) == 1


def test_an_open_connection_sees_new_files(url):
    with Store(url).connect() as connection:
        assert connection.sql("SELECT count(*) FROM prices").fetchall() == [(0,)]
        quote(Store(url), 0)
        assert connection.sql("SELECT count(*) FROM prices").fetchall() == [(1,)]


def test_a_batch_that_begins_during_a_session_stays_hidden(url):
    reader = Store(url)
    reader.value("SELECT count(*) FROM markets, prices")
    with reader.session("markets prices") as session, Store(url).transaction("questions", "file") as batch:
        session.sql("SELECT count(*) FROM markets").fetchall()
        quote(batch, 0)
        assert session.sql("SELECT count(*) FROM prices").fetchall() == [(0,)]
    assert reader.value("SELECT count(*) FROM prices") == 1
