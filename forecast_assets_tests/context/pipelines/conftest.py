import json
from datetime import timedelta

import pytest

from forecast_assets.context.snapshots import take_snapshots
from forecast_assets.context.web.articles import extract
from forecast_assets.context.web.reader import Extractor
from forecast_assets.home import SANDBOX_FILE, Home
from forecast_assets.llm.budget import Cap
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.sandbox.web import ImitationWeb
from forecast_assets.sandbox.world import START, World
from forecast_assets.utils.clock import utc_now
from forecast_assets_tests.context.sites import follow, researcher

NOON = START + timedelta(hours=12)


class FaultyWeb(ImitationWeb):
    """`fault` may return a response to send in place of the real one."""

    def __init__(self, world, now):
        super().__init__(world, now)
        self.requests, self.fault = [], lambda request: None

    def respond(self, request):
        self.requests.append(request)
        return self.fault(request) or super().respond(request)


class Desk:
    """A sandbox's home with two followed events, a web and a model."""

    def __init__(self, path, web, api):
        self.path, self.web, self.api = path, web, api
        self.set_clock(NOON)
        self.configure()
        undecided = [e for e in web.world.events(START) if e.decided_at > NOON + timedelta(days=3) and e.number % 13]
        self.events = undecided[:2]
        self.event_ids = follow(self.home, self.events)

    def set_clock(self, moment):
        (self.path / SANDBOX_FILE).write_text(json.dumps({"offset_seconds": (moment - utc_now()).total_seconds()}))

    def configure(self, **context):
        tables = self.web.context_settings
        tables["search"]["retry_seconds"] = []
        tables["fetch"]["extraction_processes"] = 1
        prices = {"usd_per_million_input": 1, "usd_per_million_output": 1}
        tables = {
            "models.mine": {"base_url": self.api.base_url, "retries": 0, **prices, **context.pop("mine", {})},
            **{f"context.{name}": table | context.pop(name, {}) for name, table in tables.items()},
            "context": {"queries": 2, "grounded_reports": 2} | context,
        }
        lines = [[f"[{name}]", *(f"{k} = {json.dumps(v)}" for k, v in table.items())] for name, table in tables.items()]
        (self.path / "forecast.toml").write_text("\n".join(map("\n".join, lines)))
        self.home = Home(self.path)

    def take(self, *pipelines, budget=10):
        return take_snapshots(self.home, self.event_ids, [Cap("test", budget)], pipelines)

    def rows(self, sql):
        return [tuple(row.values()) for row in self.home.store.rows(sql)]

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]


@pytest.fixture(autouse=True)
def extraction(monkeypatch):
    """Extracts in this process, which saves each run a second of start-up."""

    async def in_process(_extractor, page):
        return extract(page.body, page.charset, page.media_type, str(page.url))

    monkeypatch.setattr(Extractor, "extract", in_process)


@pytest.fixture
def desk(home_path):
    with FaultyWeb(World(), lambda: made.home.now()) as web, ModelApi(researcher()) as api:
        made = Desk(home_path, web, api)
        yield made
