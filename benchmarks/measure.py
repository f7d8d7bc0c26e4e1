"""Runs a command as a process of its own, and measures its time and peak memory. Needs Linux or macOS."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from archive import Size

FORECAST = (sys.executable, "-m", "forecast_assets")


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s of CPU  {self.gigabytes:5.2f} GB"

    def beside(self, other: "Measured") -> str:
        """On a busy machine, the ratio of processor times is the steadier one."""
        return f"{self.seconds / other.seconds:.2f} times as long, {self.cpu_seconds / other.cpu_seconds:.2f} in CPU"


def run(home: Path, *command: str) -> Measured:
    start = time.perf_counter()
    environment = os.environ | {"FORECAST_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9, output)


def typical(runs: list[Measured]) -> Measured:
    """The median time and the highest peak."""
    seconds, cpu = statistics.median(r.seconds for r in runs), statistics.median(r.cpu_seconds for r in runs)
    return Measured(seconds, cpu, max(r.gigabytes for r in runs), runs[0].output)


def archive_in(folder: Path, size: Size) -> Path:
    home = folder / "-".join(map(str, vars(size).values()))
    if not home.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        options = [f"--{name}={value}" for name, value in vars(size).items()]
        run(home, sys.executable, str(Path(__file__).with_name("archive.py")), str(home), *options)
    return home
