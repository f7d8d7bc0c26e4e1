"""Runs Dagster's code server, daemon and UI as `dagster dev` does, with the UI and the explorer behind the guard.

Dagster's webserver takes no middleware, so this file, and no other of the UI's, imports its private modules.
"""

import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import environ
from pathlib import Path

import dagster as dg
import psutil
import yaml
from dagster._cli.proxy_server_manager import ProxyServerManager
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster._utils.log import configure_loggers
from dagster_shared.ipc import interrupt_then_kill_ipc_subprocess, open_ipc_subprocess
from dagster_webserver import cli as webserver
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from forecast_assets.defs.instance import shipped
from forecast_assets.defs.links import MOUNT
from forecast_assets.errors import ForecastError
from forecast_assets.explorer.app import create_app
from forecast_assets.explorer.serving import guarded_server
from forecast_assets.home import Home

_SECONDS_TO_STOP = 30


def run_services(home: Home, listener: socket.socket, hosts: Sequence[str], definitions: Path | None = None) -> None:
    """Until Ctrl-C or SIGTERM, for the instance in DAGSTER_HOME. If the daemon ends first, it raises."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    configure_loggers(formatter="colored", log_level="INFO")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = stack.enter_context(_private_temporary_folder())
        instance = stack.enter_context(dg.DagsterInstance.get())
        code = stack.enter_context(ProxyServerManager(instance, _target(folder / "code.yaml", _code(definitions))))
        workspace = _target(folder / "workspace.yaml", code.get_code_server_specs())
        daemon = stack.enter_context(_daemon(workspace))
        server = guarded_server(with_explorer(stack.enter_context(dagster_app(instance, workspace)), home), home, hosts)
        _when_it_ends(daemon, lambda: setattr(server, "should_exit", True))
        # After a signal, uvicorn raises it again.
        server.run([listener])
        if (status := daemon.poll()) is None:
            raise ForecastError("The web server has stopped, so the daemon was stopped too.")
        raise ForecastError(f"Dagster's daemon has ended with status {status}, so nothing is being captured or run.")


@contextmanager
def dagster_app(instance: dg.DagsterInstance, workspace: WorkspaceFileTarget | None) -> Iterator[ASGIApp]:
    """Dagster's UI, GraphQL API and websockets. It checks no token."""
    instance.optimize_for_webserver(
        webserver.DEFAULT_DB_STATEMENT_TIMEOUT, webserver.DEFAULT_POOL_RECYCLE, webserver.DEFAULT_POOL_MAX_OVERFLOW
    )
    with WorkspaceProcessContext(instance, workspace, version=dg.__version__) as context:
        yield create_app_from_workspace_process_context(context)


def with_explorer(dagster: ASGIApp, home: Home) -> ASGIApp:
    """Both on one port, so that a link from an asset to the explorer needs no host, port or token."""
    routes = [
        Route(MOUNT, RedirectResponse(f"{MOUNT}/")),
        Mount(MOUNT, create_app(home)),
        Mount("", dagster),
    ]
    return Starlette(routes=routes)


def _code(definitions: Path | None) -> Sequence[object]:
    (usual,) = yaml.safe_load(shipped("workspace.yaml").read_bytes())["load_from"]
    if not definitions:
        return [usual]
    # Under the usual name, by which Dagster keeps each sensor's position and whether it is off.
    own = {"relative_path": str(definitions), "working_directory": str(definitions.parent)}
    return [{"python_file": own | {"location_name": usual["python_module"]["location_name"]}}]


def _target(file: Path, locations: Sequence[object]) -> WorkspaceFileTarget:
    file.write_text(yaml.dump({"load_from": locations}))
    return WorkspaceFileTarget(paths=[str(file)])


@contextmanager
def _private_temporary_folder() -> Iterator[Path]:
    """For this process and its children. Code servers put their sockets there, and run code for whoever connects."""
    environ["TMPDIR"] = tempfile.tempdir = folder = tempfile.mkdtemp(prefix="forecast-ui-")
    try:
        yield Path(folder)
    finally:
        # A run that is under way finishes first, and needs the folder. Its code server waits for it.
        if not psutil.wait_procs(psutil.Process().children(recursive=True), timeout=10)[1]:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _daemon(workspace: WorkspaceFileTarget) -> Iterator["subprocess.Popen[bytes]"]:
    # Not with Dagster's --shutdown-pipe, on which a daemon that has crashed would wait for ever, and so seem alive.
    daemon = open_ipc_subprocess([sys.executable, "-m", "dagster._daemon", "run", "--workspace", *workspace.paths])
    try:
        yield daemon
    finally:
        interrupt_then_kill_ipc_subprocess(daemon, _SECONDS_TO_STOP)


def _when_it_ends(process: "subprocess.Popen[bytes]", act: Callable[[], None]) -> None:
    def watch() -> None:
        process.wait()
        act()

    threading.Thread(target=watch, daemon=True).start()
