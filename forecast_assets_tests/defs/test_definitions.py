import dagster as dg
import pyarrow as pa

from forecast_assets.cli.runs import Runs
from forecast_assets.definitions import definitions
from forecast_assets.defs.records import HomeResource, checks_for, recorded
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.settings import Settings
from forecast_assets.store.tables.markets import PRICES
from forecast_assets_tests.archives import add_questions, day, question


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


def test_a_backfill_keeps_the_last_limit_of_a_forecaster_that_is_not_configured(home_path):
    with ModelApi() as api:
        home = Home(home_path, Settings(models={"m": {"base_url": api.base_url, "released": "2025-01-01"}}))
        add_questions(home, [question(f"q{n}", outcome=1) for n in range(3)])
        with Runs(home) as runs:
            runs.instance.add_dynamic_partitions("forecaster", ["m/direct", "m/yes-no"])
            for name, rest in (("m/direct", 2), ("m/yes-no", 0)):
                assert runs.job("backtest", name, {"forecasts": {"limit": 1}})["forecasts"]["answered"] == 1
                assert runs.job("backtest", name)["forecasts"]["answered"] == rest
