"""Brings rows into a table's declared shape, and refuses those that break the declaration."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from forecast_assets.store.schema import FLOAT, Column, Result, Table
from forecast_assets.utils.redaction import redactor
from forecast_assets.utils.unicode import valid_text

if TYPE_CHECKING:
    import pandas as pd

Rows: TypeAlias = "pa.Table | pd.DataFrame | Sequence[Mapping[str, Any]]"
Arrow = TypeVar("Arrow", pa.Table, pa.RecordBatch)

# Rows are joined on these, so they must not depend on the environment of the process that wrote them.
_IDENTIFIER = re.compile(
    r"(.*_)?(ids?|hash|version)|forecasters?|model|strategy|judge|served_by|source|option_markets|a|b|winner|loser"
)


def conform(table: Table, rows: Rows, known_at: datetime) -> pa.Table:
    """The declared columns and `known_at`, typed and checked. Of rows with one key, the last is kept.

    A missing column is null, and a missing `known_at` is the one given. A number that is not finite becomes null.
    Every record passes through here, so this is where secrets are removed.
    """
    columns = table.all_columns[:-2]
    given = _as_arrow(table, rows)
    if unknown := set(given.column_names) - set(table.schema.names):
        raise ValueError(f"{table.name} has no column {sorted(unknown)}")
    arrays = [_typed(given, column) for column in columns]
    arrays[-1] = pc.fill_null(arrays[-1], pa.scalar(known_at, columns[-1].type))
    conformed = pa.table(arrays, names=[column.name for column in columns])
    if found := list(problems(table, conformed)):
        raise ValueError(f"Refused to store rows in {table.name}: {'; '.join(found)}")
    conformed = without_secrets(conformed, [column.name for column in columns if column.choices])
    return conformed if isinstance(table, Result) else _last_per_key(conformed, table.key)


def without_secrets(rows: Arrow, unchanged: Sequence[str] = ()) -> Arrow:
    """The rows with secrets redacted from each text and list of texts, apart from identifiers."""
    redact = redactor()
    anchors = "|".join(map(re.escape, redact.anchors))
    for place, field in enumerate(rows.schema if redact.anchors else ()):
        texts = pc.list_flatten(rows[place]) if pa.types.is_list(field.type) else rows[place]
        if texts.type not in (pa.string(), pa.large_string()) or texts.null_count == len(texts):
            continue
        if field.name in unchanged or _IDENTIFIER.fullmatch(field.name):
            continue
        suspects = texts.filter(pc.match_substring_regex(texts, anchors)).to_pylist()
        if redact(suspects) is not suspects:
            rows = rows.set_column(place, field, pa.array(redact(rows[place].to_pylist()), field.type))
    return rows


def with_constants(rows: pa.Table, **constants: str) -> pa.Table:
    """The rows with a further column for each keyword, which has that value throughout."""
    for name, value in constants.items():
        rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
    return rows


def problems(table: Table, rows: pa.Table) -> Iterator[str]:
    """Each way in which the rows break the declaration, naming the column and a value."""
    for column in table.columns:
        values = rows[column.name]
        if values.null_count and not column.nullable:
            yield f"{column.name} is null in {values.null_count} rows"
        if column.bounds:
            low, high = column.bounds
            if outside := values.filter(pc.or_(pc.less(values, low), pc.greater(values, high))):
                yield f"{column.name} must lie in [{low}, {high}], not {outside[0]}"
        if column.choices and (strange := set(values.unique().drop_null().to_pylist()) - set(column.choices)):
            yield f"{column.name} must be one of {column.choices}, not {min(strange)!r}"


def _as_arrow(table: Table, rows: Rows) -> pa.Table:
    if isinstance(rows, pa.Table):
        return rows
    if not isinstance(rows, Sequence):
        return pa.Table.from_pandas(rows, preserve_index=False)
    types = {column.name: column.type for column in table.all_columns}
    return pa.table({name: _array([row.get(name) for row in rows], types.get(name)) for name in set().union(*rows)})


def _array(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        # JSON can carry half of a surrogate pair, which UTF-8 cannot.
        return pa.array([valid_text(v) if isinstance(v, str) else v for v in values], kind)


def _typed(rows: pa.Table, column: Column) -> pa.Array:
    if column.name not in rows.column_names or rows[column.name].null_count == rows.num_rows:
        return pa.nulls(rows.num_rows, column.type)
    values = rows[column.name].cast(column.type)
    return pc.if_else(pc.is_finite(values), values, None) if column.type_name == FLOAT else values


def _last_per_key(rows: pa.Table, key: tuple[str, ...]) -> pa.Table:
    numbered = rows.select(key).append_column("place", pa.arange(0, rows.num_rows))
    last = numbered.group_by(key).aggregate([("place", "max")])["place_max"]
    return rows if len(last) == rows.num_rows else rows.take(last.sort())
