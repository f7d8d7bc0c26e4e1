import hashlib

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.forecasters.forecaster import forecaster_names
from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi, default_answer, prompt_of


def varied_answer(body):
    """As the sandbox's default, but all that is written freely depends on every byte of its prompt."""
    prompt = prompt_of(body)
    if body.get("logprobs") or "response_format" in body or "<probability>" in prompt:
        return default_answer(body)
    return f"Mind rule {hashlib.sha256(prompt.encode()).hexdigest()[:12]}."


class Lab:
    """A home whose model `m` is a loopback server."""

    def __init__(self, path, api):
        self.path, self.api = path, api
        self.configure()

    def configure(self, extra="", released="2025-01-01", model=""):
        (self.path / "forecast.toml").write_text(
            f'[models.m]\nmodel = "m"\nbase_url = "{self.api.base_url}"\nreleased = {released}\nretries = 0\n'
            f"usd_per_million_input = 1\nusd_per_million_output = 1\n{model}\n{extra}"
        )
        self.home = Home(self.path)

    def plan(self, *strategies, **request):
        return Backtest(self.home, BacktestRequest(forecaster_names(self.home, ["m"], strategies)[3:], **request))

    def run(self, *strategies, **request):
        """Returns the last forecaster's summary. The baselines are left out."""
        backtest = self.plan(*strategies, **request)
        return [backtest.run(name) for name in backtest.forecasters][-1]

    def answers(self, forecaster, column="probability"):
        sql = f"SELECT market_id, {column} AS value FROM forecasts WHERE forecaster = ?"
        return {row["market_id"][5:]: row["value"] for row in self.home.store.rows(sql, [forecaster])}

    def excluded(self, forecaster):
        sql = "SELECT market_id, reason FROM exclusions JOIN cases USING (case_id) WHERE forecaster = ?"
        return {row["market_id"][5:]: row["reason"] for row in self.home.store.rows(sql, [forecaster])}

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.api.requests]


@pytest.fixture
def lab(home_path):
    with ModelApi(varied_answer) as api:
        yield Lab(home_path, api)


@pytest.fixture
def new_lab(tmp_path_factory):
    """Makes any number of homes that share one server, whose log starts afresh for each."""
    with ModelApi(varied_answer) as api:

        def make():
            api.requests.clear()
            return Lab(tmp_path_factory.mktemp("home"), api)

        yield make
