"""`import_questions`, `import_forecasts` and `import_snapshots`: their commands, from a script or a notebook."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.home import Home
from forecast_assets.imports.options import Imported, ImportOptions, raise_if_refused
from forecast_assets.imports.user_files import import_paths
from forecast_assets.runs import Runs
from forecast_assets.strategies.baselines import BASELINES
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
                done = run_import(runs, kind, paths, options)
                refresh(runs, baselines=evaluate, evaluate=evaluate)
    raise_if_refused(done)
    return done


def _paths(files: Any, folder: Path) -> list[Path]:
    if not hasattr(files, "to_csv"):
        return [Path(file).expanduser().absolute() for file in ([files] if isinstance(files, str | Path) else files)]
    text = files.to_csv(index=any(files.index.names))
    # Named after its content, since a second file of one name would be taken as a correction of the first.
    (path := folder / f"data-frame-{digest(text)[:8]}.csv").write_text(text, encoding="utf-8", newline="")
    return [path]


def run_import(
    runs: Runs, kind: str, targets: Sequence[str | Path], options: ImportOptions | None = None
) -> list[Imported]:
    flags = (options or ImportOptions()).model_dump_json()
    config = {"kind": kind, "targets": list(map(str, targets)), "options": flags}
    made = runs.job("import_file", config={"user_files": config})["user_files"]
    return [Imported(**file) for file in made["each_file"]]


def refresh(runs: Runs, baselines: bool = True, evaluate: bool = True) -> None:
    """Cases, the keyless audit, the baselines, ensembles and statistics, so that no view lags behind the import."""
    store = runs.home.store
    runs.prepare_cases()
    if baselines and store.value("SELECT count(*) FROM built_cases"):
        list(runs.forecasters(Backtest(runs.home, BacktestRequest(tuple(BASELINES)))))
    imported = "SELECT DISTINCT forecaster FROM forecasters_history WHERE kind = 'imported'"
    if store.value("SELECT 1 FROM current_forecasters WHERE kind IN ('ensemble', 'adjusted')"):
        for member in store.query(imported)[0].to_pylist():
            Backtest(runs.home, BacktestRequest(())).refresh_dependants(member)
    if evaluate:
        runs.job("evaluate")
