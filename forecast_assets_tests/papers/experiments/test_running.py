import re

import pytest

from forecast_assets.backtesting.backtest import BacktestRequest
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.papers.experiments.experiment import Experiment
from forecast_assets.papers.experiments.stages import PromptTests
from forecast_assets_tests.archives import day

SMALL = """
[experiments.conversation]
options = { agents = 2, rounds = 1, exchanges = 2, arguments = 1, bank = 1 }
extended_rounds = 3

[experiments.conversation-sweeps]
options = { agents = 2, rounds = 1, exchanges = 2, arguments = 1, bank = 1 }
sweeps = { agents = [2, 4] }

[experiments.self-reflection]
options = { samples = 1 }
batch_sizes = [4]
training_cases = 8

[experiments.own]
strategies = ["direct", "direct[context=imported]"]
where = "as_of > '2025-03-05'"
"""


def filled(home):
    return {row["analysis"] for row in home.store.rows("SELECT analysis FROM analyses WHERE rows > 0")}


def test_the_snapshot_papers_presets_share_their_calls(configure, stock, forecast, api):
    home = configure()
    stock(home)
    plan = forecast("backtest", "--experiment", "snapshots", "--dry-run")
    assert sum(map(int, re.findall(r"^mine/\S+ +\d+ +(\d+)", plan.out, re.M))) == 80
    assert not api.requests

    ran = forecast("backtest", "--experiment", "snapshots")
    assert home.store.value("SELECT count(*) FROM calls WHERE purpose = 'forecast'") == 80
    with_the_judges = len(api.requests)
    assert "has_context:days" in ran.out
    assert re.search(r"mine/event\[show_kind=false,show_price=true\] +market ", ran.out)
    assert "TIME-BLIND" not in ran.out
    one = "mine/event[context=imported,show_kind=false,snapshots=1]"
    assert one in forecast("backtest", "--experiment", "context-ensemble").out
    assert "staleness_trend:" in forecast("backtest", "--experiment", "staleness").out
    assert len(api.requests) == with_the_judges + 10
    for row in home.store.rows("SELECT * FROM experiments"):
        # That one needs a second model.
        assert set(row["analyses"]) - {"staleness_contrasts"} <= filled(home)
        assert "event_markets <= 6" in row["filter"]


def test_the_conversation_presets(configure, stock, forecast):
    home = configure(SMALL)
    stock(home, events=3)
    ran = forecast("backtest", "--experiment", "conversation", "--limit", 2)
    assert "TIME-BLIND" in ran.out
    assert re.search(r"walk-forward +mine/conversation +mine/yes-no ", ran.out)
    assert {row["method"] for row in home.store.rows("FROM convergence")} == {"basic", "arguments", "sampling"}
    assert {row["n"] for row in home.store.rows("FROM conversation_rounds")} == {4}
    assert home.store.value("SELECT count(score) FROM dialogue_scores") == 2
    assert re.search(r"mine +agents +2 +4 ", forecast("backtest", "--experiment", "conversation-sweeps").out)


def test_self_reflection_tests_every_prompt_and_stays_off_the_leaderboard(configure, stock, forecast, api):
    home = configure(SMALL)
    stock(home)
    plan = forecast("backtest", "--experiment", "self-reflection", "--dry-run")
    assert (plan.out.count("prompt_id="), api.requests) == (4, [])
    held_out = re.search(r"prompt_id=\S+ +(\d+)", plan.out)[1]
    assert f"With {held_out} matured cases" in plan.out

    ran = forecast("backtest", "--experiment", "self-reflection")
    assert "TIME-BLIND" in ran.out
    assert home.store.value("SELECT count(model) FROM leaderboard") == 0
    tested = home.store.rows("SELECT number, n FROM prompt_versions WHERE measure = 'brier'")
    assert [row["number"] for row in tested if row["n"] == tested[0]["n"] > 0] == [0, 1, 2]
    assert {"final_prompts", "reflection_controls", "prompt_length", "largest_errors"} <= filled(home)


def test_one_budget_covers_both_stages_and_is_shared_between_the_prompts(configure, stock):
    home = configure(SMALL)
    stock(home, events=30)

    def stages(budget):
        asked = BacktestRequest((), budget_usd=budget)
        return PromptTests(Experiment(home, "self-reflection", asked).backtest, control=True)

    ample = stages(100)
    budget = 0.6 * sum(e.cost_usd for e in (*ample.learners.estimates().values(), *ample.estimates.values()))
    tight = stages(budget)
    assert 0 < tight.affordable < 0.6 < ample.affordable
    first = tight.first_stage()
    assert first.cap.limit_usd < budget
    answers = first.run(first.request.forecasters[-1]).cost_usd
    # The leak judge is paid from the same budget.
    spent = home.store.value("SELECT sum(cost_usd) FROM spend")
    assert spent > answers > 0
    assert tight.second_stage().cap.limit_usd == pytest.approx(budget - spent)


def test_a_users_own_experiment(configure, stock, forecast):
    home = configure(SMALL)
    stock(home, events=5)
    ran = forecast("backtest", "--experiment", "own", "--where", "market_id <> 'test:q9'")
    assert "context_ensemble:" in ran.out
    assert "convergence" not in ran.out
    assert home.store.value("SELECT n FROM context_ensemble") == 5
    assert home.store.value("SELECT forecasters[-1] FROM experiments") == "mine/direct[context=imported]"


def test_the_snapshot_paper_runs_on_the_corpus(configure, stock, forecast, api):
    home = configure("[experiments.snapshots]\nprice_in_prompt = false")
    stock(home, snapshots=0)
    add_documents(home, [{"text": f"Word has it that q{n} may happen.", "captured_at": day(n - 1)} for n in range(20)])
    assert "passages of a search" in " ".join(forecast("backtest", "--experiment", "snapshots").out.split())
    terms = home.store.rows("SELECT DISTINCT pipeline FROM snapshot_model WHERE term = 'no_context' AND n = 80")
    assert terms == [{"pipeline": "corpus"}]
