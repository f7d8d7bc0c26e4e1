"""Every stored table. A `Table` declared in any module here gets its folder, views and checks."""

from functools import cache

from forecast_assets.store.schema import Table
from forecast_assets.utils.modules import modules_in


@cache
def all_tables() -> dict[str, Table]:
    declared = (value for module in modules_in(__name__) for value in vars(module).values())
    return {table.name: table for table in declared if isinstance(table, Table)}
