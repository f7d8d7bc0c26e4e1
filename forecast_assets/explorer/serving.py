"""Serves a web app behind the guard, and words the address that opens it."""

import json
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil
import uvicorn
from starlette.types import ASGIApp

from forecast_assets.errors import ForecastError
from forecast_assets.explorer.guard import Guard
from forecast_assets.explorer.token import home_token, output_is_private, token_file
from forecast_assets.home import Home
from forecast_assets.store.files import write_whole


def listen(host: str, port: int) -> socket.socket:
    """Take the port now, so that no other program can be behind the address once it is printed. 0 takes a free one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ForecastError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None


def origin(listener: socket.socket) -> str:
    """Where a browser on this machine finds the server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def printable_address(home: Home, listener: socket.socket) -> str:
    """The address with its token, for standard output. It is noted for `running_addresses`."""
    printed = _with_token(home, origin(listener))
    note = {"origin": origin(listener), "pid": os.getpid()}
    write_whole(_notes(home) / f"{listener.getsockname()[1]}.json", json.dumps(note).encode())
    return printed


def running_addresses(home: Home) -> list[str]:
    """Those that this user is serving. The token must not be sent to whatever has taken a stopped server's port."""
    found = []
    for file in sorted(_notes(home).glob("*.json")):
        with suppress(psutil.Error, ValueError):
            note = json.loads(file.read_bytes())
            sockets = psutil.Process(note["pid"]).net_connections("tcp")
            if any(one.status == psutil.CONN_LISTEN and one.laddr.port == int(file.stem) for one in sockets):
                found.append(_with_token(home, note["origin"]))
    if not found:
        raise ForecastError(
            f"You are not serving {home.path}. Start `forecast ui` or `forecast view`. "
            "If a service manager runs it, run this command as the service's user, with its FORECAST_HOME."
        )
    return found


def _notes(home: Home) -> Path:
    return token_file(home).parent


def _with_token(home: Home, origin: str) -> str:
    token = home_token(home)
    return f"{origin}/?token={token}" if output_is_private() else f"{origin}/ (`forecast address` adds the token)"


def guarded_server(app: ASGIApp, home: Home, hosts: Iterable[str] = ()) -> uvicorn.Server:
    """Start it with `.run([listener])`. It logs no requests, since the first one's address holds the token."""
    guard = Guard(app, home_token(home), hosts)
    return uvicorn.Server(uvicorn.Config(guard, log_level="warning", access_log=False, timeout_graceful_shutdown=3))
