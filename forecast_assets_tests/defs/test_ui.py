"""Dagster's real web app and the explorer behind the guard, in this process. test_daemon.py has the whole command."""

import re

import dagster as dg
import pytest
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from forecast_assets.definitions import definitions
from forecast_assets.defs.instance import open_instance
from forecast_assets.defs.ui.services import dagster_app, with_explorer
from forecast_assets.explorer.guard import Guard
from forecast_assets_tests.archives import add_questions, question

HERE, SOCKET = "http://127.0.0.1:3000", "ws://127.0.0.1:3000/graphql"


@pytest.fixture
def client(home):
    with open_instance(home) as instance, dagster_app(instance, None) as dagster:
        yield TestClient(Guard(with_explorer(dagster, home), "right"), base_url=HERE)


def test_one_token_opens_dagster_its_api_its_websocket_and_the_explorer(client):
    def statuses():
        pages = [client.get(path).status_code for path in ("/", "/runs", "/server_info", "/explorer")]
        return {*pages, client.post("/graphql", json={"query": "{ version }"}).status_code}

    assert statuses() == {401}
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(SOCKET, ["graphql-ws"]):
        pass
    assert client.get("/?token=right").url == f"{HERE}/"
    assert statuses() == {200}
    with client.websocket_connect(SOCKET, ["graphql-ws"], headers={"origin": HERE}) as socket:
        socket.send_json({"type": "connection_init"})
        assert socket.receive_json() == {"type": "connection_ack"}


def test_an_asset_links_to_the_explorer_and_no_columns_push_its_verdict_down(client, home):
    specs = {spec.key: spec for spec in definitions(home).resolve_all_asset_specs()}
    spec = specs[dg.AssetKey("leaderboard")]
    assert "dagster/column_schema" not in spec.metadata and "columns of leaderboard" in spec.metadata
    client.get("/?token=right")
    assert "<title>Leaderboard" in client.get(re.findall(r"\]\((.*)\)", spec.description)[0]).text


def test_the_explorer_follows_an_edit_of_the_settings(client, home):
    add_questions(home, [question("ferry")])
    client.get("/?token=right")
    assert client.get("/explorer/case?id=test:ferry").status_code == 200
    (home.path / "forecast.toml").write_text(f'[storage]\nrecords_url = "{(home.path / "other").as_posix()}"\n')
    assert client.get("/explorer/case?id=test:ferry").status_code == 404
