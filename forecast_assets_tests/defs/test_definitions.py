import dagster as dg
import pyarrow as pa

from forecast_assets.definitions import definitions
from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import day


def test_the_definitions_load_and_every_dependency_is_an_asset(home):
    loaded = definitions(home)
    dg.Definitions.validate_loadable(loaded)
    assert loaded.resolve_asset_graph().external_asset_keys == set()


def test_a_generated_check_names_the_column_and_value_that_break_the_declaration(home):
    @dg.asset(check_specs=checks_for("careless", PRICES))
    def careless(context: dg.AssetExecutionContext, home: HomeResource):
        row = {"market_id": "a", "quoted_at": day(0), "known_at": day(0), "price": 35.0, "origin": "user"}
        home.store.write(PRICES, pa.Table.from_pylist([row], PRICES.schema).drop_columns(["recorded_at", "batch_id"]))
        return recorded(context, home)

    result = dg.materialize([careless], resources={"home": home}, raise_on_error=False)
    (check,) = result.get_asset_check_evaluations()
    assert not result.success and not check.passed
    assert "price must lie in [0, 1], not 35" in check.description
