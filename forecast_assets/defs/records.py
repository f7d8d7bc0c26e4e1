"""What all assets that write records share: the home as a resource, row counts, and generated checks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store.rows import problems
from forecast_assets.store.schema import Table
from forecast_assets.store.seals import seal

HomeResource = dg.ResourceParam[Home]


def checks_for(asset: str, *tables: Table) -> list[dg.AssetCheckSpec]:
    """An asset's `check_specs`: one blocking check for each table that it writes. `recorded` evaluates them."""
    return [
        dg.AssetCheckSpec(
            _check_name(table),
            asset=asset,
            blocking=True,
            description=f"The files added to {table.name} read back with the declared columns, bounds and values.",
        )
        for table in tables
    ]


def declared_as_results(tables: Sequence[Table], skippable: bool = False) -> dict[str, Any]:
    """The arguments of a multi-asset that computes these tables from the forecasts."""
    about: dict[str, Any] = {"deps": ["forecasts", "due_forecasts"], "group_name": "evaluation", "kinds": {"duckdb"}}
    return {
        "specs": [dg.AssetSpec(table.name, description=table.doc, skippable=skippable, **about) for table in tables],
        "check_specs": [check for table in tables for check in checks_for(table.name, table)],
        "can_subset": True,
    }


def recorded(context: dg.AssetExecutionContext, home: Home, **metadata: Any) -> dg.MaterializeResult:
    """An asset's result: the rows that it added to each table, its checks, and any further metadata.

    Seals the new files, with any that an interrupted run or a script left unsealed.
    """
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    return _result(home, head, written, context.selected_asset_check_keys, metadata)


def recorded_each(
    context: dg.AssetExecutionContext, home: Home, metadata: Mapping[str, Mapping[str, Any]]
) -> Iterator[dg.MaterializeResult]:
    """As `recorded`, for a multi-asset whose assets are named after their tables. `metadata` is per asset."""
    head = seal(home.store)
    written, home.store.written = home.store.written, []
    for name, about in metadata.items():
        asset = dg.AssetKey(name)
        checks = [key for key in context.selected_asset_check_keys if key.asset_key == asset]
        if asset in context.selected_asset_keys:
            yield _result(home, head, [file for file in written if file[0].name == name], checks, about, asset)


def _result(
    home: Home,
    head: str | None,
    written: list[tuple[Table, str, int]],
    check_keys: Iterable[dg.AssetCheckKey],
    metadata: Mapping[str, Any],
    asset: dg.AssetKey | None = None,
) -> dg.MaterializeResult:
    added: Counter[str] = Counter()
    found: dict[str, list[str]] = {key.name: [] for key in check_keys}
    for table, name, rows in written:
        added[f"rows added to {table.name}"] += rows
        if _check_name(table) in found:
            found[_check_name(table)] += _problems_in(home, table, name)
    checks = [
        dg.AssetCheckResult(asset_key=asset, check_name=name, passed=not faults, description="; ".join(faults) or None)
        for name, faults in found.items()
    ]
    label = {"data": "synthetic"} if home.synthetic else {}
    sealed = {"seal": head} if head else {}
    return dg.MaterializeResult(
        asset_key=asset,
        metadata={"rows added": added.total(), **added, **label, **sealed, **metadata},
        check_results=checks,
    )


@contextmanager
def sealing(home: Home) -> Iterator[Home]:
    """The home for one run. What a step wrote before it failed is sealed when the run ends."""
    try:
        yield home
    finally:
        # This must not hide the run's own error, which may be a full disk. The next run seals what is left.
        with suppress(ForecastError, OSError):
            if "store" in vars(home) and home.store.written:
                seal(home.store)


def _check_name(table: Table) -> str:
    return f"{table.name}_as_declared"


def _problems_in(home: Home, table: Table, name: str) -> list[str]:
    file = pq.ParquetFile(pa.BufferReader(home.store.files.read(name)))
    if not file.schema_arrow.equals(table.schema):
        return [f"{name} has other columns than declared"]
    return [f"{name}: {problem}" for rows in file.iter_batches() for problem in problems(table, pa.table(rows))]
