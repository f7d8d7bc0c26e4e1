"""The cases that --where and --split choose."""

import pyarrow as pa

from forecast_assets.cases.split import require_a_side
from forecast_assets.store.database import Database
from forecast_assets.store.sql import literal
from forecast_assets.store.user_sql import explained, require_one_query


def matching_cases(
    store: Database, where: str | None, split: str | None = None, among: pa.Table | None = None
) -> pa.Table | None:
    """Their `case_id`, or None if nothing is asked for. Whoever passes `split` calls `fix_cut` first.

    `among` holds rows of `cases` that are not stored yet, to choose from instead.
    """
    require_a_side(split)
    if not where and not split:
        return None
    side = f"split = {literal(split)}" if split else "true"
    if not where:
        return store.remembered(f"SELECT case_id FROM case_splits WHERE {side}")
    # On its own against `cases`, so that a filter cannot name an outcome by accident, nor reach past the split.
    sql = f"SELECT case_id FROM (FROM cases WHERE {side}) cases WHERE (\n{where}\n)"
    with explained("--where is not a condition on `cases`"):
        require_one_query(sql)
        return store.query(sql) if among is None else store.query(sql, cases=among)
