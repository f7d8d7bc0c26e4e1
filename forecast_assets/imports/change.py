"""What an import would write, and the rules that all kinds of import share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from forecast_assets.errors import ForecastError
from forecast_assets.imports.options import Imported
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.rows import Rows
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import quoted
from forecast_assets.store.store import Store

ORIGIN = "user"


@dataclass
class Change:
    summary: str
    rows: dict[Table, Rows]
    notes: list[str] = field(default_factory=list)
    # Written with the rows, but not counted when deciding whether anything changed.
    extras: dict[Table, Rows] = field(default_factory=dict)
    # Written before the rows, which then supersede them.
    first: list[tuple[Table, pa.Table]] = field(default_factory=list)

    def apply(self, store: Store, kind: str, label: str, dry_run: bool) -> Imported:
        """Store every row or none. Nothing is stored if the archive says all of it already."""
        changes = sum(store.changed(table, rows).num_rows for table, rows in self.rows.items())
        changes += sum(rows.num_rows for _, rows in self.first)
        if dry_run or not changes:
            return Imported(self.summary, changes, notes=self.notes)
        # Unchanged rows too: then no import depends on an earlier one, and each can be undone alone.
        with store.batch(kind, label) as batch:
            for table, rows in (*self.first, *self.rows.items(), *self.extras.items()):
                batch.append(table, rows)
        return Imported(self.summary, changes, batch.id, self.notes)


def stored_labels(store: Store, column: str, source: str) -> list[str]:
    """The events or domains that a source has already, as a file would spell them."""
    found = store.query(f"SELECT DISTINCT {column} FROM market_wordings WHERE source = ?", [source])
    return [name.removeprefix(f"{source}:") for name in found[0].to_pylist()]


def refuse_conflicts(
    store: Store, sheet: Sheet, rows: pa.Table, key: Sequence[str], columns: Sequence[str], advice: str = ""
) -> None:
    """Refuses two rows with one key and different values. An empty cell conflicts with nothing.

    `rows` has the sheet's rows in order, with their `place`.
    """
    if not (columns := [name for name in columns if name in sheet]):
        return
    by = quoted(key)
    repeated = f"FROM rows SEMI JOIN (SELECT {by} FROM rows GROUP BY ALL HAVING count(*) > 1) USING ({by})"
    rows = store.query(repeated, rows=rows.select(["place", *key, *columns]))
    for name in columns if rows.num_rows else ():
        found = store.value(
            f"""
            SELECT list_sort([arg_min(place, ("{name}", place)), arg_max(place, ("{name}", -place))]) AS places
            FROM rows WHERE "{name}" IS NOT NULL GROUP BY {by} HAVING min("{name}") <> max("{name}")
            ORDER BY places LIMIT 1
            """,
            rows=rows,
        )
        if found:
            first, second = found
            subject = sheet.shown("event" if key[0] == "event_id" else "id", first)
            values = f"{sheet.shown(name, first)} and {sheet.shown(name, second)}"
            raise ForecastError(
                f"{sheet.where(first)} and {sheet.where(second)} are conflicting duplicates of {subject}: column "
                f"`{sheet.headers[name]}` has {values}. {advice}".strip()
            )


def corrected_batches(store: Store, kind: str, label: str, stored: pa.Table) -> list[str]:
    """The earlier imports that a file corrects: those of the same name, and those of which it repeats half or more.

    `stored` has the `batch_id` of each row that users' files put in the archive, and whether the file `repeated` it.
    """
    found = store.query(
        """
        SELECT batch FROM stored JOIN batches ON batches.batch = stored.batch_id WHERE kind = ?
        GROUP BY batch, label HAVING label = ? OR avg(repeated::INT) >= 0.5
        """,
        [kind, label],
        stored=stored,
    )
    return found["batch"].to_pylist()
