import pytest

from forecast_assets.cases.building import refresh_cases
from forecast_assets.imports.options import ImportOptions
from forecast_assets.imports.user_files import import_file


@pytest.fixture
def bring(home, tmp_path):
    """Imports text or bytes as a file of the given kind, and builds the cases."""

    def run(kind, content, name=None, **options):
        path = tmp_path / (name or f"{kind}.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = import_file(home, kind, path, ImportOptions(**options))
        refresh_cases(home)
        return done

    return run


@pytest.fixture
def ask(home):
    """A query's rows, as tuples."""
    return lambda sql: [tuple(row.values()) for row in home.store.rows(sql)]
