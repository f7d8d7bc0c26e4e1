"""`import_questions`, `import_forecasts` and `import_snapshots`: their commands, from a script or a notebook."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from forecast_assets.api.runs import Runs
from forecast_assets.home import Home
from forecast_assets.imports.options import Imported, ImportOptions, raise_if_refused
from forecast_assets.imports.user_files import import_paths
from forecast_assets.utils.hashing import digest

if TYPE_CHECKING:
    import pandas as pd

Tables: TypeAlias = "str | Path | pd.DataFrame | Iterable[str | Path]"


def import_questions(
    files: Tables, *, home: str | Path | None = None, evaluate: bool = True, **options: Any
) -> list[Imported]:
    """Import questions from files, folders or a data frame, and return each file's `summary`, `notes` and `skipped`.

    `options` are the command's flags, such as `query="..."`, `skip_invalid=True` or `map={"id": "Ticker"}`. If some
    of several files are refused, the others are imported, and a `ForecastError` then names each refusal.
    """
    return _import("questions", files, Home(home), evaluate, ImportOptions.of(options))


def import_forecasts(
    files: Tables, *, home: str | Path | None = None, evaluate: bool = True, **options: Any
) -> list[Imported]:
    """As `import_questions`, for forecasts. It also takes `forecaster`, `wide` and `prefix`."""
    return _import("forecasts", files, Home(home), evaluate, ImportOptions.of(options))


def import_snapshots(
    files: Tables, *, home: str | Path | None = None, evaluate: bool = True, **options: Any
) -> list[Imported]:
    """As `import_questions`, for an archive of evidence."""
    return _import("snapshots", files, Home(home), evaluate, ImportOptions.of(options))


def _import(kind: str, files: Tables, home: Home, evaluate: bool, options: ImportOptions) -> list[Imported]:
    with tempfile.TemporaryDirectory(prefix="forecast-") as folder:
        paths = _paths(files, Path(folder))
        if options.dry_run:
            done = import_paths(home, kind, paths, options)
        else:
            with Runs(home) as runs:
                done = runs.import_files(kind, paths, options)
                runs.refresh(baselines=evaluate, evaluate=evaluate)
    raise_if_refused(done)
    return done


def _paths(files: Any, folder: Path) -> list[Path]:
    if not hasattr(files, "to_csv"):
        return [Path(file).expanduser().absolute() for file in ([files] if isinstance(files, str | Path) else files)]
    text = files.to_csv(index=any(files.index.names))
    # Named after its content, since a second file of one name would be taken as a correction of the first.
    (path := folder / f"data-frame-{digest(text)[:8]}.csv").write_text(text, encoding="utf-8", newline="")
    return [path]
