"""A standalone DuckDB file: the views as tables, with their comments, and no path back to the archive."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from forecast_assets.errors import ForecastError
from forecast_assets.exports.dictionary import is_history
from forecast_assets.exports.target import drafting
from forecast_assets.home import Home
from forecast_assets.settings.section import nearest
from forecast_assets.store.rows import without_secrets
from forecast_assets.store.sql import literal, quoted
from forecast_assets.store.user_sql import explained

# One of DuckDB's row groups, which it then writes straight to the file.
_ROW_GROUP_ROWS = 122_880


def export_database(home: Home, out: Path, names: Sequence[str] = ()) -> int:
    """Write the named views, or else all but the histories, and return how many."""
    views = home.store.views
    for name in set(names) - views.keys():
        raise ForecastError(f"There is no view `{name}`. {nearest(name, views)}")
    chosen = [views[name] for name in names or views if names or not is_history(name)]
    with (
        explained("The export failed"),
        drafting(home, out) as draft,
        # DuckDB cannot write a database under a folder with a `?` in its name.
        TemporaryDirectory(prefix="forecast-") as folder,
        closing(home.store.connect()) as connection,
    ):
        built = str(Path(folder, "export.duckdb"))
        # The oldest format that DuckDB still writes, so that a SQL client's older driver can open it.
        connection.execute(f"ATTACH {literal(built)} AS standalone (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        for view in chosen:
            table, comments = f"standalone.{view.name}", view.comments
            connection.execute(f"CREATE TABLE {table} AS FROM {view.name} LIMIT 0")
            with connection.cursor() as writer:
                for chunk in connection.view(view.name).to_arrow_reader(_ROW_GROUP_ROWS):
                    writer.register("rows", without_secrets(chunk)).execute(f"INSERT INTO {table} FROM rows")
            statements = [f"COMMENT ON TABLE {table} IS {literal(view.doc)}"]
            statements += [
                f"COMMENT ON COLUMN {table}.{quoted([column])} IS {literal(comments[column])}"
                for column in connection.view(view.name).columns
                if column in comments
            ]
            connection.execute(";".join(statements))
        connection.execute("DETACH standalone")
        shutil.move(built, draft)
    return len(chosen)
