import re

import pytest

from forecast_assets.backtesting.backtest import Backtest, BacktestRequest
from forecast_assets.backtesting.batches import any_batch_ended, collect_batches
from forecast_assets.errors import ForecastError
from forecast_assets.llm.ledger.batches import BatchTable
from forecast_assets.sandbox.model_api import Scripted, default_answer
from forecast_assets.sandbox.server import HttpResponse
from forecast_assets_tests.archives import add_questions
from forecast_assets_tests.backtesting.daily import run_unattended
from forecast_assets_tests.backtesting.test_backtest import PRICED, api, column, configured, run, settled

__all__ = ["api", "configured"]


@pytest.fixture
def home_with(configured):
    """A home with six settled cases, in which a call costs a cent, or half of that in a batch."""

    def make(model=None, **tables):
        add_questions(home := configured({"m": PRICED | (model or {})}, **tables), settled(6))
        return home

    return make


def batched(home, name="m/direct", **request):
    return run(home, name, batch=True, **request)[0]


def sizes(api):
    return [len(api.batch.lines(batch)) for batch in api.batch.batches.values()]


def spent(home):
    return home.store.value("SELECT round(sum(cost_usd), 9) FROM spend")


def test_a_batch_outlives_its_run_and_costs_half(home_with, api):
    home, api.batch.held = home_with(), True
    estimate = Backtest(home, BacktestRequest(("m/direct",), batch=True)).estimates()["m/direct"].cost_usd
    assert 2 * estimate == Backtest(home, BacktestRequest(("m/direct",))).estimates()["m/direct"].cost_usd
    first = batched(home, scope="first")
    assert (first.answered, first.waiting, first.stopped) == (0, 6, "")
    home.ledger.close()

    home = home_with()
    assert home.ledger.spent("first") == pytest.approx(0.03)
    assert (batched(home).waiting, run(home, "m/direct")[0].waiting, any_batch_ended(home)) == (6, 6, False)
    api.answer = lambda _: Scripted(text='{"probability": 0.25}', output_tokens=4)
    api.batch.end()
    done = batched(home, budget_usd=0)
    assert (done.answered, done.paid_calls, done.cached_calls, done.cost_usd) == (6, 6, 0, pytest.approx(0.012))
    assert (sizes(api), api.requests, home.ledger.batches.all()) == ([6], [], [])
    assert spent(home) == 0.012 == pytest.approx(home.ledger.spent("first"))
    assert column(home, "SELECT count(case_id) FROM calls") == [6]


def test_a_batch_keeps_to_the_cap_and_asking_again_spends_no_more(home_with, api):
    home, api.batch.held = home_with(), True
    first = batched(home, budget_usd=0.02)
    assert (first.waiting, "worst case" in first.stopped) == (4, True)
    batched(home, budget_usd=0.02)
    assert sizes(api) == [4]


def test_a_strategy_with_steps_takes_a_batch_for_each(home_with, api):
    api.answer = default_answer
    home = home_with(strategies={"argued": {"kind": "arguments", "arguments": 2}})
    assert [batched(home, "m/argued").answered for _ in range(3)] == [0, 0, 6]
    assert (sizes(api), api.answered) == ([12, 6], 18)


def test_an_expired_or_partly_failed_batch_loses_nothing_and_pays_once(home_with, api):
    home, fine = home_with(), api.answer
    faults = [Scripted(status=500), Scripted(status=400, text="The prompt is too long.")]
    api.answer = lambda body: faults.pop() if faults else fine(body)
    batched(home)
    api.batch.end("expired", run=4)
    second = batched(home)
    assert (second.answered, second.failed, second.waiting) == (2, 1, 3)
    assert batched(home).answered == 3
    assert (sizes(api), api.answered, spent(home)) == ([6, 3], 5, 0.025)
    assert column(home, "SELECT error_kind FROM forecasts WHERE status = 'failed'") == ["rejected"]


def test_a_failed_batch_gives_its_money_back_and_says_why(home_with, api):
    batched(home := home_with(), scope="first")
    api.batch.end("failed", error="Enqueued token limit reached.")
    with pytest.raises(ForecastError, match="Enqueued token limit"):
        batched(home)
    assert (home.ledger.spent("first"), home.ledger.batches.all()) == (0, [])


def test_a_line_missing_from_a_completed_batch_is_unconfirmed(home_with, api):
    batched(home := home_with())
    api.batch.end()
    api.batch.files["file-1"] = api.batch.files["file-1"][:-20]
    assert batched(home).answered == 5
    assert column(home, "SELECT unconfirmed_usd FROM spend") == [0.005]


def test_refused_parameters_are_remembered_from_batch_to_batch(home_with, api):
    api.refuse = ["max_tokens", "temperature"]
    home = home_with({"temperature": 0.2})
    assert [batched(home).answered for _ in range(4)] == [0, 0, 0, 6]
    assert column(home, "SELECT DISTINCT details->>'temperature_refused' FROM forecasts") == ["true"]


@pytest.mark.parametrize("saved", [0, 1], ids=["after the upload", "after the start"])
def test_a_kill_while_sending_pays_nothing_twice(home_with, api, monkeypatch, saved):
    home, update, left = home_with(), BatchTable.update, iter(range(saved))

    def update_or_die(table, batch):
        if next(left, None) is None:
            raise SystemExit
        update(table, batch)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(BatchTable, "update", update_or_die)
        batched(home, scope="killed")
    assert batched(home).answered + batched(home).answered == 6
    assert (sizes(api), home.ledger.spent("killed")) == ([6], pytest.approx(0.03 * saved))


def test_a_start_whose_answer_is_lost_is_not_repeated(home_with, api, monkeypatch):
    home, respond = home_with(), api.batch.respond

    def broken(request):
        response = respond(request)
        return HttpResponse(reset=True) if (request.method, request.path) == ("POST", "/v1/batches") else response

    monkeypatch.setattr(api.batch, "respond", broken)
    with pytest.raises(ForecastError, match="may or may not have started"):
        batched(home)
    api.batch.end()
    assert (batched(home).answered, sizes(api)) == (6, [6])


def test_a_large_batch_is_split(home_with, api, monkeypatch):
    monkeypatch.setattr("forecast_assets.llm.batch_jobs.MOST_LINES", 4)
    batched(home := home_with())
    assert (batched(home).answered, sizes(api)) == (6, [4, 2])


def test_a_server_or_provider_without_batches_is_named(home_with, api, monkeypatch):
    monkeypatch.setattr(api.batch, "respond", lambda request: HttpResponse(404))
    with pytest.raises(ForecastError, match="has no Batch API"):
        batched(home := home_with(), scope="first")
    assert home.ledger.spent("first") == 0
    with pytest.raises(ForecastError, match="without --batch"):
        batched(home_with({"provider": "anthropic"}))
    with pytest.raises(ForecastError, match=re.escape("models.m: `batch` needs")):
        run(home_with({"provider": "ollama", "batch": True}), "m/direct")


def test_the_daily_loop_sends_batches_under_the_daily_cap(home_with, api):
    home = home_with({"batch": True}, backtest={"daily_budget_usd": 0.02})
    assert run_unattended(home)["m/direct"].waiting == 4
    assert any_batch_ended(home)
    assert collect_batches(home)["m/direct"].answered == 4
    assert (sizes(api), api.requests, any_batch_ended(home)) == ([4], [], False)


@pytest.mark.parametrize(("daily", "own", "resent"), [(0, 1, []), (1, 1, [2]), (1, 0.02, [2]), (0.005, 1, [1])])
def test_collecting_keeps_to_the_senders_cases_and_to_both_caps(home_with, api, daily, own, resent):
    home = home_with(backtest={"daily_budget_usd": daily})
    batched(home, budget_usd=own, limit=None if own < 1 else 4)
    api.batch.end("expired", run=2)
    assert collect_batches(home)["m/direct"].answered == 2
    assert sizes(api) == [4, *resent]


def test_spend_shows_a_batch_whose_forecaster_is_gone(home_with, configured, api):
    batched(home_with())
    home = configured({"other": {}})
    assert "no model `m`" in collect_batches(home)["m/direct"].stopped
    assert spent(home) == 0.03


def test_time_outs_show_in_spend_as_unconfirmed(home_with, api):
    fine = api.answer
    api.answer = lambda body: Scripted(reset=True) if len(api.requests) <= 2 else fine(body)
    (summary,) = run(home := home_with({"concurrency": 1}), "m/direct")
    row = {"forecaster": "m/direct", "calls": 4, "cost_usd": 0.04, "unconfirmed_calls": 2, "unconfirmed_usd": 0.02}
    assert home.store.rows(f"SELECT {', '.join(row)} FROM spend") == [pytest.approx(row)]
    assert summary.unconfirmed_usd == 0.02
