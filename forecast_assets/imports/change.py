"""What an import would write, and the lock and the rules that all kinds of import share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.imports.options import Imported
from forecast_assets.imports.sheet import Sheet
from forecast_assets.store.rows import Rows
from forecast_assets.store.schema import Table
from forecast_assets.store.sql import quoted
from forecast_assets.store.store import Store

ORIGIN = "user"


@dataclass
class Change:
    """The rows that one import would store, by table."""

    summary: str
    rows: dict[Table, Rows]
    notes: list[str] = field(default_factory=list)
    # Written with the rows, but not counted when deciding whether anything changed.
    extras: dict[Table, Rows] = field(default_factory=dict)
    # Written before the rows, which then supersede them.
    first: list[tuple[Table, pa.Table]] = field(default_factory=list)
    # How many of the file's rows were left out as invalid.
    skipped: int = 0

    def apply(self, store: Store, kind: str, label: str, dry_run: bool) -> Imported:
        """Store every row or none. Nothing is stored if the archive says all of it already."""
        changes = sum(store.changed(table, rows).num_rows for table, rows in self.rows.items())
        changes += sum(rows.num_rows for _, rows in self.first)
        if dry_run or not changes:
            return Imported(self.summary, changes, notes=self.notes, skipped=self.skipped)
        # Unchanged rows too: then no import depends on an earlier one, and each can be undone alone.
        with store.transaction(kind, label) as transaction:
            for table, rows in (*self.first, *self.rows.items(), *self.extras.items()):
                transaction.append(table, rows)
        return Imported(self.summary, changes, transaction.id, self.notes, skipped=self.skipped)


@contextmanager
def import_lock(home: Home) -> Iterator[None]:
    """Imports take turns, since each builds on what is stored."""
    # Opening the archive makes its folder.
    _ = home.store
    with FileLock(home.data / ".import.lock"):
        yield


@contextmanager
def errors_naming(file: str | Path) -> Iterator[None]:
    """Puts the file's name before any error."""
    try:
        yield
    except (ForecastError, OSError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else str(error)
        raise ForecastError(f"Nothing was imported from {file}: {cause}") from None


def stored_labels(store: Store, column: str, source: str) -> Iterator[str]:
    """The events or domains that a source has already, as a file would spell them. They are read on first use."""
    found = store.query(f"SELECT DISTINCT {column} FROM market_wordings WHERE source = ?", [source])
    yield from (name.removeprefix(f"{source}:") for name in found[0].to_pylist())


def refuse_conflicts(
    store: Store, sheet: Sheet, rows: pa.Table, key: Sequence[str], columns: Sequence[str], advice: str = ""
) -> None:
    """Refuses two rows with one key and different values. An empty cell conflicts with nothing.

    `rows` have their `place` in the sheet. All rows with such a key are refused, since any may be the wrong one.
    """
    columns = [name for name in columns if name in sheet]
    if not columns or rows.group_by(key).aggregate([]).num_rows == rows.num_rows:
        return
    by = quoted(key)
    repeated = f"FROM rows SEMI JOIN (SELECT {by} FROM rows GROUP BY ALL HAVING count(*) > 1) USING ({by})"
    rows = store.query(repeated, rows=rows.select(["place", *key, *columns]))
    for name in columns:
        found = store.query(
            f"""
            SELECT list(place) AS places, list_sort([
                arg_min(place, (given, place)) FILTER (given IS NOT NULL),
                arg_max(place, (given, -place)) FILTER (given IS NOT NULL)
            ]) AS pair
            FROM (SELECT place, {by}, "{name}" AS given FROM rows)
            GROUP BY {by} HAVING min(given) <> max(given) ORDER BY pair
            """,
            rows=rows,
        )
        if found.num_rows:
            first, second = found["pair"][0].as_py()
            subject = sheet.shown("event" if key[0] == "event_id" else "id", first)
            values = f"{sheet.shown(name, first)} and {sheet.shown(name, second)}"
            example = (
                f"{sheet.where(first)} and {sheet.where(second)} are conflicting duplicates of {subject}: column "
                f"`{sheet.header(name, first)}` has {values}. {advice}".strip()
            )
            places = pc.list_flatten(found["places"]).to_numpy()
            sheet.refuse(name, places, "conflicts with a duplicate of this row", example)


def corrected_imports(store: Store, kind: str, label: str, stored: pa.Table) -> list[str]:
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
