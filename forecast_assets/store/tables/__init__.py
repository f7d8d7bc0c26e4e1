"""Every stored table. A `Table` declared in any module here or in papers/tables gets its folder, views and checks."""

from functools import cache

from forecast_assets.store.schema import Table
from forecast_assets.utils.discovery import modules_in


@cache
def all_tables() -> dict[str, Table]:
    modules = modules_in(__name__) + modules_in("forecast_assets.papers.tables")
    declared = (value for module in modules for value in vars(module).values())
    return {table.name: table for table in declared if isinstance(table, Table)}
