"""A threaded HTTP/1.1 keep-alive server on loopback: the base of every imitation service."""

import socket
import struct
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

import orjson


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    path: str
    # Every value of each query parameter: see `param` for the usual single one.
    query: Mapping[str, list[str]]
    # Names are in lower case.
    headers: Mapping[str, str]
    body: bytes

    def param(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[-1]

    def json(self) -> Any:
        return orjson.loads(self.body)


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """What to send after `delay` seconds. With `reset`, the connection is broken instead."""

    status: int = 200
    body: bytes = b""
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    reset: bool = False

    @classmethod
    def json(cls, value: object, status: int = 200, headers: Mapping[str, str] | None = None, delay: float = 0) -> Self:
        return cls(status, orjson.dumps(value), headers=headers or {}, delay=delay)

    @classmethod
    def text(cls, text: str, status: int = 200, content_type: str = "text/html; charset=utf-8") -> Self:
        return cls(status, text.encode(), content_type)


class LoopbackServer:
    """Subclass it, define `respond`, and use it in a `with` block. Each connection has its own thread."""

    def __init__(self, port: int = 0) -> None:
        self.port = port
        self._listener: _Listener | None = None

    def respond(self, request: HttpRequest) -> HttpResponse:
        raise NotImplementedError

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> Self:
        self._listener = _Listener(self)
        self.port = self._listener.server_address[1]
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self) -> None:
        """Stop listening and break every open connection. `start` then serves the same port again."""
        if listener := self._listener:
            self._listener = None
            listener.closing.set()
            listener.shutdown()
            listener.server_close()
            for connection in listener.connections.copy():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class _Listener(ThreadingHTTPServer):
    # The default of 5 drops connections when 64 clients arrive at once.
    request_queue_size = 1024

    def __init__(self, service: LoopbackServer) -> None:
        self.service = service
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", service.port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # A client may hang up at any moment.
            super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        target, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(length := int(headers.get("content-length", 0)))
        query = parse_qs(target.query, keep_blank_values=True)
        request = HttpRequest(self.command, unquote(target.path), query, headers, body)
        if len(body) < length:
            self.close_connection = True
            return
        try:
            response = self.server.service.respond(request)
        except Exception:
            traceback.print_exc()
            response = HttpResponse.text("The sandbox raised an exception.", 500, "text/plain")
        if (response.delay and self.server.closing.wait(response.delay)) or response.reset:
            self._reset()
        else:
            self._write(response)

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = _serve

    def _write(self, response: HttpResponse) -> None:
        headers = {"Content-Type": response.content_type, "Content-Length": len(response.body), **response.headers}
        phrase = self.responses.get(response.status, ("Unknown",))[0]
        lines = [f"HTTP/1.1 {response.status} {phrase}", *(f"{name}: {value}" for name, value in headers.items())]
        body = b"" if self.command == "HEAD" else response.body
        self.wfile.write("\r\n".join(lines).encode("latin-1") + b"\r\n\r\n" + body)

    def _reset(self) -> None:
        # Closing with no time to linger sends a reset instead of an orderly end.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def log_message(self, *_: Any) -> None:
        pass
