"""What an asset tells Dagster about the records that it writes: their columns, and how many rows a run added."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from forecast_assets.defs.resources import HomeResource
from forecast_assets.home import Home
from forecast_assets.store.schema import Column, Table
from forecast_assets.store.seals import seal

__all__ = ["HomeResource", "columns_of", "made_in_this_run", "recorded", "recorded_each"]


def columns_of(main: Table, *others: Table) -> dict[str, Any]:
    """An asset's `metadata`: the column schema of each table that it writes. The UI features the first."""
    return {
        "dagster/table_name": main.current,
        "dagster/column_schema": _schema(main),
        **{f"columns of {table.current}": _schema(table) for table in others},
    }


def recorded(context: dg.AssetExecutionContext, home: Home, **metadata: Any) -> dg.MaterializeResult:
    """An asset's result: its own metadata, then the rows that it added to each table.

    Seals the new files, with any that an interrupted run or a script left unsealed.
    """
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    return _result(home, head, written, metadata)


def recorded_each(
    context: dg.AssetExecutionContext, home: Home, metadata: Mapping[str, Mapping[str, Any]]
) -> Iterator[dg.MaterializeResult]:
    """As `recorded`, for a multi-asset whose assets are named after their tables. `metadata` is per asset."""
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    for name, about in metadata.items():
        if (asset := dg.AssetKey(name)) in context.selected_asset_keys:
            yield _result(home, head, [file for file in written if file[0].name == name], about, asset)


def made_in_this_run(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> dict[str, Any] | None:
    """The metadata that an earlier step of this run gave the asset, if one did."""
    read = context.instance.get_records_for_run(context.run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    for record in read.records:
        if record.asset_materialization and record.asset_key == asset:
            return {name: value.value for name, value in record.asset_materialization.metadata.items()}
    return None


def _result(
    home: Home,
    head: str | None,
    written: list[tuple[Table, str, int]],
    metadata: Mapping[str, Any],
    asset: dg.AssetKey | None = None,
) -> dg.MaterializeResult:
    added: Counter[str] = Counter()
    for table, _, rows in written:
        added[f"rows added to {table.name}"] += rows
    label = {"data": home.banner} if home.banner else {}
    sealed = {"seal": head} if head else {}
    return dg.MaterializeResult(
        asset_key=asset, metadata={**metadata, "rows added": added.total(), **added, **label, **sealed}
    )


def _schema(table: Table) -> dg.TableSchema:
    def described(column: Column) -> dg.TableColumn:
        constraints = dg.TableColumnConstraints(nullable=column.nullable)
        return dg.TableColumn(column.name, str(column.type_name), column.doc, constraints)

    return dg.TableSchema([described(column) for column in table.all_columns])
