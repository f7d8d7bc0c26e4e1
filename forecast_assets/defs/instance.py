"""Dagster's own home: its settings and run history, kept in `.dagster` inside the project's home or in PostgreSQL."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import dagster as dg
import yaml

from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.settings.storage import StorageSettings, WorkerSettings, secret
from forecast_assets.store.files import write_whole
from forecast_assets.utils.disk import explaining_a_full_disk, private_folder
from forecast_assets.utils.hashing import digest
from forecast_assets.utils.modules import require_scale

Config = dict[str, Any]

_HEADER = b"# Generated. To change a setting, put it in a dagster.yaml beside forecast.toml.\n"
_NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}
# Dagster reads its folder's path as a glob pattern, and as part of a URL.
_MISREAD = re.compile(r"[\[*?%]")
# After a worker's death a run may wait this long for a free slot. It is then queued again.
_SECONDS_TO_START = 6 * 3600


def shipped(name: str) -> Path:
    """dagster.yaml or workspace.yaml: beside this module in a wheel, and at the top of a checkout."""
    packaged = Path(__file__).with_name(name)
    return packaged if packaged.exists() else Path(__file__).parents[2] / name


def dagster_home(home: Home) -> Path:
    """The folder for DAGSTER_HOME, with its dagster.yaml up to date."""
    return _write(_folder(home), instance_config(home))


def worker_home(home: Home) -> Path:
    """A worker's DAGSTER_HOME. A run's output goes to the worker's own, since nothing would read or prune files."""
    return _write(_folder(home) / "worker", _NO_CAPTURE | instance_config(home))


@explaining_a_full_disk()
def open_instance(home: Home) -> dg.DagsterInstance:
    """The instance for runs in this process. Their output is not captured, since progress bars need the terminal."""
    folder = dagster_home(home)
    if home.settings.storage.dagster_url:
        _require_postgres(home.settings.storage)
    elif not (folder / "history").exists():
        _create_databases(folder)
    return dg.DagsterInstance.local_temp(str(folder), overrides=_NO_CAPTURE)


@contextmanager
def event_log_held_open(home: Home) -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite folds its log into the database whenever the last one closes."""
    with ExitStack() as held:
        for file in (_folder(home) / "history").glob("*.db"):
            held.enter_context(closing(sqlite3.connect(file, check_same_thread=False))).execute("PRAGMA schema_version")
        yield


def instance_config(home: Home) -> Config:
    """The shipped file, then what forecast.toml implies, then the home's own file. It names secrets and holds none."""
    config = _read(shipped("dagster.yaml"))
    storage, workers = home.settings.storage, home.settings.workers
    config["concurrency"]["pools"]["default_limit"] = workers.forecasters_at_once
    for limit in config["concurrency"]["runs"]["tag_concurrency_limits"]:
        limit["limit"] = max(limit["limit"], workers.forecasters_at_once)
    if storage.dagster_url:
        require_scale("storage.dagster_url", "dagster_postgres")
        config["storage"] = {"postgres": {"postgres_db": _database(storage)}}
    if workers.broker_url:
        require_scale("workers.broker_url", "dagster_celery", "redis")
        _require_shared(storage)
        secret(workers.broker_password_env, "workers.broker_password_env")
        config["run_launcher"] = _launcher(workers)
        # The launcher allows retries run by run. Only a lost worker earns one: a forecaster's own failure is final.
        config["run_retries"] = {"enabled": True, "max_retries": 0, "retry_on_asset_or_op_failure": False}
        config["run_monitoring"] |= {
            "poll_interval_seconds": max(2, workers.lost_after_seconds // 4),
            "start_timeout_seconds": _SECONDS_TO_START,
        }
    own = home.path / "dagster.yaml"
    # In a checkout that is its own home, the shipped file must not undo the settings.
    if own.exists() and not own.samefile(shipped("dagster.yaml")):
        config |= _read(own)
    if "storage" in config:
        return config
    return _event_log_in(_folder(home)) | config


def _event_log_in(folder: Path) -> Config:
    # Dagster's one-file log. Its default creates a database for each run, which takes most of a short command's time.
    event_log = {"module": "dagster._core.storage.event_log", "class": "ConsolidatedSqliteEventLogStorage"}
    return {"event_log_storage": event_log | {"config": {"base_dir": str(folder / "history")}}}


def _create_databases(folder: Path) -> None:
    """Whole or not at all. Dagster never finishes one that a full disk or a kill left with only some of its tables."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".new-") as draft:
        dg.DagsterInstance.local_temp(draft, overrides=_NO_CAPTURE | _event_log_in(Path(draft))).dispose()
        for name in ("schedules", "history"):
            with suppress(OSError):  # Another process was first.
                Path(draft, name).rename(folder / name)


def _folder(home: Home) -> Path:
    """`.dagster` in the home, or a link to it in the user's cache folder if Dagster would misread the home's path."""
    folder = private_folder(home.path / ".dagster")
    if not _MISREAD.search(str(folder)):
        return folder
    link = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "forecast-assets", digest(str(folder)))
    with suppress(OSError):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder, target_is_directory=True)
    if _MISREAD.search(str(link)) or link.resolve() != folder.resolve():
        raise ForecastError(
            f"Dagster misreads [, *, ? and % in {home.path}, and the link {link} could not stand in for it. "
            "Rename the folder, or set XDG_CACHE_HOME to a writable folder with a plain name."
        )
    return link


def _database(storage: StorageSettings) -> Config:
    parts = urlsplit(storage.dagster_url or "")
    return {
        "scheme": "postgresql+psycopg2",
        "username": unquote(parts.username or ""),
        "password": {"env": storage.postgres_password_env} if storage.postgres_password_env else "",
        "hostname": f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname,
        "port": parts.port or 5432,
        "db_name": parts.path.strip("/"),
        "params": {"connect_timeout": "10"} | dict(parse_qsl(parts.query)),
    }


def _launcher(workers: WorkerSettings) -> Config:
    password = {"password_env": workers.broker_password_env} if workers.broker_password_env else {}
    return {
        "module": "forecast_assets.defs.workers.launcher",
        "class": "WorkerLauncher",
        "config": {"broker_url": workers.broker_url, **password},
    }


def _require_shared(storage: StorageSettings) -> None:
    ledger = (storage.ledger_url or "").startswith("postgres")
    shared = {"records_url": storage.records_url, "ledger_url (PostgreSQL)": ledger, "dagster_url": storage.dagster_url}
    if missing := [name for name, given in shared.items() if not given]:
        raise ForecastError(f"Workers share no folder, so workers.broker_url needs [storage] {' and '.join(missing)}.")


def _require_postgres(storage: StorageSettings) -> None:
    """Dagster would retry with warnings, and end in a traceback."""
    import psycopg2

    address = str(storage.dagster_url).replace("+psycopg2", "", 1)
    try:
        psycopg2.connect(address, password=storage.postgres_password(), connect_timeout=10).close()
    except psycopg2.Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise ForecastError(f"Dagster's database (storage.dagster_url) cannot be used: {cause}") from None


def _write(folder: Path, config: Config) -> Path:
    file, wanted = folder / "dagster.yaml", _HEADER + yaml.safe_dump(config).encode()
    if not file.exists() or file.read_bytes() != wanted:
        write_whole(file, wanted)
    return folder


def _read(path: Path) -> Config:
    try:
        config = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise ForecastError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise ForecastError(f"{path} must hold Dagster's settings as `name: value` lines.")
    return config
