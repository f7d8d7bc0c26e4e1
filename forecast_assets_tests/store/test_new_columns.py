import zipfile
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from forecast_assets.exports.pack import PackChoices, export_pack
from forecast_assets.exports.pack_restore import import_pack
from forecast_assets.home import Home
from forecast_assets.store.files import SEED_FILE
from forecast_assets.store.schema import BOOL, DATE, FLOAT, INT, TEXT, TEXTS, TIME, Column, Result
from forecast_assets.store.seals import seal, verify
from forecast_assets.store.store import Store
from forecast_assets.store.tables import all_tables
from forecast_assets.store.tables.markets import PRICES
from forecast_assets.store.tables.results import FUNNEL
from forecast_assets_tests.archives import add_questions, day, question

VALUES = {TEXT: "x", TEXTS: ["x"], FLOAT: 0.5, INT: 1, BOOL: True, DATE: day(0).date()}
VALUES[TIME] = day(0).replace(tzinfo=None)


@pytest.fixture
def widen(monkeypatch):
    """Declares a table with one more column, `extra`, as a later release would."""

    def declare(table, kind=TEXT):
        wider = replace(table, columns=(*table.columns, Column("extra", kind, "Added later.", nullable=True)))
        monkeypatch.setitem(all_tables(), table.name, wider)
        return wider

    return declare


def price(market, **more):
    return {"market_id": market, "quoted_at": day(0), "price": 0.5, "origin": "user"} | more


@pytest.mark.parametrize("kind", VALUES, ids=str)
@pytest.mark.parametrize("url", ["{}", "memory://{}"])
def test_older_files_read_as_null_and_the_same_rows_add_nothing(tmp_path, widen, url, kind):
    Store(url := url.format(tmp_path)).add(PRICES, [price("a"), price("b")])
    wider, value = widen(PRICES, kind), VALUES[kind]
    store = Store(url)
    assert store.add(wider, [price("a"), price("b", extra=None)]) == 0
    assert [store.add(wider, [price("b", extra=value)]) for _ in range(2)] == [1, 0]
    with store.transaction("test", "test") as transaction:
        transaction.append(wider, [price("c", extra=value)])
    assert [row["extra"] for row in store.rows("FROM prices ORDER BY market_id")] == [None, value, value]
    store.withdraw(transaction.id)
    assert store.value("SELECT [count(*), count(extra)] FROM prices") == [2, 1]
    assert seal(store) and verify(store).ok


def test_an_edition_is_new_only_once_the_new_column_has_a_value(tmp_path, widen):
    row = {column.name: VALUES[column.type_name] for column in FUNNEL.columns if not column.nullable}
    Store(str(tmp_path)).publish(FUNNEL, [row])
    wider = widen(FUNNEL)
    store = Store(str(tmp_path))
    assert [store.publish(wider, [row | more]) for more in ({}, {"extra": "x"}, {"extra": "x"})] == [False, True, False]
    assert store.value("SELECT list(extra ORDER BY recorded_at) FROM funnel_history") == [None, "x"]


def test_analysts_and_packs_get_the_new_column(catalogue, home, tmp_path, widen):
    add_questions(home, [question("a", price=0.5)])
    export_pack(home, tmp_path / "older.zip", PackChoices())
    wider = widen(PRICES)
    upgraded = Home(home.path)
    upgraded.store.add(wider, [price("test:a", quoted_at=day(-9), extra="x")])
    export_pack(upgraded, tmp_path / "newer.zip", PackChoices())
    extras = "SELECT list(extra ORDER BY extra) FROM prices"
    with duckdb.connect(upgraded.catalogue, read_only=True) as analyst:
        assert analyst.execute(extras).fetchone() == (["x", None],)
    for name, expected in (("older", [None]), ("newer", ["x", None])):
        import_pack(other := Home(tmp_path / name), tmp_path / f"{name}.zip")
        assert other.store.value(extras) == expected


def test_released_columns_keep_their_types_and_later_ones_are_nullable():
    with zipfile.ZipFile(Path(__file__).parents[1] / "homes/format-1.zip") as released:
        seeds = [name for name in released.namelist() if name.endswith(SEED_FILE)]
        schemas = {name.split("/")[-2]: pq.read_schema(pa.BufferReader(released.read(name))) for name in seeds}
    assert "forecasts" in schemas
    for name, schema in schemas.items():
        table = all_tables()[name]
        assert [table.schema.field(column).type for column in schema.names] == schema.types
        for column in table.columns:
            if column.name not in schema.names:
                assert column.nullable, f"{name}.{column.name} is null in older files"
                assert isinstance(table, Result) or column.name not in table.key
