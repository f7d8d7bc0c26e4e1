import threading

import httpx
import pytest

from forecast_assets.sandbox.server import HttpResponse, LoopbackServer


class Echo(LoopbackServer):
    def respond(self, request):
        if request.path == "/reset":
            return HttpResponse(reset=True)
        return HttpResponse.json([request.path, request.param("q"), request.body.decode(), threading.get_ident()])


def test_one_connection_serves_many_requests():
    with Echo() as server, httpx.Client(base_url=server.url) as client:
        first, second = (client.post("/a b", params={"q": "é"}, content="body").json() for _ in range(2))
    assert first[:3] == ["/a b", "é", "body"]
    assert first == second


def test_a_connection_can_be_reset():
    with Echo() as server, pytest.raises(httpx.TransportError):
        httpx.get(f"{server.url}/reset")


def test_a_stopped_server_drops_its_clients_and_can_start_again():
    with Echo() as server, httpx.Client(base_url=server.url) as client:
        client.get("/")
        server.stop()
        with pytest.raises(httpx.TransportError):
            client.get("/")
        server.start()
        assert client.get("/").status_code == 200
