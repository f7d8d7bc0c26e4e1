"""Runs an import as a Dagster job, brings the results up to date, and prints what happened."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from forecast_assets.cli.app import open_home
from forecast_assets.cli.output import say
from forecast_assets.errors import ForecastError
from forecast_assets.imports.options import Imported, ImportOptions, counted, raise_if_refused


def import_table(
    kind: str, files: Sequence[Path], mappings: Sequence[str] | None, evaluate: bool, **flags: Any
) -> None:
    every = flags.pop("every", False)
    home, paths = open_home(), [file.expanduser().absolute() for file in files]
    options = ImportOptions(columns=mapped_columns(mappings or ()), **flags)
    if options.dry_run:
        from forecast_assets.imports.user_files import import_paths

        _print_each(done := import_paths(home, kind, paths, options), dry_run=True)
    else:
        from forecast_assets.cli.leaderboard import print_leaderboard
        from forecast_assets.cli.runs import Runs

        with Runs(home) as runs:
            _print_each(done := runs.import_files(kind, paths, options), dry_run=False)
            runs.refresh(baselines=evaluate, evaluate=evaluate)
        if evaluate and kind == "forecasts":
            say()
            print_leaderboard(home, every=every)
    raise_if_refused(done)


def _print_each(done: Sequence[Imported], dry_run: bool) -> None:
    for file in (file for file in done if not file.error):
        print_imported(file, dry_run, named=len(done) > 1)


def print_imported(done: Imported, dry_run: bool = False, named: bool = False) -> None:
    start = f"{done.file}: " if named else ""
    if not done.changes:
        say(f"{start}Nothing to add: the archive has these {done.summary}.")
    elif dry_run:
        changes = counted(done.changes, "new or changed record")
        say(f"{start}Would import {done.summary} ({changes}). Nothing was stored.")
    else:
        say(f"{start}Imported {done.summary}.{'' if named else ' `forecast import undo` withdraws it.'}")
    for note in done.notes:
        say(f"  {note}")


def mapped_columns(mappings: Sequence[str]) -> dict[str, str]:
    pairs = [mapping.partition("=") for mapping in mappings]
    for ours, sign, _ in pairs:
        if not sign:
            raise ForecastError(f"--map takes ours=theirs, such as --map id=Ticker, and not {ours!r}.")
    return {ours.strip(): theirs for ours, _, theirs in pairs}
