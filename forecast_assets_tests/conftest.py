import gc
import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import httpcore2
import pytest
import sqlalchemy
from hypothesis import settings

from forecast_assets.cli import main
from forecast_assets.home import Home
from forecast_assets.store.database import Database
from forecast_assets.utils import redaction

# As the command does, and for its reasons.
gc.set_threshold(100_000)
signal.signal(signal.SIGINT, signal.default_int_handler)
# Under nohup, a command that a test starts would ignore the hang-up that the test sends it.
if os.name == "posix":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
# Tests run in parallel, and mistralrs crawls when it has more threads than idle cores.
os.environ.setdefault("RAYON_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("FORECAST_SHARED", Path(__file__).parents[2] / "shared")).resolve()


def pytest_configure():
    """Every home has a hundred folders, which a disk is slow to create and delete. Linux can keep them in memory."""
    if os.access(memory := "/dev/shm", os.W_OK):
        disk = os.statvfs(memory)
        if disk.f_bavail * disk.f_frsize > 4 << 30 and not disk.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for a server or another process."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_modifyitems(items):
    """The store's tests are long, and at the end of the run they would leave the other workers idle."""
    items.sort(key=lambda item: item.path.parent.name != "store")


def pytest_collection_finish():
    """What has been imported by now lasts, so no later collection of garbage need look at it."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"real data is not at {SHARED}; set FORECAST_SHARED")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _without_catalogue():
    """Writing data/forecast.duckdb takes seconds per home, and the program itself never reads it."""
    with pytest.MonkeyPatch.context() as patch:
        real = Database.refresh_catalogue
        patch.setattr(Database, "refresh_catalogue", lambda *_: None)
        yield real


@pytest.fixture(scope="session", autouse=True)
def _without_waiting_for_the_disk():
    """Each new home would wait for a hundred syncs, which only a power cut could tell from none."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _with_less_set_up():
    """Each client would parse the system's certificates, and DuckDB's threads only compete with the other workers."""
    opened, one_thread = Database._open, "SET threads = 1; SET async_threads = 0; SET GLOBAL read_ahead_depth = 0"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpcore2, "default_ssl_context", cache(httpcore2.default_ssl_context))
        patch.setattr(Database, "_open", lambda *given: opened(*given).execute(one_thread))
        yield


@pytest.fixture(autouse=True)
def _without_other_tests_secrets(monkeypatch):
    """A process remembers the secrets of every home that it has opened."""
    for name in ("_in_settings", "_named_variables"):
        monkeypatch.setattr(redaction, name, getattr(redaction, name))


@pytest.fixture(autouse=True)
def _with_dagsters_tables_made_once(request, monkeypatch, tmp_path_factory):
    """Creating them takes a third of a second for each home. The tests of faults interrupt that, so they still do."""
    instance = sys.modules.get("forecast_assets.defs.instance")
    if instance and request.path.parent.name != "faults":
        create, template = instance._create_databases, tmp_path_factory.getbasetemp() / "dagster-template"

        def copy(folder):
            if not (template / "history").exists():
                template.mkdir(exist_ok=True)
                create(template)
            for name in ("schedules", "history"):
                shutil.copytree(template / name, folder / name, dirs_exist_ok=True)

        monkeypatch.setattr(instance, "_create_databases", copy)


@pytest.fixture(autouse=True)
def _without_other_tests_instances():
    """An instance that is entered twice, as by a sensor's test context, stays current after it has been closed."""
    storage = sys.modules.get("dagster._core.storage.defs_state.base")
    with storage.set_defs_state_storage(None) if storage else nullcontext():
        yield


def _create_engine(url, **options):
    """Dagster makes an engine for each event, which then compiles its SQL again. These hold no connection open."""
    if options.get("poolclass") is sqlalchemy.NullPool:
        return _engine_without_pool(url, json.dumps(options | {"poolclass": None}))
    return sqlalchemy.engine.create_engine(url, **options)


@lru_cache(maxsize=16)
def _engine_without_pool(url, options):
    return sqlalchemy.engine.create_engine(url, **json.loads(options) | {"poolclass": sqlalchemy.NullPool})


# Before Dagster is imported, since it keeps its own name for the function.
sqlalchemy.create_engine = _create_engine


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def _sqlite_without_waiting_for_the_disk(connection, _):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture
def catalogue(_without_catalogue, monkeypatch):
    """Homes that are opened during this test write data/forecast.duckdb."""
    monkeypatch.setattr(Database, "refresh_catalogue", _without_catalogue)


@pytest.fixture
def home_path(tmp_path, monkeypatch):
    """An empty folder that FORECAST_HOME names. Write a forecast.toml into it before asking for `Home()`."""
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("FORECAST_HOME", str(path))
    return path


@pytest.fixture
def home(home_path):
    return Home(home_path)


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def forecast(home_path, monkeypatch, capsys):
    """Runs the `forecast` command in this process. It must succeed unless `fails=True`, and then it must not."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["forecast", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        ran = Ran(exited.value.code or 0, *capsys.readouterr())
        assert (ran.code != 0) == fails, ran
        return ran

    return run
