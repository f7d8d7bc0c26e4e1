import pytest

from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.sandbox.model_api import ModelApi
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.strategies.conftest import Lab


def page(text, captured, **fields):
    return {"text": text, "captured_at": day(captured), "title": text.partition(".")[0]} | fields


PAGES = [
    page("Ferry repairs continue. The hull needs new plates.", -5, url="https://news.example/repairs"),
    page("Ferry crew rehired. Sailings may resume in spring.", -2, url="https://news.example/crew"),
    page("Bridge inspection due. Engineers expect delays.", -3, url="https://news.example/bridge"),
]


@pytest.fixture
def lab(home_path):
    """Two settled questions, and three earlier pages. The model searches, reads the newest hit and answers."""
    with ModelApi() as api:
        lab = Lab(home_path, api)
        asked = [("ferry", "Ferry sailings resume?", 1), ("bridge", "Bridge inspection passed?", 0)]
        add_questions(lab.home, [question(name, question=text, outcome=y, price=0.5) for name, text, y in asked])
        add_documents(lab.home, PAGES)
        yield lab
