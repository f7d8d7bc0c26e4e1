"""Runs a backfill and the daily backtest on two Celery workers, kills one, and compares with one process.

    python scripts/scale_out.py [--keep]

Needs the `scale` extra, PostgreSQL, `redis-server` and `weed`. Every server listens on 127.0.0.1 only.
"""

import argparse
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from dagster_ui import DagsterUi, Run
from scenario import CASES, CONCURRENCY, FORECASTERS, LATER_CASES, MODELS, Provider, settings, write_questions
from servers import Failed, Processes, Servers

from forecast_assets.errors import ForecastError
from forecast_assets.explorer.token import home_token
from forecast_assets.home import SANDBOX_FILE, Home
from forecast_assets.home.spending import daily_cap
from forecast_assets.sandbox.exchanges import Exchanges
from forecast_assets.sandbox.home import set_clock
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.world import World
from forecast_assets.settings.storage import with_password
from forecast_assets.utils.clock import utc_now

ROOT = Path(__file__).parents[1]
SMALL_BUDGET_USD = 0.01
LOOP_SENSORS = ("new_settlements", "follow_dependencies")
_STARTED = time.monotonic()


class Trial:
    def __init__(self, folder: Path, processes: Processes) -> None:
        self.folder, self.processes, self.wait_for = folder, processes, processes.wait_for
        self.servers = Servers(processes, folder)
        self.provider = Provider()
        # Left to themselves the AWS libraries may look for keys on the network, and a proxy would take loopback calls.
        os.environ.update(self.servers.secrets, AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1,localhost")

    def run(self) -> None:
        world = World(sources=("manifold",), events_per_day=4, start=utc_now() - timedelta(days=3))
        with ModelApi() as alone, ModelApi(self.provider.answer) as shared, Exchanges(world, utc_now) as exchanges:
            write_questions(self.folder / "questions.csv")
            self.make_home("alone", settings(alone, exchanges))
            self.servers.start()
            for name in ("daemon", "one", "two"):
                self.make_home(name, settings(shared, exchanges) + self.servers.settings)
            self.start_cluster()
            backfill, survivor = self.backfill_and_kill()
            self.start("one", "one", "worker", "--name", "one")
            self.compare_with_one_process(backfill)
            self.check_budget()
            self.check_termination()
            self.check_daily_backtest()
            self.check_other_settings_are_refused(survivor)
        self.wait_for("the backfill's end", lambda: self.ui.backfill_status(backfill) != "REQUESTED")
        check(self.ui.backfill_status(backfill) == "COMPLETED_SUCCESS", "Dagster counts the backfill as a success")
        check("intact" in self.forecast(survivor, "verify"), "`forecast verify` passes")
        self.check_homes()
        self.run_server_tests()

    def make_home(self, name: str, text: str) -> None:
        (self.folder / name).mkdir()
        (self.folder / name / "forecast.toml").write_text(text)

    def start(self, name: str, home: str, *arguments: object, server: bool = True) -> None:
        environment = os.environ | {"FORECAST_HOME": str(self.folder / home)}
        self.processes.start(name, [sys.executable, "-m", "forecast_assets", *arguments], server, env=environment)

    def forecast(self, home: str, *arguments: object) -> str:
        self.start(name := f"{home}-{arguments[0]}", home, *arguments, server=False)
        return self.processes.finish(name)

    def start_cluster(self) -> None:
        say("PostgreSQL, Redis and SeaweedFS are up")
        self.token = home_token(Home(self.folder / "daemon"))
        self.ui = DagsterUi(self.servers.ui_port, self.token)
        self.start("daemon", "daemon", "ui", "--port", self.servers.ui_port)
        self.forecast("alone", "import", "questions", "questions.csv", "--no-evaluate")
        # They would start a backtest and evaluations of their own as soon as there are cases.
        not_up_yet = (httpx.TransportError, Failed)
        for sensor in LOOP_SENSORS:
            self.wait_for(f"{sensor} to stop", partial(self.ui.stop_sensor, sensor), not_up_yet)
        for name in ("one", "two"):
            self.start(name, name, "worker", "--name", name)
        self.forecast("daemon", "import", "questions", "questions.csv", "--no-evaluate")
        self.home = Home(self.folder / "daemon")
        check(self.home.store.value("SELECT count(*) FROM cases") == CASES, f"{CASES} cases are on S3")

    def backfill_and_kill(self) -> tuple[str, str]:
        """Returns the backfill's id and the worker that is left."""
        backfill = self.ui.backfill(FORECASTERS)
        self.start("alone-backtest", "alone", "backtest", server=False)

        def runs() -> list[Run]:
            return self.ui.runs(tags=[{"key": "dagster/backfill", "value": backfill}])

        def both_are_busy() -> bool:
            self.require_none_failed(runs())
            return len(self.provider.held) == 2 * CONCURRENCY

        self.wait_for("both workers to be in the middle of a forecaster", both_are_busy)
        busy = {run.worker: run for run in runs() if run.status == "STARTED"}
        check(busy.keys() == {"one", "two"}, "each worker is in the middle of a forecaster")
        # For the capture it is a sandbox's home, since no other may read the imitation exchange.
        set_clock(self.home.path, utc_now())
        capture = self.ui.launch("capture", f"{utc_now():%Y-%m-%d}", {"open_markets": {"sources": ["manifold"]}})
        self.require_none_failed([self.ended(capture)])
        (self.home.path / SANDBOX_FILE).unlink()
        captured = self.home.store.value("SELECT count(*) FROM markets WHERE source = 'manifold'")
        check(captured > 0, f"capture records {captured} markets while every worker is busy")

        self.processes.kill("one")
        self.provider.released.set()
        lost = busy["one"]
        say(f"killed the worker that had {lost.forecaster}")

        def all_succeeded() -> bool:
            self.require_none_failed([run for run in runs() if run.id != lost.id])
            return {run.forecaster for run in runs() if run.status == "SUCCESS"} == set(FORECASTERS)

        self.wait_for("the other worker to finish the backfill", all_succeeded)
        twice = {call for call, times in self.provider.billed.items() if times > 1}
        in_flight = {call for call in self.provider.held if lost.forecaster == f"{call[0]}/direct"}
        billed, needed = self.provider.billed.total(), CASES * len(MODELS)
        check(
            twice == in_flight and billed == needed + len(in_flight),
            f"{billed} calls for {needed} forecasts: only the {len(in_flight)} in flight were paid twice",
        )
        return backfill, "two"

    def compare_with_one_process(self, backfill: str) -> None:
        self.processes.finish("alone-backtest")
        alone, billed = Home(self.folder / "alone").store, self.provider.billed.total()
        answers = "SELECT forecaster, version, case_id, probability, cost_usd FROM forecasts"
        answers += " WHERE model IS NOT NULL ORDER BY ALL"
        stored = self.home.store.rows(answers)
        require_same(stored, alone.rows(answers), "the workers' forecasts")
        doubled = "SELECT forecaster, case_id FROM forecasts_history GROUP BY ALL HAVING count(*) > 1"
        check(not (rows := self.home.store.rows(doubled)), "no row is doubled", rows[:3])
        lost = self.home.store.rows("SELECT cost_usd FROM lost_calls")
        charged, spent = sum(row["cost_usd"] for row in (*stored, *lost)), self.home.ledger.spent(backfill)
        check(
            len(lost) == CONCURRENCY and math.isclose(spent, charged),
            "the killed run, its calls in flight and its retry were charged to the backfill's one cap",
            (len(lost), spent, charged),
        )
        self.forecast("daemon", "backtest")
        check(self.provider.billed.total() == billed, "`forecast backtest` makes no call")
        board = "SELECT * EXCLUDE (known_at, recorded_at, batch_id) FROM leaderboard ORDER BY forecaster"
        check(alone.value("SELECT count(rank) FROM leaderboard") >= len(MODELS), "one process ranks the forecasters")
        require_same(self.home.store.rows(board), alone.rows(board), "the leaderboard's rows")

    def check_budget(self) -> None:
        """Two forecasters at once under a cap that cannot pay for them."""
        self.provider.hold()
        names, before = [f"{model}/other" for model in MODELS[:2]], self.provider.billed.total()
        choices = {"forecasts": {"forecasters": names, "scope": "small", "budget_usd": SMALL_BUDGET_USD}}
        launched = [self.ui.launch("backtest", name, choices) for name in names]
        self.wait_for(
            "both to have calls in flight",
            lambda: (
                len({model for model, _ in set(self.provider.held)}) == len(names)
                or any(run.finished for run in self.ui.runs(runIds=launched))
            ),
        )
        self.provider.released.set()
        unfinished = [
            self.ended(run).status == "FAILURE" and "is unfinished" in self.ui.messages(run) for run in launched
        ]
        check(all(unfinished), "both runs say that they are unfinished")
        count, cost = self.home.store.rows(
            "SELECT count(*) AS n, sum(cost_usd) AS usd FROM forecasts WHERE strategy = 'other'"
        )[0].values()
        check(
            0 < count == self.provider.billed.total() - before < 2 * CASES and cost <= SMALL_BUDGET_USD,
            f"a cap of ${SMALL_BUDGET_USD} stops two forecasters at {count} calls and ${cost or 0:.4f}",
        )

    def check_termination(self) -> None:
        self.provider.hold()
        run = self.ui.launch("backtest", f"{MODELS[2]}/other", {})
        self.wait_for("calls in flight", lambda: self.provider.held or self.ui.runs(runIds=[run])[0].finished)
        self.ui.terminate(run)
        check(self.ended(run).status == "CANCELED", "a run on a worker can be terminated")
        self.provider.released.set()

    def check_daily_backtest(self) -> None:
        """New settlements, and nothing launched by hand."""
        self.provider.hold()
        first_day = daily_cap(self.home).scope
        write_questions(self.folder / "questions.csv", CASES + LATER_CASES)
        self.forecast("daemon", "import", "questions", "questions.csv", "--no-evaluate")
        for sensor in LOOP_SENSORS:
            self.ui.start_sensor(sensor)

        def runs() -> list[Run]:
            found = self.ui.runs(tags=[{"key": "forecast/daily_backtest", "value": "true"}])
            self.require_none_failed(found)
            return found

        self.wait_for(
            "the daily backtest to have two forecasters' calls in flight",
            lambda: runs() and len({model for model, _ in set(self.provider.held)}) == 2,
        )
        busy = sorted(run.worker for run in runs() if run.status == "STARTED")
        check(busy == ["one", "two"], "the daily backtest runs on the workers, two forecasters at once", busy)
        self.provider.released.set()
        scored = "SELECT count(*) FROM leaderboard WHERE list_contains(?, forecaster) AND n = ?"
        self.wait_for(
            "the leaderboard to follow",
            lambda: runs() and self.home.store.value(scored, [FORECASTERS, CASES + LATER_CASES]) == len(MODELS),
        )
        spent = sum(self.home.ledger.spent(scope) for scope in {first_day, daily_cap(self.home).scope})
        check(spent > 0, "it spends under the daily cap, and the leaderboard follows by itself")

    def check_other_settings_are_refused(self, worker: str) -> None:
        self.processes.kill("one")
        file = self.folder / worker / "forecast.toml"
        file.write_text(file.read_text().replace(" budget_usd = 5", " budget_usd = 500"))
        run = self.ended(self.ui.launch("backtest", FORECASTERS[0], {}))
        refused = run.status == "FAILURE" and "[backtest] differ" in self.ui.messages(run.id)
        # Dagster adds this tag a moment after the run has ended.
        retried = self.wait_for("the tag", lambda: self.ui.runs(runIds=[run.id])[0].tags.get("dagster/will_retry"))
        check(refused and retried == "false", "a worker with another budget refuses the run")

    def check_homes(self) -> None:
        files = [
            path
            for name in ("daemon", "one", "two", "logs")
            for path in (self.folder / name).rglob("*")
            if path.is_file()
        ]
        data = [path for path in files if path.suffix in (".parquet", ".sqlite", ".db") and "merged" not in path.parts]
        check(not data, "no home holds any data but its cache of merged copies", data)
        texts = {str(path): path.read_bytes() for path in files}
        texts |= {f"run {run.id}": f"{run.tags} {self.ui.messages(run.id)}".encode() for run in self.ui.runs()}
        # The start of each has no character that an address would escape.
        starts = [secret[:16].encode() for secret in self.servers.secrets.values()]
        leaks = [name for name, text in texts.items() if any(start in text for start in starts)]
        check(not leaks, "no password or key is in a home, a log or a run's events", leaks)
        holders = [Path(name) for name, text in texts.items() if self.token.encode() in text]
        exposed = [path for path in holders if not path.is_file() or path.stat().st_mode & 0o077]
        check(not exposed, "the UI's token is only in files that others cannot read", exposed)

    def run_server_tests(self) -> None:
        for name in ("daemon", "two"):
            self.processes.kill(name)
        environment = os.environ | {
            "FORECAST_TEST_POSTGRES": with_password(self.servers.postgres_url, os.environ["SCALE_POSTGRES"]),
            "FORECAST_TEST_SERVERS": self.servers.settings,
        }
        tests = [ROOT / "forecast_assets_tests" / name for name in ("llm/test_ledger.py", "scaling/test_on_servers.py")]
        command = [sys.executable, "-m", "pytest", "-q", "-n0", "-k", "postgresql or on_servers", *tests]
        self.processes.start("pytest", command, server=False, env=environment, cwd=ROOT)
        outcome = self.processes.finish("pytest").splitlines()[-1]
        check("skipped" not in outcome, f"the tests that need servers: {outcome}")

    def ended(self, run_id: str) -> Run:
        return self.wait_for(f"run {run_id}", lambda: (run := self.ui.runs(runIds=[run_id])[0]).finished and run)

    def require_none_failed(self, runs: list[Run]) -> None:
        for run in runs:
            if run.status in ("FAILURE", "CANCELED"):
                raise Failed(f"The run for {run.forecaster} failed:\n{self.ui.messages(run.id)}")


def require_same(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], what: str) -> None:
    def differ(one: Any, other: Any) -> bool:
        both_numbers = isinstance(one, float) and isinstance(other, float)
        return not math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12) if both_numbers else one != other

    pairs = zip(ours, theirs, strict=False)
    wrong = [(a["forecaster"], name, a[name], b[name]) for a, b in pairs for name in a if differ(a[name], b[name])]
    same = 0 < len(ours) == len(theirs) and not wrong
    check(same, f"{what} ({len(ours)}) equal one process's ({len(theirs)})", wrong[:5])


def check(holds: bool, claim: str, evidence: object = "") -> None:
    if not holds:
        raise Failed(f"Not true: {claim}. {evidence}")
    say(f"ok: {claim}")


def say(text: str) -> None:
    print(f"{time.monotonic() - _STARTED:5.0f} s  {text}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", action="store_true", help="keep the temporary folder, as after a failure")
    keep = parser.parse_args().keep
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit("Stopped."))
    folder = Path(tempfile.mkdtemp(prefix="scale-out-"))
    try:
        with Processes(folder / "logs") as processes:
            Trial(folder, processes).run()
    except (Failed, ForecastError) as error:
        sys.exit(f"FAILED. {error}\nThe logs are in {folder / 'logs'}.")
    print(f"PASSED. The logs are in {folder / 'logs'}." if keep else "PASSED")
    if not keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
