import os
import stat

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from forecast_assets.errors import ForecastError
from forecast_assets.explorer.guard import Guard
from forecast_assets.explorer.serving import listen, printable_address
from forecast_assets.explorer.token import home_token, token_file
from forecast_assets.home import Home

TOKEN = "0123456789abcdef" * 3
HERE = "http://127.0.0.1:3000"
SOCKET = "ws://127.0.0.1:3000/socket"


async def _page(request):
    return PlainTextResponse("inside", headers={"content-security-policy": "default-src 'self'"})


async def _socket(websocket):
    await websocket.accept()
    await websocket.send_text("inside")
    await websocket.close()


@pytest.fixture
def stranger():
    app = Starlette(routes=[WebSocketRoute("/socket", _socket), Route("/{path:path}", _page, methods=["GET", "POST"])])
    return TestClient(Guard(app, TOKEN, ["Lab.example"]), base_url=HERE, follow_redirects=False)


@pytest.fixture
def holder(stranger):
    stranger.get(f"/?token={TOKEN}")
    return stranger


@pytest.mark.parametrize("given", ["", "wrong", TOKEN[:-1], TOKEN + "0", TOKEN.upper(), "%C3%A9%FF%00"])
def test_nothing_opens_without_the_token(stranger, given):
    for reply in (stranger.get(f"/?token={given}"), stranger.post("/", headers={"authorization": f"Bearer {given}"})):
        assert reply.status_code == 401
        assert "forecast address" in reply.text
        assert "set-cookie" not in reply.headers


def test_the_token_leaves_the_address_for_a_cookie_that_is_not_the_token(stranger):
    reply = stranger.get(f"/case/a%2Fb?q=x+y&token={TOKEN}&q=2")
    assert (reply.status_code, reply.headers["location"]) == (303, "/case/a%2Fb?q=x+y&q=2")
    cookie = reply.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    assert stranger.get("/").text == "inside"
    assert stranger.get("http://127.0.0.1:3001/").status_code == 401


@pytest.mark.parametrize("path", ["//other.example/", "/\\other.example/", '/"><b>'])
def test_signing_in_stays_on_this_host(stranger, path):
    target = stranger.get(f"{HERE}{path}?token={TOKEN}").headers["location"]
    assert target.startswith("/") and target[1] != "/" and not set(target) & set('\\"<')


def test_a_script_sends_a_header(stranger):
    header = {"authorization": f"Bearer {TOKEN}"}
    assert stranger.post("/graphql", headers=header).text == "inside"
    with stranger.websocket_connect(SOCKET, headers=header) as socket:
        assert socket.receive_text() == "inside"


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
        {"origin": "http://127.0.0.1:3001"},
        {"origin": "http://127.0.0.1:30000"},
        {"origin": "null"},
        {"referer": "http://127.0.0.1:3001/127.0.0.1:3000"},
    ],
)
def test_another_page_cannot_use_the_cookie(holder, headers):
    assert holder.post("/graphql", headers=headers).status_code == 403
    link = holder.get("/case?id=1", headers=headers)
    assert link.status_code == 403 and 'href="/case?id=1"' in link.text
    with pytest.raises(WebSocketDisconnect), holder.websocket_connect(SOCKET, headers=dict(headers)):
        pass


@pytest.mark.parametrize("headers", [{"sec-fetch-site": "same-origin"}, {"sec-fetch-site": "none"}, {"origin": HERE}])
def test_the_apps_own_pages_can(holder, headers):
    assert holder.post("/graphql", headers=headers).text == "inside"
    with holder.websocket_connect(SOCKET, headers=dict(headers)) as socket:
        assert socket.receive_text() == "inside"


def test_a_websocket_needs_the_token(stranger):
    with pytest.raises(WebSocketDisconnect), stranger.websocket_connect(SOCKET, headers={"origin": HERE}):
        pass


def test_the_address_works_as_a_link_on_another_page(stranger):
    reply = stranger.get(f"/search?q=a&token={TOKEN}", headers={"sec-fetch-site": "cross-site"})
    assert reply.headers["refresh"] == "0; url=/search?q=a" and "set-cookie" in reply.headers


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9", 200),
        ("mine.localhost", 200),
        ("[::1]:3000", 200),
        ("lab.example", 200),
        ("localhost.other.example", 403),
        ("", 403),
    ],
)
def test_only_known_names_reach_it(stranger, host, status):
    assert stranger.get("/", headers={"host": host, "authorization": f"Bearer {TOKEN}"}).status_code == status


def test_no_reply_can_be_framed_or_name_itself_to_another_site(holder):
    inside, refused = holder.get("/"), holder.get("/", headers={"origin": "null"})
    assert inside.headers.get_list("content-security-policy") == ["default-src 'self'", "frame-ancestors 'none'"]
    for reply in (inside, refused):
        assert (reply.headers["x-frame-options"], reply.headers["referrer-policy"]) == ("DENY", "same-origin")


def test_the_token_is_kept_privately_and_replaced_if_damaged(tmp_path):
    home = Home(tmp_path)
    first, file = home_token(home), token_file(home)
    file.chmod(0o644)
    assert home_token(Home(tmp_path)) == first != home_token(Home(tmp_path / "other"))
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.write_bytes(b"")
    assert len(home_token(home)) == 48 and home_token(home) != first


def test_the_token_is_not_printed_where_others_could_read_it(tmp_path, monkeypatch):
    home, log = Home(tmp_path), tmp_path / "ui.log"
    with listen("127.0.0.1", 0) as listener, log.open("w") as output:
        log.chmod(0o644)
        monkeypatch.setattr("sys.stdout", output)
        assert printable_address(home, listener).endswith(f"/?token={home_token(home)}")
        assert stat.S_IMODE(log.stat().st_mode) == 0o600
        stream = os.fstat(output.fileno())
        monkeypatch.setenv("JOURNAL_STREAM", f"{stream.st_dev}:{stream.st_ino}")
        assert home_token(home) not in printable_address(home, listener)


def test_the_address_is_printed_again_only_while_it_is_served(home, forecast):
    with listen("127.0.0.1", 0) as listener:
        printed = printable_address(home, listener)
        (home.path / "forecast.toml").write_text("a mistake")
        assert forecast("address").out == f"{printed}\n"
    stopped = forecast("address", fails=True)
    assert "You are not serving" in stopped.err and not stopped.out


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(ForecastError, match="Choose another with --port"):
        listen(*taken.getsockname())
