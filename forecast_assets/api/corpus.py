"""`search`, `import_documents` and `import_wikipedia`: what their commands do, from a script or a notebook."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from forecast_assets.home import Home
from forecast_assets.imports.documents.load import ImportedDocuments
from forecast_assets.imports.documents.lookup import day_of, instant, search_documents
from forecast_assets.questions.case import Hit


def search(query: str, as_of: str | date, *, limit: int = 10, home: str | Path | None = None) -> pd.DataFrame:
    """What a forecaster would have found at `as_of`, best first. A time with no zone is UTC, and a day is its start."""
    hits = search_documents(Home(home), query, instant(as_of), limit)
    return pd.DataFrame(hits, columns=[field.name for field in fields(Hit)])


def import_documents(
    paths: str | Path | Iterable[str | Path],
    *,
    languages: str | Iterable[str] = (),
    since: str | date | None = None,
    until: str | date | None = None,
    accept_published_dates: bool = False,
    columns: Mapping[str, str] | None = None,
    query: str | None = None,
    home: str | Path | None = None,
) -> ImportedDocuments:
    """Add tables, WARC files or folders of them to the corpus. `columns` maps our column names to a table's."""
    listed = [paths] if isinstance(paths, str | Path) else paths
    options = {
        "languages": [languages] if isinstance(languages, str) else list(languages),
        "since": day_of(since),
        "until": day_of(until),
        "accept_published_dates": accept_published_dates,
        "columns": dict(columns or {}),
        "query": query,
    }
    absolute = [str(Path(path).expanduser().absolute()) for path in listed]
    return _run_import(home, "documents", paths=absolute, options=json.dumps(options))


def import_wikipedia(*, days: int = 14, where: str | None = None, home: str | Path | None = None) -> ImportedDocuments:
    """Add Wikipedia's news of the `days` before each case that matches `where`, as it stood at the case's `as_of`."""
    return _run_import(home, "wikipedia", days=days, where=where)


def _run_import(home: str | Path | None, asset: str, **config: Any) -> ImportedDocuments:
    from forecast_assets.api.runs import Runs

    with Runs(Home(home)) as runs:
        return ImportedDocuments(**runs.job(f"import_{asset}", config={asset: config})[asset].get("imported", {}))
