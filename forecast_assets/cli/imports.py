"""Runs an import as a Dagster job, brings the results up to date, and prints what happened."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forecast_assets.cli.app import open_home
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError
from forecast_assets.imports.options import Imported, ImportOptions, counted

if TYPE_CHECKING:
    from forecast_assets.cli.runs import Runs


def import_table(kind: str, file: Path, mappings: Sequence[str] | None, evaluate: bool, **flags: Any) -> None:
    every = flags.pop("every", False)
    home, path = open_home(), file.expanduser().absolute()
    options = ImportOptions(columns=mapped_columns(mappings or ()), **flags)
    if options.dry_run:
        from forecast_assets.imports.user_files import import_file

        print_imported(import_file(home, kind, path, options), dry_run=True)
        return
    from forecast_assets.cli.leaderboard import print_leaderboard
    from forecast_assets.cli.runs import Runs

    with Runs(home) as runs:
        print_imported(run_import(runs, kind, str(path), options))
        refresh(runs, baselines=evaluate, evaluate=evaluate)
    if evaluate and kind == "forecasts":
        say()
        print_leaderboard(home, every=every)


def run_import(runs: "Runs", kind: str, target: str | None, options: ImportOptions | None = None) -> Imported:
    config = {"kind": kind, "target": target, "options": (options or ImportOptions()).model_dump_json()}
    return Imported(**runs.job("import_file", config={"user_files": config})["user_files"]["imported"])


def refresh(runs: "Runs", baselines: bool = True, evaluate: bool = True) -> None:
    """Cases, the keyless audit, the baselines, ensembles and statistics, so that no view lags behind the import."""
    from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
    from forecast_assets.cli.backtests import run_forecasters
    from forecast_assets.strategies.baselines import BASELINES

    runs.prepare_cases()
    if baselines and runs.home.store.value("SELECT count(*) FROM cases"):
        run_forecasters(runs, Backtest(runs.home, BacktestRequest(tuple(BASELINES))))
    imported = "SELECT DISTINCT forecaster FROM forecasters_history WHERE kind = 'imported'"
    if runs.home.store.value("SELECT 1 FROM current_forecasters WHERE kind IN ('ensemble', 'adjusted')"):
        for member in runs.home.store.query(imported)[0].to_pylist():
            Backtest(runs.home, BacktestRequest(())).refresh_dependants(member)
    if evaluate:
        runs.job("evaluate")


def print_imported(done: Imported, dry_run: bool = False) -> None:
    if not done.changes:
        say(f"Nothing to add: the archive has these {done.summary}.")
    elif dry_run:
        say(f"Would import {done.summary} ({counted(done.changes, 'new or changed record')}). Nothing was stored.")
    else:
        say(f"Imported {done.summary}. `forecast import undo` withdraws it.")
    for note in done.notes:
        say(f"  {note}")


def mapped_columns(mappings: Sequence[str]) -> dict[str, str]:
    pairs = [mapping.partition("=") for mapping in mappings]
    for ours, sign, _ in pairs:
        if not sign:
            raise ForecastError(f"--map takes ours=theirs, such as --map id=Ticker, and not {ours!r}.")
    return {ours.strip(): theirs for ours, _, theirs in pairs}
