"""Every stored table. A `Table` declared in any module here gets its folder, views and checks."""

from functools import cache

from forecast_assets.discovery import modules_in
from forecast_assets.store.schema import Table


@cache
def all_tables() -> dict[str, Table]:
    declared = (value for module in modules_in(__name__) for value in vars(module).values())
    return {table.name: table for table in declared if isinstance(table, Table)}
