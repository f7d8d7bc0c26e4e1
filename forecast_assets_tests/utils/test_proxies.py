"""The services have invented names, which only the proxy knows. It connects each to a loopback server."""

import asyncio
import os
import select
import socket
import socketserver
import threading
from contextlib import closing

import pytest

from forecast_assets.errors import ForecastError
from forecast_assets.imports.downloads import downloading, fetch
from forecast_assets.llm.errors import ModelUnavailable
from forecast_assets.llm.providers.base import Unreachable
from forecast_assets.llm.providers.endpoint import Endpoint
from forecast_assets.markets.alerts import send_heartbeat
from forecast_assets.markets.client import Client
from forecast_assets.settings.capture import SourceSettings
from forecast_assets.settings.models import ModelSettings
from forecast_assets_tests.exchanges import QUICK, Stub, configure


class Socks5(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(100)
        if self.server.broken:
            return
        self.request.sendall(b"\x05\x00")
        port = int.from_bytes(self.request.recv(300)[-2:])
        with socket.create_connection(("127.0.0.1", port)) as service:
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {self.request: service, service: self.request}
            while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                other[end].sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("forecast_assets.utils.services.backoff", lambda *_: 0)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as server:
        server.daemon_threads, server.broken = True, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{server.server_address[1]}")
        yield server
        server.shutdown()


def ask_exchange(url, _):
    with closing(Client(SourceSettings(base_url=url, **QUICK))) as client:
        client.get("/x")


def download_file(url, folder):
    with downloading("it", url) as client:
        fetch(client, f"{url}/x", folder / "x", lambda _: None)


@pytest.mark.parametrize("use", [ask_exchange, download_file])
def test_a_socks_proxy_is_used_and_a_bad_one_is_named(proxy, use, tmp_path, monkeypatch):
    with Stub({"/x": [1]}) as service:
        use(url := f"http://service.invalid:{service.port}", tmp_path)
        assert len(service.requests) == 1
        proxy.broken = True
        with pytest.raises(ForecastError, match="SOCKS5"):
            use(url, tmp_path)
        monkeypatch.setenv("ALL_PROXY", "socks4://ada:hunter2@127.0.0.1:9")
        with pytest.raises(ForecastError, match=r"ALL_PROXY.*socks5://") as raised:
            use(url, tmp_path)
        assert "hunter2" not in str(raised.value)
        use(service.url, tmp_path)
        assert len(service.requests) == 2


def test_an_alert_goes_through_the_proxy_and_a_bad_one_fails_no_run(proxy, home_path, monkeypatch, capsys):
    with Stub({"/x": [1]}) as service:
        home = configure(home_path, {}, alerts={"heartbeat_url": f"http://service.invalid:{service.port}/x"})
        assert send_heartbeat(home)
        proxy.broken = True
        assert not send_heartbeat(home) and "ProxyError" in capsys.readouterr().err
        monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:9")
        assert not send_heartbeat(home) and "ALL_PROXY" in capsys.readouterr().err


def test_a_model_is_asked_through_the_proxy_and_a_bad_one_counts_as_no_connection(proxy, monkeypatch):
    async def ask():
        endpoint = Endpoint("m", ModelSettings(base_url=f"http://service.invalid:{service.port}"))
        try:
            return (await endpoint.post("/x", {})).content
        finally:
            await endpoint.close()

    with Stub({"/x": [1]}) as service:
        assert asyncio.run(ask()) == b"[1]"
        proxy.broken = True
        with pytest.raises(Unreachable):
            asyncio.run(ask())
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
        with pytest.raises(ModelUnavailable, match="ALL_PROXY"):
            asyncio.run(ask())
