from datetime import timedelta

import pytest

from forecast_assets.api.runs import Runs
from forecast_assets.context.explanations import explain, explain_new_settlements
from forecast_assets.errors import ForecastError
from forecast_assets.home import Home
from forecast_assets.llm.budget import Cap
from forecast_assets.sandbox.model_api import Scripted, prompt_of
from forecast_assets.store.tables.markets import RESOLUTIONS

CAPS = [Cap("test", 10)]


@pytest.fixture
def settled(desk):
    """A market that settled an hour ago, and one that settled a month ago."""
    ids = [event.markets[0].market_id for event in desk.events]
    ages = [timedelta(hours=1), timedelta(days=30)]
    rows = [{"market_id": m, "resolved_at": desk.home.now() - age} for m, age in zip(ids, ages, strict=True)]
    desk.home.store.add(RESOLUTIONS, [row | {"status": "yes", "origin": "sandbox"} for row in rows])
    desk.configure(explanation_model="mine")
    desk.api.answer = lambda _: Scripted(
        text="The vote passed.", citations=[{"url": "https://a.example/", "title": ""}]
    )
    return ids


def test_a_new_settlement_is_explained_once_and_an_old_one_is_marked_as_searched_later(desk, settled):
    assert [explain_new_settlements(desk.home, CAPS) for _ in range(2)] == [1, 0]
    assert "resolved YES on 2026-01-05" in prompt_of(desk.api.requests[0])
    assert explain(desk.home, settled, CAPS) == 1
    assert desk.rows("SELECT market_id, at_settlement, text, urls FROM explanations ORDER BY captured_at") == [
        (settled[0], True, "The vote passed.", ["https://a.example/"]),
        (settled[1], False, "The vote passed.", ["https://a.example/"]),
    ]
    assert desk.column("SELECT purpose FROM calls") == ["explanation"] * 2


def test_a_model_that_cannot_tell_leaves_no_explanation_and_is_not_asked_again(desk, settled):
    desk.api.answer = lambda _: "Unknown."
    assert [explain(desk.home, settled, CAPS) for _ in range(2)] == [0, 0]
    assert (desk.rows("FROM explanations"), len(desk.api.requests)) == ([], 2)


def test_without_money_they_wait(desk, settled, capsys):
    assert explain(desk.home, settled, [Cap("none", 0)]) == 0
    assert "2 settled markets are not explained yet" in capsys.readouterr().err
    assert explain(desk.home, settled, CAPS) == 2


def test_before_a_backtest_they_stay_under_that_commands_cap(desk, settled):
    with (desk.path / "forecast.toml").open("a") as file:
        file.write("\n[backtest]\ndaily_budget_usd = 10")
    with Runs(home := Home(desk.path)) as runs:
        runs.prepare_cases(Cap("no money", 0))
        assert not desk.api.requests
        runs.prepare_cases(CAPS[0])
    assert desk.column("SELECT market_id FROM explanations") == settled[:1]
    assert home.ledger.spent(CAPS[0].scope) > 0


def test_without_a_search_model_nothing_is_asked(desk, settled):
    desk.configure(model="mine")
    assert explain_new_settlements(desk.home, CAPS) == 0
    with pytest.raises(ForecastError, match="explanation_model"):
        explain(desk.home, settled, CAPS)
