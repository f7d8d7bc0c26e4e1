"""Runs `forecast` in real processes that can be killed. They fork from one that has Dagster imported already."""

import multiprocessing
import os
import signal
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from forecast_assets.cli import main
from forecast_assets.store.database import Database

_SLOW_TO_IMPORT = """
    api.forecasting api.imports context.snapshots defs.imports evaluation.evaluate llm.providers.remote
    markets.capture papers.analyses.analyse
"""
_PRELOADED = [__name__, *(f"forecast_assets.{name}" for name in _SLOW_TO_IMPORT.split()), "dagster._core.execution.api"]


@dataclass
class Command:
    process: multiprocessing.Process
    log: Path
    _steps: object

    def wait(self):
        self.process.join(400)
        if self.process.is_alive():
            self.process.kill()
            raise TimeoutError(self.log.read_text())
        return self

    def succeeds(self):
        assert self.wait().process.exitcode == 0, self.log.read_text()
        return self

    @property
    def steps(self):
        """How many times it began or finished writing a record file, or connected to a server."""
        return self._steps.value


def start(home, *arguments, kill_at_step=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    steps, log = context.RawValue("i", 0), home.parent / f"{os.urandom(4).hex()}.log"
    process = context.Process(target=_run, args=(home, arguments, log, steps, kill_at_step))
    process.start()
    return Command(process, log, steps)


def _run(home, arguments, log, steps, kill_at_step):
    lock = threading.Lock()

    def watch(event, details):
        writing = event in ("open", "os.rename") and "records" in str(details[0]) and str(details[0]).endswith(".tmp")
        if writing or event == "socket.connect":
            with lock:
                steps.value += 1
                if steps.value == kill_at_step:
                    os.kill(os.getpid(), signal.SIGKILL)

    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ["FORECAST_HOME"] = str(home)
    Database.refresh_catalogue = lambda *_: None
    # A kill loses nothing that has reached the kernel, so only a power cut could tell.
    os.fsync = lambda _: None
    sys.addaudithook(watch)
    sys.argv = ["forecast", *map(str, arguments)]
    main()
