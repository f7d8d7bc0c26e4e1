from dataclasses import dataclass
from datetime import timedelta

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.prediction import Prediction
from forecast_assets.cases.open_cases import OpenCases
from forecast_assets.exports.live_answers import answers_of
from forecast_assets.home import Home
from forecast_assets.sandbox.home import as_toml
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.store.tables.markets import RESOLUTIONS
from forecast_assets_tests.archives import question


@dataclass
class Desk:
    """A home with three models: `m` can be backtested, `web` searches, and `undated` has no release date."""

    home: Home
    api: ModelApi

    def open_question(self, name, hours_old=1, **more):
        as_of = self.home.now().replace(microsecond=0) - timedelta(hours=hours_old)
        return question(name, as_of=as_of, **{"close_at": self.home.now() + timedelta(days=9)} | more)

    def predict(self, *names, chosen=None, **request):
        planned = Prediction.starting_now(self.home, BacktestRequest(names, **request), chosen or OpenCases())
        self.summaries = dict(planned.run_all())
        return answers_of(planned)

    def backtest(self, *names, **request):
        planned = Backtest(self.home, BacktestRequest(names, **request))
        return [planned.run(name) for name in names]

    def settle(self, *names, hours_ago=0):
        at = self.home.now() - timedelta(hours=hours_ago)
        settled = {"status": "yes", "resolved_at": at, "origin": "user"}
        self.home.store.add(RESOLUTIONS, [settled | {"market_id": f"test:{name}"} for name in names])

    def pairs(self, sql):
        return dict(zip(*self.home.store.query(sql).to_pydict().values(), strict=True))


@pytest.fixture
def desk(home_path):
    with ModelApi() as api:
        served = {"base_url": api.base_url, "usd_per_million_input": 1, "usd_per_million_output": 1}
        dated = served | {"released": "2025-01-01"}
        models = {"m": dated, "web": dated | {"web_search": True, "model": "w"}, "undated": served | {"model": "u"}}
        strategies = {"both": {"kind": "ensemble", "members": ["m/direct", "web/direct"]}}
        (home_path / "forecast.toml").write_text(as_toml({"models": models, "strategies": strategies}))
        yield Desk(Home(home_path), api)
