"""Users' own files and packs: imported by a command, from the Launchpad, or from the inbox."""

from dataclasses import astuple
from pathlib import Path
from typing import Literal

import dagster as dg
from pydantic import Field

from forecast_assets.defs.daily_backtest import DUE
from forecast_assets.defs.records import HomeResource, columns_of, recorded
from forecast_assets.defs.report import RESULTS_AND_REPORT
from forecast_assets.defs.resources import unreadable_settings
from forecast_assets.defs.steps import step
from forecast_assets.exports.pack_restore import import_pack
from forecast_assets.imports.history import undo_import
from forecast_assets.imports.inbox import import_inbox, waiting
from forecast_assets.imports.options import Imported, ImportOptions, raise_if_refused
from forecast_assets.imports.user_files import import_paths
from forecast_assets.store.tables.cases import CASE_TIMES
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets.store.tables.forecasts import FORECASTERS, FORECASTS
from forecast_assets.store.tables.markets import EVENTS, MARKETS, PRICES, RESOLUTIONS
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.safe_text import markdown_table, terminal_safe

_TABLES = (MARKETS, EVENTS, PRICES, CASE_TIMES, RESOLUTIONS, SNAPSHOTS, FORECASTERS, FORECASTS)
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]


class ImportConfig(dg.Config):
    kind: Literal["inbox", "questions", "forecasts", "snapshots", "pack", "undo"] = "inbox"
    target: str | None = Field(None, description="A file or folder. For an undo, the import's number.")
    targets: list[str] = Field([], description="Several files or folders, in place of `target`.")
    query: str | None = Field(
        None, description="SQL that reshapes each file, such as SELECT * FROM file WHERE year > 2020."
    )
    skip_invalid: bool = Field(False, description="Import the valid rows, and list the others in data/skipped.")
    options: str = Field("{}", description='The command\'s flags as JSON, such as {"source": "team", "wide": true}.')


@dg.asset(group_name="imports", metadata=columns_of(*_TABLES), kinds={"parquet"})
@step
def user_files(context: dg.AssetExecutionContext, config: ImportConfig, home: HomeResource) -> dg.MaterializeResult:
    """Imports your own questions, forecasts, snapshots and packs. With no configuration, those in the inbox."""
    if config.kind != "inbox":
        done = _carry_out(home, config)
        for error in filter(None, (file.error for file in done)):
            context.log.error("%s", error)
        return recorded(
            context,
            home,
            imported=dg.MetadataValue.json(vars(done[-1])),
            each_file=dg.MetadataValue.json(list(map(vars, done))),
            refused=sum(bool(file.error) for file in done),
        )
    handled = import_inbox(home)
    for refused in (file for file in handled if not file.imported):
        context.log.error("%s", terminal_safe(refused.message))
    table = markdown_table(("file", "imported", "message"), map(astuple, handled))
    return recorded(context, home, files=dg.MetadataValue.md(table), refused=sum(not f.imported for f in handled))


import_file_job = dg.define_asset_job(
    "import_file", [user_files], description="Imports the files that `target` or `targets` names, or undoes an import."
)
import_inbox_job = dg.define_asset_job(
    "import_inbox",
    dg.AssetSelection.assets(user_files) | DUE | RESULTS_AND_REPORT,
    description="Imports the files in the inbox folder, and takes them through to the leaderboard and the report.",
)


@dg.sensor(
    job=import_inbox_job,
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Imports the files in the inbox folder, then refreshes the cases, the leaderboard and the report.",
)
def inbox(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.RunRequest | dg.SkipReason:
    if problem := unreadable_settings(home):
        return dg.SkipReason(problem)
    if not (files := waiting(home)):
        return dg.SkipReason("No finished file is waiting in the inbox.")
    if context.instance.get_run_ids(dg.RunsFilter(job_name=import_inbox_job.name, statuses=_UNFINISHED), limit=1):
        return dg.SkipReason("The inbox is being imported.")
    # The change time differs even when a file with an old date is put back, to be tried again.
    return dg.RunRequest(run_key=digest([(ascii(path), str(path.stat().st_ctime_ns)) for path in files]))


def _carry_out(home: HomeResource, request: ImportConfig) -> list[Imported]:
    if request.kind == "undo":
        return [undo_import(home, next(iter(request.targets), request.target))]
    paths = [home.path / Path(target).expanduser() for target in (request.target, *request.targets) if target]
    if not paths:
        raise dg.Failure("Set `target` to the file's path.", allow_retries=False)
    if request.kind == "pack":
        return [import_pack(home, path) for path in paths]
    given = {name: value for name in ("query", "skip_invalid") if (value := getattr(request, name))}
    done = import_paths(home, request.kind, paths, ImportOptions.of(request.options).model_copy(update=given))
    if all(file.error for file in done):
        raise_if_refused(done)
    return done
