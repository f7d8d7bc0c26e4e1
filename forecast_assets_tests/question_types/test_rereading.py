"""Answers that an earlier release misread are corrected from their stored replies, and nothing is asked again."""

import json
import sys

import pytest

from forecast_assets.api.mcp_session import ClientSession
from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.cases.building import case_id
from forecast_assets.context.corpus.adding import add_documents
from forecast_assets.forecasters.computed import refresh_dependants
from forecast_assets.migrations import STAMP, migrate
from forecast_assets.sandbox.model_api import ModelApi, default_answer, prompt_of
from forecast_assets.store.tables.forecasts import CALLS, FORECASTERS, FORECASTS
from forecast_assets_tests.archives import add_questions, day, question
from forecast_assets_tests.strategies.conftest import Lab
from forecast_assets_tests.typed_archives import add_typed, choice, numeric

REPLIES = {
    "Which colour?": '{"options": ["Blue", "Red", "Green"], "probabilities": [0.7, 0.2, 0.1]}',
    "How many?": "10th percentile: 10\nMedian: 20\n75th percentile: 30\n90th percentile: 40",
    "Will it rain?": '{"probability": 0.25}',
}
SETTINGS = """
[strategies.thrice]
kind = "direct"
samples = 3
[strategies.both]
kind = "ensemble"
members = ["m/direct", "m/thrice"]
"""
ANSWERS = """
    SELECT forecaster, market_id, status, probability, probabilities, quantiles, cdf, cost_usd, call_ids
    FROM forecasts ORDER BY ALL
"""


@pytest.fixture
def lab(home_path):
    with ModelApi(lambda body: next(reply for asked, reply in REPLIES.items() if asked in prompt_of(body))) as api:
        lab = Lab(home_path, api)
        lab.configure(SETTINGS)
        add_questions(lab.home, [question("b", question="Will it rain?", outcome=1)])
        add_typed(lab.home, [(choice(), "Red"), (numeric(), 0.0)])
        yield lab


def as_an_earlier_release(home, forecaster, market, **columns):
    sql = "SELECT * EXCLUDE (recorded_at, batch_id) FROM forecast_versions WHERE forecaster = ? AND market_id = ?"
    home.store.append(FORECASTS, [row | columns for row in home.store.rows(sql, [forecaster, f"test:{market}"])])
    (home.data / STAMP).unlink(missing_ok=True)


def test_misread_and_wrongly_failed_answers_are_read_again_with_their_ensembles(lab):
    home = lab.home
    lab.run("direct", "thrice", "both")
    right, asked = home.store.rows(ANSWERS), len(lab.api.requests)
    assert [row["status"] for row in right] == ["ok"] * 9
    failed = {"status": "failed", "error_kind": "unreadable", "cdf": None, "quantiles": None, "answer_form": None}
    for name in ("m/direct", "m/thrice"):
        as_an_earlier_release(home, name, "c", probabilities=[0.7, 0.2, 0.1])
        as_an_earlier_release(home, name, "n", **failed)
    refresh_dependants(home, "m/direct")
    assert lab.answers("both", "status")["n"] == "failed"

    migrate(home)
    assert home.store.rows(ANSWERS) == right
    files = len(home.store.written)
    migrate(home, again=True)
    assert len(home.store.written) == files
    lab.run("direct", "thrice")
    assert len(lab.api.requests) == asked


def test_a_stored_draft_becomes_a_failure_once_its_reply_can_be_read_unless_it_is_live(lab, monkeypatch):
    monkeypatch.setitem(REPLIES, "Will it rain?", "Probability: 40%\n<tool_call>search</tool_call>")
    lab.run("direct", "thrice")
    misread = {"status": "ok", "error_kind": None, "error": None, "probability": 0.4}
    as_an_earlier_release(lab.home, "m/direct", "b", **misread)
    as_an_earlier_release(lab.home, "m/thrice", "b", **misread, predicted_at=day(0), input_hash=None)
    calls = next(lab.path.glob(f"data/records/{lab.home.store.files.of(CALLS)[-1]}"))
    whole = calls.read_bytes()
    calls.write_bytes(whole[:-20])
    migrate(lab.home)
    assert lab.answers("m/direct")["b"] == 0.4
    calls.write_bytes(whole)
    migrate(lab.home)
    assert "calls a tool" in lab.answers("m/direct", "error")["b"]
    assert (lab.answers("m/direct")["b"], lab.answers("m/thrice")["b"]) == (None, 0.4)


def test_an_imported_cdf_is_made_again_and_goes_when_its_import_is_undone(lab):
    store, market, who = lab.home.store, numeric(), {"forecaster": "Wren", "version": "imported"}
    about = {"case_id": case_id("test:n", day(0)), "market_id": "test:n", "answer_form": market.answer_form}
    tied = {"status": "ok", "quantiles": [0.1, 0.9], "quantile_values": [0, 0], "cdf": [0.99] * 201}
    store.add(FORECASTERS, [who | {"kind": "imported", "verified": False, "time_blind": False}])
    with store.transaction("forecasts", "wren.csv") as imported:
        imported.add(FORECASTS, [who | about | tied])
    migrate(lab.home, again=True)
    assert store.value("SELECT baseline_score FROM numeric_scores WHERE forecaster = 'Wren'") > 200
    store.withdraw(imported.id)
    assert not store.rows("FROM forecast_versions WHERE forecaster = 'Wren'")


def test_a_client_with_no_release_date_is_not_scored_until_it_is_given_one(lab):
    home, scored = lab.home, "SELECT count(*) FROM scores WHERE forecaster = 'client'"
    with ClientSession(home, "client", "market_id = 'test:b'", released=day(0).date()) as session:
        session.next_case()
        session.submit({"probability": 0.5})
    [row] = home.store.rows("SELECT * EXCLUDE (recorded_at, batch_id) FROM current_forecasters WHERE kind = 'mcp'")
    home.store.append(FORECASTERS, [row | {"released": None, "starts_at": None}])
    assert home.store.value(scored) == 1
    migrate(home, again=True)
    assert home.store.value(scored) == 0
    ClientSession(home, "client", released=day(0).date())
    assert home.store.value(scored) == 1


def test_other_kinds_of_replies_are_read_again(lab):
    script = 'import json; print(json.dumps({"probability": 0.35, "error": "none"}))'
    bot = (
        f"[bots.mine]\ncommand = {json.dumps([sys.executable, '-c', script])}\nreleased = 2025-01-01\nusd_per_case = 0"
    )
    lab.configure(f'{bot}\n[strategies.twice]\nkind = "agent"\nsamples = 2')
    add_documents(lab.home, [{"text": "It may rain.", "captured_at": day(-1)}])
    lab.api.answer = default_answer
    backtest = Backtest(lab.home, BacktestRequest(("mine", "m/yes-no", "m/twice"), "market_id = 'test:b'"))
    for name in backtest.forecasters:
        backtest.run(name)
    right = lab.home.store.rows(ANSWERS)
    assert [row["status"] for row in right] == ["ok"] * 3 and lab.answers("mine") == {"b": 0.35}
    for name in backtest.forecasters:
        as_an_earlier_release(lab.home, name, "b", status="failed", error_kind="refused", probability=None)
    migrate(lab.home)
    assert lab.home.store.rows(ANSWERS) == right
