"""Runs a bot's command once, and leaves none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from forecast_assets.bots.messages import MOST_ANSWER_BYTES

_KEPT_STDERR_BYTES = 16_000
# A process that has left the group can hold the pipes open for ever.
_DRAIN_SECONDS = 2


@dataclass(frozen=True, slots=True)
class EndedProcess:
    """`code` is None if the time ran out. `stdout` is read no further once it passes the limit."""

    code: int | None
    stdout: bytes
    stderr: bytes


async def run_command(command: Sequence[str], folder: Path, stdin: bytes, seconds: float) -> EndedProcess:
    """Raises `OSError` if the command cannot be started."""
    transport, output = await asyncio.get_running_loop().subprocess_exec(
        _OutputCollector, *command, cwd=folder, start_new_session=True
    )
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.write_eof()
        with suppress(TimeoutError):
            await asyncio.wait_for(output.finished.wait(), seconds)
        code = transport.get_returncode()
    finally:
        _kill_all(transport)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(output.closed.wait(), _DRAIN_SECONDS)
        finally:
            transport.close()
    return EndedProcess(code, bytes(output.stdout), bytes(output.stderr))


def _kill_all(transport: asyncio.SubprocessTransport) -> None:
    """The process group and, while the command still runs, those of its descendants that have left the group."""
    running = []
    if transport.get_returncode() is None:
        with suppress(psutil.Error):
            first = psutil.Process(transport.get_pid())
            running = [first, *first.children(recursive=True)]
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
    for process in running:
        with suppress(psutil.Error):
            process.kill()


class _OutputCollector(asyncio.SubprocessProtocol):
    """Unlike `communicate`, it bounds what it keeps, and sees the command end while a child still holds its pipes."""

    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.finished, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_KEPT_STDERR_BYTES:]
        elif len(self.stdout) <= MOST_ANSWER_BYTES:
            self.stdout += data
        if len(self.stdout) > MOST_ANSWER_BYTES:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
