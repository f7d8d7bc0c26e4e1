"""Run by scripts/scale_out.py, which puts its servers' settings in FORECAST_TEST_SERVERS."""

import os
import socket
import subprocess
import sys
from datetime import timedelta
from uuid import uuid4

import dagster as dg
import duckdb
import pytest

from forecast_assets import connect
from forecast_assets.defs.housekeeping import HOST_TAG, clear_dead_runs, prune_run_logs
from forecast_assets.defs.instance import open_instance
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.store import remote
from forecast_assets.store.seals import seal
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.archives import add_questions, question

pytestmark = pytest.mark.skipif("FORECAST_TEST_SERVERS" not in os.environ, reason="run scripts/scale_out.py")
STATUS = dg.DagsterRunStatus


@pytest.fixture
def settings(home_path):
    file = home_path / "forecast.toml"
    file.write_text(os.environ["FORECAST_TEST_SERVERS"].replace("/records", f"/{uuid4().hex}"))
    return file


@pytest.fixture
def instance(settings):
    with open_instance(Home()) as opened:
        yield opened


def add_run(instance, status, worker=False, **tags):
    run_id = str(uuid4())
    tags |= {"forecast/worker": f"one@host {run_id}", "forecast/settings": "{}"} if worker else {}
    return instance.add_run(dg.DagsterRun("job", run_id, status=status, tags=tags))


def report_start(instance, run, pid):
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "job", pid=pid), run.run_id)


def test_analysts_read_s3_and_their_catalogue_holds_no_key(settings, catalogue, forecast, monkeypatch):
    add_questions(home := Home(), [question("a", price=0.3, outcome=1)])
    monkeypatch.setattr(remote, "_SMALL_BYTES", 0)
    with connect() as connection:
        assert connection.sql("SELECT price FROM cases").fetchall() == [(0.3,)]
    with duckdb.connect(home.catalogue, read_only=True) as connection:
        stored = "SELECT sql FROM duckdb_views() UNION ALL SELECT macro_definition FROM duckdb_functions()"
        views = " ".join(sql for (sql,) in connection.sql(stored).fetchall() if sql)
    assert "s3://forecast/" in views and os.environ["SCALE_S3_KEY"] not in views
    assert "0.3" in forecast("sql", "SELECT price FROM prices").out


@pytest.mark.parametrize(
    ("variable", "named"),
    [
        ("SCALE_S3_KEY", "bucket `forecast`"),
        ("SCALE_S3_SECRET", "bucket `forecast`"),
        ("SCALE_POSTGRES", "dagster_url"),
        ("SCALE_REDIS", "broker_url"),
    ],
)
def test_a_worker_with_a_wrong_password_says_which_and_not_what(settings, forecast, monkeypatch, variable, named):
    monkeypatch.setenv(variable, "hunter2")
    error = forecast("worker", fails=True).err
    assert named in error and "hunter2" not in error and len(error.splitlines()) <= 2


def test_an_outage_is_not_taken_for_damage(settings):
    store = Home().store
    store.value("SELECT count(*) FROM prices")
    # fsspec would hand the broken connection to later tests.
    store.files.fs.clear_instance_cache()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store.files.fs.endpoint_url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        store.files.fs.config_kwargs, store.files.fs.retries = {"retries": {"total_max_attempts": 1}}, 1
        store.files.fs.connect(refresh=True)
        with pytest.raises(ForecastError, match="cannot be reached"):
            store.value("SELECT count(*) FROM prices")


def test_dead_runs_are_cleared_and_live_ones_are_not(instance):
    with subprocess.Popen([sys.executable, "-c", ""]) as gone:
        pass
    here = {HOST_TAG: socket.gethostname()}
    dead, alive, elsewhere = (add_run(instance, STATUS.STARTING, **tags) for tags in (here, here, {HOST_TAG: "far"}))
    for run, pid in ((dead, gone.pid), (alive, os.getpid()), (elsewhere, gone.pid)):
        report_start(instance, run, pid)
    silent, beating = (add_run(instance, STATUS.STARTING, worker=True) for _ in range(2))
    instance.run_launcher._broker.beat(beating.run_id, 600)
    waiting_retry = add_run(instance, STATUS.STARTING, **silent.tags)
    ours = {run.run_id for run in (dead, alive, elsewhere, silent, beating, waiting_retry)}

    assert set(clear_dead_runs(instance)) & ours == {dead.run_id, silent.run_id}
    assert instance.get_run_by_id(dead.run_id).status == STATUS.FAILURE


def test_old_run_logs_are_pruned(instance):
    old, running = add_run(instance, STATUS.SUCCESS), add_run(instance, STATUS.STARTED)
    instance.report_engine_event("A line.", old)
    prune_run_logs(instance, utc_now() - timedelta(days=1))
    assert instance.all_logs(old.run_id)
    prune_run_logs(instance, utc_now() + timedelta(days=1))
    assert not instance.has_run(old.run_id) and not instance.all_logs(old.run_id)
    assert instance.has_run(running.run_id)


def test_a_run_that_no_worker_has_is_cancelled_at_once(instance):
    run = add_run(instance, STATUS.STARTING, **{"forecast/settings": "{}"})
    assert instance.run_launcher.terminate(run.run_id)
    assert instance.get_run_by_id(run.run_id).status == STATUS.CANCELED


def test_a_backup_restores_and_dagsters_database_migrates(settings, instance, forecast, tmp_path):
    add_questions(home := Home(), [question("a", price=0.3, outcome=1)])
    head, run = seal(home.store), add_run(instance, STATUS.SUCCESS)
    home.ledger.allot(head, {"mine": 2.0})
    url, restored = os.environ["FORECAST_TEST_POSTGRES"], f"restored_{uuid4().hex}"
    files, dump = home.store.files, tmp_path / "forecast.dump"

    files.fs.get(f"{files.root}/", f"{tmp_path}/records/", recursive=True)
    subprocess.run(["pg_dump", "--format=custom", f"--file={dump}", url], check=True)
    subprocess.run(["psql", "--command", f"CREATE DATABASE {restored}", url], check=True)
    subprocess.run(["pg_restore", "--no-owner", f"--dbname={url.removesuffix('forecast')}{restored}", dump], check=True)
    files.fs.put(f"{tmp_path}/records/", f"forecast/{restored}/", recursive=True)
    text = settings.read_text().replace(files.root, f"forecast/{restored}")
    settings.write_text(text.replace('/forecast"', f'/{restored}"'))

    assert "holds the published head" in forecast("verify", "--head", head).out
    with Home().ledger as ledger, open_instance(Home()) as again:
        assert ledger.allot(head, {}) == {"mine": 2.0}
        again.upgrade()
        assert again.has_run(run.run_id) and restored in again.run_storage.postgres_url
