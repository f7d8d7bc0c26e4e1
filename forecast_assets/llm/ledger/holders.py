"""Who holds a reservation or a lease, and whether that process is still alive."""

import os
import socket
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import psutil
import sqlalchemy as sa

from forecast_assets.errors import ForecastError
from forecast_assets.llm.ledger.database import LedgerDatabase, change

_BEATS_PER_TTL = 6
_START_TOLERANCE_SECONDS = 1.5

_BEAT = (
    "INSERT INTO ledger_holders (id, host, pid, started, seen_at) VALUES (:id, :host, :pid, :started, :now) "
    "ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at"
)
_CHARGE_RESERVATIONS = (
    "INSERT INTO ledger_spend AS s (scope, usd) SELECT scope, sum(usd) FROM ledger_reservations WHERE holder = :id "
    "GROUP BY scope ON CONFLICT (scope) DO UPDATE SET usd = s.usd + excluded.usd"
)


class Holder:
    """One open ledger. On its own host it is checked by process id; other hosts go by its heartbeat."""

    def __init__(self, database: LedgerDatabase, ttl_seconds: float) -> None:
        self.id = uuid4().hex
        self._database = database
        self._ttl_seconds = ttl_seconds
        self._closed = threading.Event()
        self._starting = threading.Lock()
        self._heartbeat: threading.Thread | None = None

    def register(self) -> None:
        """Call before taking anything. A ledger that only reads writes no row and starts no thread."""
        with self._starting:
            if self._heartbeat is None:
                self._beat()
                self._heartbeat = threading.Thread(target=self._keep_beating, name="ledger-heartbeat", daemon=True)
                self._heartbeat.start()

    def release_dead_holders(self, connection: sa.Connection) -> bool:
        """Free dead processes' leases and charge their reservations. Returns whether any process had died."""
        oldest = self._database.now(connection) - self._ttl_seconds
        dead = [
            row.id
            for row in connection.execute(sa.text("SELECT * FROM ledger_holders WHERE id <> :id"), {"id": self.id})
            if not (_is_running(row.pid, row.started) if row.host == this_host() else row.seen_at > oldest)
        ]
        for holder in dead:
            _forget(connection, holder)
        return bool(dead)

    def close(self) -> None:
        self._closed.set()
        if heart := self._heartbeat:
            self._heartbeat = None
            heart.join()
            # If the database is failing, that was reported already, and these rows expire with the process.
            with suppress(ForecastError), self._database.writing() as connection:
                _forget(connection, self.id)

    def _beat(self) -> None:
        me = {"id": self.id, "host": this_host(), "pid": os.getpid(), "started": _started(psutil.Process())}
        with self._database.writing() as connection:
            change(connection, _BEAT, me | {"now": self._database.now(connection)})

    def _keep_beating(self) -> None:
        while not self._closed.wait(self._ttl_seconds / _BEATS_PER_TTL):
            with suppress(ForecastError):
                self._beat()


def _forget(connection: sa.Connection, holder: str) -> None:
    # Its calls in flight may have been billed, so they stay charged at their worst case.
    change(connection, _CHARGE_RESERVATIONS, {"id": holder})
    change(connection, "UPDATE ledger_lost_calls SET holder = '' WHERE holder = :id", {"id": holder})
    for table, column in (("reservations", "holder"), ("leases", "holder"), ("holders", "id")):
        change(connection, f"DELETE FROM ledger_{table} WHERE {column} = :id", {"id": holder})


@cache
def this_host() -> str:
    """Names the space in which a process id has meaning: containers can share a host name and not their processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()


def _started(process: psutil.Process) -> float:
    # Linux derives a start time from the time of boot, which moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def _is_running(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(_started(process) - started) < _START_TOLERANCE_SECONDS
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
