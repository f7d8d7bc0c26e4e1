"""Serves a web app behind the guard, and words the address that opens it."""

import socket
from collections.abc import Iterable

import uvicorn
from starlette.types import ASGIApp

from forecast_assets.errors import ForecastError
from forecast_assets.explorer.guard import Guard
from forecast_assets.explorer.token import home_token, output_is_private
from forecast_assets.home import Home

# Where `forecast ui` mounts the explorer, on the port of Dagster's UI.
EXPLORER_PATH = "/explorer"


def listen(host: str, port: int) -> socket.socket:
    """Take the port now, so that no other program can be behind the address once it is printed. 0 takes a free one."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ForecastError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None


def origin(host: str, port: int) -> str:
    """Where a browser on this machine finds the server."""
    host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def printable_address(home: Home, listener: socket.socket, path: str = "/") -> str:
    """The address with its token, for standard output. Where others could read that, it says how to get the token."""
    address = origin(*listener.getsockname()[:2]) + path
    if output_is_private():
        return f"{address}?token={home_token(home)}"
    return f"{address} (`forecast address` prints it with its token)"


def guarded_server(app: ASGIApp, home: Home, hosts: Iterable[str] = ()) -> uvicorn.Server:
    """Start it with `.run([listener])`. It logs no requests, since the first one's address holds the token."""
    guard = Guard(app, home_token(home), hosts)
    return uvicorn.Server(uvicorn.Config(guard, log_level="warning", access_log=False, timeout_graceful_shutdown=3))
