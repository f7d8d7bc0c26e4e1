"""Declarations of tables and views. Parquet schemas, SQL, column comments and checks all derive from these."""

import re
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

# Arrow's names for its types, since a command that only reads would wait for pyarrow in vain.
TEXT = "string"
TEXTS = "list<string>"
FLOAT = "double"
FLOATS = "list<double>"
INT = "int64"
BOOL = "bool"
DATE = "date32"
# Zone-less UTC, so that an analyst's session zone cannot shift a date.
TIME = "timestamp[us]"
_SQL_TYPES = {
    TEXT: "VARCHAR",
    TEXTS: "VARCHAR[]",
    FLOAT: "DOUBLE",
    FLOATS: "DOUBLE[]",
    INT: "BIGINT",
    BOOL: "BOOLEAN",
    DATE: "DATE",
    TIME: "TIMESTAMP",
}


@dataclass(frozen=True)
class Column:
    name: str
    type_name: str
    doc: str
    _: KW_ONLY
    nullable: bool = False
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    # The text that the latest-row view shows where null is stored.
    default: str | None = None

    @cached_property
    def type(self) -> "pa.DataType":
        import pyarrow as pa

        if self.type_name in (TEXTS, FLOATS):
            return pa.list_(pa.string() if self.type_name == TEXTS else pa.float64())
        return pa.type_for_alias(self.type_name)

    @property
    def sql_type(self) -> str:
        return _SQL_TYPES[self.type_name]


BOOKKEEPING = (
    Column("known_at", TIME, "When this could first be known (UTC). A case sees only rows known by its as_of."),
    Column("recorded_at", TIME, "When the row was written (UTC)."),
    Column("batch_id", TEXT, "The write that added the row."),
)


@dataclass(frozen=True)
class Table:
    """Append-only records. The view `current` keeps the latest row per key, and `<name>_history` keeps every row.

    `view` names the latest-row view where a hand-written view takes the table's own name. `where` hides keys whose
    latest row fails a condition. Once a row meets the condition `final`, the store takes no other with its key.
    """

    name: str
    _: KW_ONLY
    doc: str
    key: tuple[str, ...]
    columns: tuple[Column, ...]
    view: str | None = None
    where: str | None = None
    final: str | None = None

    @property
    def current(self) -> str:
        return self.view or self.name

    @property
    def history(self) -> str:
        return f"{self.name}_history"

    def with_only(self, names: Collection[str]) -> "Table":
        """The table with only the named columns, and the bookkeeping ones, for a scan that needs no others."""
        return replace(self, columns=tuple(column for column in self.columns if column.name in names))

    @cached_property
    def all_columns(self) -> tuple[Column, ...]:
        return self.columns + BOOKKEEPING

    @cached_property
    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        return pa.schema(
            [pa.field(column.name, column.type, metadata={"doc": column.doc}) for column in self.all_columns],
            metadata={"doc": self.doc},
        )


@dataclass(frozen=True)
class Result(Table):
    """A table that is computed whole. Each write is a new edition, and its view shows the newest one.

    Its `key` says what a row is and orders the comparison of editions; key columns may be null.
    """


@dataclass(frozen=True)
class View:
    """A hand-written view. A column's comment comes from `columns`, or else from the first of `like` that has it."""

    name: str
    _: KW_ONLY
    doc: str
    sql: str
    like: tuple["Table | View", ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def reads(self) -> list[str]:
        """Every name that its SQL selects from or joins."""
        return re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", self.sql, re.IGNORECASE)

    @property
    def comments(self) -> dict[str, str]:
        comments: dict[str, str] = {}
        for source in reversed(self.like):
            comments |= source.comments if isinstance(source, View) else {c.name: c.doc for c in source.all_columns}
        return comments | dict(self.columns)
