"""A small process that kills a run's bots if the run itself is killed, which no signal handler could do.

It reads `+PID` and `-PID` lines as bots start and end. The system closes that pipe however the run ends. This file is
run as a script, so it imports nothing of the package.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil


class Guardian:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # Apart from the terminal and the process group, whose end it must survive.
        detached = 0
        if sys.platform == "win32":
            detached = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
            creationflags=detached,
        )

    def watch(self, pid: int) -> None:
        self._send(f"+{pid}\n")

    def forget(self, pid: int) -> None:
        with suppress(OSError):
            self._send(f"-{pid}\n")

    def close(self) -> None:
        self._process.communicate()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(line.encode())


def kill_bot(pid: int, running: bool) -> None:
    """Its process group and, while the bot still runs, those of its descendants that have left the group."""
    processes = []
    if running:
        with suppress(psutil.Error):
            first = psutil.Process(pid)
            processes = [first, *first.children(recursive=True)]
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _guard() -> None:
    # A service manager or `killall python` signals every process at once, and a bot may not obey.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    bots: set[int] = set()
    for pid in map(int, sys.stdin):
        (bots.add if pid > 0 else bots.discard)(abs(pid))
    for pid in bots:
        kill_bot(pid, running=True)


if __name__ == "__main__":
    _guard()
