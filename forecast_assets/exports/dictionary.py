"""The data dictionary, generated from the declarations of the tables and views."""

from collections.abc import Sequence
from contextlib import closing

from forecast_assets.store.database import Database
from forecast_assets.store.schema import BOOKKEEPING
from forecast_assets.store.tables import all_tables

_FIRST = (
    "leaderboard",
    "comparisons",
    "scores",
    "forecasts",
    "cases",
    "exclusions",
    "markets",
    "prices",
    "resolutions",
)

_INTRODUCTION = """\
# Data dictionary

Every view and column, generated from the declarations in `forecast_assets/store/` by
`forecast export dictionary --out docs/data-dictionary.md`. The same texts are the comments in DuckDB.
[Querying](results.md#querying) shows how to connect.

Times are UTC and carry no zone. Each stored table also has a `<table>_history` view with every row ever written,
in which `withdrawn` marks the rows of undone imports. Most views also have these columns:
"""


def is_history(view: str) -> bool:
    return view.removesuffix("_history") in all_tables() and view.endswith("_history")


def data_dictionary(database: Database) -> str:
    """As Markdown. It depends on the release alone, and not on what the archive holds."""
    others = sorted(name for name in database.views if name not in _FIRST and not is_history(name))
    views = [database.views[name] for name in (*_FIRST, *others)]
    shared = {column.name: column.doc for column in BOOKKEEPING}
    parts = [
        _INTRODUCTION,
        _table(("column", "meaning"), [(f"`{name}`", doc) for name, doc in shared.items()]),
        "## Views\n",
        _table(("view", "one row is"), [(f"[`{view.name}`](#{view.name})", view.doc) for view in views]),
    ]
    with closing(database.connect()) as connection:
        for view in views:
            found, comments = connection.view(view.name), view.comments
            columns = [
                (f"`{name}`", str(kind).lower(), comments.get(name, ""))
                for name, kind in zip(found.columns, found.types, strict=True)
                if name not in shared or comments.get(name) != shared[name]
            ]
            parts += [f"## {view.name}\n\n{view.doc}\n", _table(("column", "type", "meaning"), columns)]
    return "\n".join(parts)


def _table(headers: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [headers, ("---",) * len(headers), *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines)
