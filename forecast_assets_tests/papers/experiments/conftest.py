from datetime import timedelta

import pytest

from forecast_assets.home import Home
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets.store.tables.context import SNAPSHOTS
from forecast_assets_tests.archives import add_questions, day, question

SETTINGS = """
[models.mine]
model = "sandbox"
base_url = "{url}"
released = 2025-02-01
usd_per_million_input = 1
usd_per_million_output = 1

[context.embeddings]
kind = "lexical"
"""


@pytest.fixture
def api():
    with ModelApi() as server:
        yield server


@pytest.fixture
def configure(home_path, api):
    """Writes forecast.toml with the model `mine` and any further text, and returns the home."""

    def write(more=""):
        (home_path / "forecast.toml").write_text(SETTINGS.format(url=api.base_url) + more)
        return Home(home_path)

    return write


@pytest.fixture
def stock():
    """Stores events of two markets, three days apart, each with some snapshots, and any further questions."""

    def add(home, events=10, snapshots=4, also=()):
        questions = [
            question(f"q{n}", event=f"e{n // 2}", as_of=day(n // 2 * 3), price=0.5, outcome=int(n % 3 == 0))
            for n in range(2 * events)
        ]
        rows = [
            {"snapshot_id": f"s{event}-{n}", "event_id": f"test:e{event}", "pipeline": "imported", "position": n}
            | {"captured_at": day(event * 3) - timedelta(hours=1 + event), "text": f"Report {n} on the matter."}
            | {"usable": True, "origin": "user"}
            for event in range(events)
            for n in range(snapshots)
        ]
        home.store.add(SNAPSHOTS, rows)
        add_questions(home, [*questions, *also])

    return add
