import asyncio
from dataclasses import dataclass

import pytest

from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.ledger import Ledger
from forecast_assets.llm.presets import resolve
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.settings.models import ModelSettings


@dataclass
class Rig:
    """A loopback model and a ledger. Each `run` or `ask` is one run, with its own gateway."""

    api: ModelApi
    ledger: Ledger
    gateway: Gateway | None = None

    def settings(self, name="mine", **table):
        table = {"base_url": self.api.base_url, "backoff_seconds": 0.001} | table
        return resolve(name, {name: ModelSettings(**table)})

    def run(self, work, caps=(), name="mine", **table):
        async def main():
            async with Gateway(self.ledger, caps) as self.gateway:
                return await work(self.gateway.model(name, self.settings(name, **table)))

        return asyncio.run(main())

    def ask(self, prompt="Will it rain?", options=None, **table):
        return self.run(lambda model: model.ask(prompt, **options or {}), **table)

    def ask_many(self, count, options=None, **table):
        """The reply or the exception of each of `count` different prompts, all asked at once."""

        def work(model):
            calls = (model.ask(f"Question {number}?", **options or {}) for number in range(count))
            return asyncio.gather(*calls, return_exceptions=True)

        return self.run(work, **table)

    def lost_calls(self):
        with self.ledger.taking_lost_calls() as calls:
            return calls


@pytest.fixture
def ledger_url(tmp_path):
    return f"sqlite:///{tmp_path / 'replies.sqlite'}"


@pytest.fixture
def ledger(ledger_url):
    with Ledger(ledger_url) as opened:
        yield opened


@pytest.fixture
def rig(ledger, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with ModelApi() as api:
        yield Rig(api, ledger)
