"""PostgreSQL, Redis and SeaweedFS on loopback, in a temporary folder, for scale_out.py."""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil
import psycopg2
import redis
import s3fs

T = TypeVar("T")
PATIENCE_SECONDS = 600


class Failed(Exception):
    """A check that did not hold, or a step that could not be taken."""


class Processes:
    """Starts processes with their output in a folder, and ends them and their descendants."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._servers: set[str] = set()

    def __enter__(self) -> Self:
        self.logs.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._running)):
            if name == "postgres":
                # An immediate shutdown, which unlike a kill gives its shared memory back.
                self._running[name].send_signal(signal.SIGQUIT)
                with suppress(subprocess.TimeoutExpired):
                    self._running[name].wait(20)
            self.kill(name)

    def start(self, name: str, command: Sequence[object], server: bool = True, **options: Any) -> None:
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **{"cwd": self.logs.parent} | options,
            )
        if server:
            self._servers.add(name)

    def finish(self, name: str) -> str:
        """Wait for a command, which must succeed, and return what it printed."""
        self.wait_for(name, lambda: self._running[name].poll() is not None)
        if self._running.pop(name).returncode:
            raise Failed(f"{name} failed:\n{self.tail(name)}")
        return self._log(name).read_text()

    def kill(self, name: str) -> None:
        """SIGKILL, as when a machine loses power."""
        process = self._running.pop(name)
        self._servers.discard(name)
        # PostgreSQL's and Dagster's children leave the process group.
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for child in family:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()

    def wait_for(self, what: str, condition: Callable[[], T | None], ignoring: Any = ()) -> T:
        deadline, trouble = time.monotonic() + PATIENCE_SECONDS, ""
        while time.monotonic() < deadline:
            for name in self._servers:
                if self._running[name].poll() is not None:
                    raise Failed(f"{name} ended early:\n{self.tail(name)}")
            try:
                if result := condition():
                    return result
            except ignoring as error:
                trouble = f" Last: {error}"
            time.sleep(0.5)
        raise Failed(f"Waited {PATIENCE_SECONDS} s for {what}.{trouble}")

    def tail(self, name: str) -> str:
        return "\n".join(self._log(name).read_text(errors="replace").splitlines()[-30:])

    def _log(self, name: str) -> Path:
        return self.logs / f"{name}.log"


class Servers:
    """All three ask for a password, and those passwords have the characters that break an address."""

    def __init__(self, processes: Processes, folder: Path) -> None:
        self._processes, self._folder = processes, folder
        self.postgres_port, self.redis_port, self.s3_port, self.ui_port, *self._seaweed_ports = _free_ports(11)
        self.secrets = {f"SCALE_{name}": f"{secrets.token_hex(8)}/@:%#+" for name in ("POSTGRES", "REDIS", "S3_SECRET")}
        self.secrets["SCALE_S3_KEY"] = secrets.token_hex(8)

    def start(self) -> None:
        self._start_seaweed()
        self._start_redis()
        self._start_postgres()
        wait_for = self._processes.wait_for
        broker = redis.Redis("127.0.0.1", self.redis_port, password=self.secrets["SCALE_REDIS"])
        wait_for("Redis", broker.ping, redis.ConnectionError)
        wait_for("PostgreSQL", self._create_database, psycopg2.OperationalError)
        wait_for("SeaweedFS", self._create_bucket, Exception)

    @property
    def postgres_url(self) -> str:
        return f"postgresql://forecast@127.0.0.1:{self.postgres_port}/forecast"

    @property
    def settings(self) -> str:
        return f"""
            [storage]
            records_url = "s3://forecast/records"
            s3_endpoint_url = "http://127.0.0.1:{self.s3_port}"
            s3_region = "us-east-1"
            s3_key_env = "SCALE_S3_KEY"
            s3_secret_env = "SCALE_S3_SECRET"
            ledger_url = "{self.postgres_url}"
            dagster_url = "{self.postgres_url}"
            postgres_password_env = "SCALE_POSTGRES"
            [workers]
            broker_url = "redis://127.0.0.1:{self.redis_port}/0"
            broker_password_env = "SCALE_REDIS"
            lost_after_seconds = 12
        """

    def _start_postgres(self) -> None:
        folder = self._folder / "postgres"
        folder.mkdir()
        (folder / "password").write_text(self.secrets["SCALE_POSTGRES"])
        user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("postgres")
            user = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            self._folder.chmod(0o711)
            for path in (folder, folder / "password"):
                os.chown(path, account.pw_uid, account.pw_gid)
        initdb = [program("initdb"), "-D", "data", "-U", "forecast", "--pwfile=password", "-A", "scram-sha-256"]
        self._processes.start("initdb", [*initdb, "-E", "UTF8", "--no-locale", "-N"], False, cwd=folder, **user)
        self._processes.finish("initdb")
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.postgres_port, "-k", "", "-F"]
        self._processes.start("postgres", command, cwd=folder, **user)

    def _create_database(self) -> bool:
        connection = psycopg2.connect(self.postgres_url, dbname="postgres", password=self.secrets["SCALE_POSTGRES"])
        connection.autocommit = True
        connection.cursor().execute("CREATE DATABASE forecast")
        connection.close()
        return True

    def _start_redis(self) -> None:
        file = self._folder / "redis.conf"
        file.write_text(f'bind 127.0.0.1\nport {self.redis_port}\nsave ""\nrequirepass "{self.secrets["SCALE_REDIS"]}"')
        self._processes.start("redis", [program("redis-server"), file])

    def _start_seaweed(self) -> None:
        folder = self._folder / "seaweed"
        folder.mkdir()
        keys = {"accessKey": self.secrets["SCALE_S3_KEY"], "secretKey": self.secrets["SCALE_S3_SECRET"]}
        user = {"name": "forecast", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        flags = dict(zip(ports, [self.s3_port, *self._seaweed_ports], strict=True)) | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3.ip.bind": "127.0.0.1",
            "s3.port.iceberg": 0,
            "s3.config": folder / "s3.json",
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
        }
        command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        self._processes.start("seaweed", command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)})

    def _create_bucket(self) -> bool:
        keys = {"key": self.secrets["SCALE_S3_KEY"], "secret": self.secrets["SCALE_S3_SECRET"]}
        s3 = s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{self.s3_port}", use_listings_cache=False, **keys)
        s3.makedirs("forecast", exist_ok=True)
        s3.pipe_file("forecast/ready", b"ready")
        return True


def program(name: str) -> str:
    """A program on PATH, or where Debian keeps PostgreSQL's."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian)])):
        return found
    raise Failed(f"`{name}` is not on PATH. `bash .ci/run --servers` installs it.")


def _free_ports(count: int) -> list[int]:
    """From below the range of outgoing connections, any of which could take a port before its server does."""
    ports: list[int] = []
    for port in range(20_000 + secrets.randbelow(10_000), 32_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise Failed("There are not enough free ports.")
