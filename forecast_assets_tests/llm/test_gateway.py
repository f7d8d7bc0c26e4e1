import asyncio
import threading
from dataclasses import replace

import pytest

from forecast_assets.errors import ForecastError
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.errors import ModelUnavailable, TransportFailure
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.ledger import Payment
from forecast_assets.llm.messages import Reply
from forecast_assets.sandbox.model_api import ModelApi, Scripted, default_answer

PRICED = {"usd_per_million_input": 1, "usd_per_million_output": 2}


def test_a_reply_is_paid_for_once(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", input_tokens=100, output_tokens=10)
    first = rig.ask(**PRICED)
    assert (first.cost_usd, first.cached, first.served_by) == (pytest.approx(120e-6), False, "mine")
    assert (rig.gateway.spent_usd, rig.gateway.paid_calls, rig.gateway.cached_calls) == (first.cost_usd, 1, 0)
    assert rig.ask(**PRICED) == replace(first, cached=True)
    assert (rig.gateway.spent_usd, rig.gateway.paid_calls, rig.gateway.cached_calls) == (0, 0, 1)
    [total] = rig.ledger.totals()
    assert (total.model, total.calls, total.input_tokens, total.usd) == ("mine", 1, 100, first.cost_usd)


@pytest.mark.parametrize(
    "answer",
    [
        Scripted(text=None, refusal="No."),
        Scripted(text="0.", finish_reason="length"),
        Scripted(text="a\x00b", token_probabilities={"Yes": 0.5, "No": 0}, reasoning="Hm."),
    ],
)
def test_every_completed_reply_comes_back_from_the_cache_unchanged(rig, answer):
    rig.api.answer = lambda body: answer
    first = rig.ask(options={"logprobs": True})
    assert rig.ask(options={"logprobs": True}) == replace(first, cached=True)


@pytest.mark.parametrize(
    ("table", "options", "key"),
    [
        ({}, {}, "01904479295608d2792f132f47085f48"),
        ({}, {"max_tokens": 800, "schema": {"type": "number"}}, "335b074a1e17c11f01b6dcc4f0e7496c"),
        ({"temperature": 0}, {"logprobs": True}, "92c7769fc49cad7131f77220d4cacfbe"),
        ({"provider": "openai", "model": "gpt-6-luna"}, {"web_search": True}, "79f4ee845647b42080af942d552d3dfe"),
        ({"provider": "ollama", "reasoning_effort": "low"}, {}, "1c236383c57bc22aadd8bdc20b4df174"),
        ({"provider": "openrouter", "extra_body": {"top_k": 3}}, {}, "1b5a59c414fe834da8096ef1da3c3c5e"),
    ],
)
def test_cache_keys_are_those_of_the_first_release(rig, table, options, key):
    rig.ledger.settle([Payment("mine", Reply(text="Stored.", call_id=key), 0)], [], [])
    rig.api.stop()
    assert rig.ask(options=options, **table).text == "Stored."


def test_samples_and_options_are_cached_apart(rig):
    async def work(model):
        for each in (model, model.for_sample(0), model.for_sample(1), model.at_temperature(0)):
            await each.ask("Rain?")
        for options in ({"max_tokens": 9}, {"logprobs": True}, {"schema": {"type": "number"}}, {"web_search": True}):
            await model.ask("Rain?", **options)
        await model.ask("Rain?", temperature=0.0)

    rig.run(work)
    assert (rig.gateway.paid_calls, rig.gateway.cached_calls) == (8, 1)


def test_a_new_address_or_price_costs_nothing_but_another_name_is_another_model(rig):
    rig.ask(model="default")
    with ModelApi() as other:
        assert rig.ask(model="default", base_url=other.base_url, concurrency=3, **PRICED).cached
        assert not rig.ask(model="default", base_url=other.base_url, name="theirs").cached
    assert not rig.ask(model="default", reasoning_effort="low").cached


def test_two_names_for_one_presets_model_share_replies(rig):
    rig.ask(provider="ollama", model="llama")
    assert rig.ask(provider="ollama", model="llama", name="other").cached


def test_a_cached_run_needs_no_key_server_or_budget(rig):
    rig.ask()
    rig.api.stop()
    assert rig.ask(api_key_env="FORECAST_TEST_UNSET", caps=[Cap("run", 0)], **PRICED).cached


def test_identical_requests_in_flight_share_one_call(rig):
    replies = rig.run(lambda model: asyncio.gather(*(model.ask("Rain?") for _ in range(5))))
    assert (len(rig.api.requests), rig.gateway.cached_calls) == (1, 4)
    assert len({reply.text for reply in replies}) == 1


def test_concurrency_is_reached_and_not_passed(rig):
    together = threading.Barrier(8, timeout=60)
    rig.api.answer = lambda body: str(together.wait())
    assert all(isinstance(reply, Reply) for reply in rig.ask_many(32, concurrency=8))
    assert rig.api.most_in_flight == 8


@pytest.fixture
def pauses(monkeypatch):
    """The pauses asked for, none of which is taken."""
    asked, sleep = [], asyncio.sleep

    async def record(seconds):
        asked.append(seconds)
        await sleep(0)

    monkeypatch.setattr("forecast_assets.llm.model_client.asyncio.sleep", record)
    return asked


def test_requests_are_spaced_by_the_rate_limit(rig):
    async def work(model):
        calls = [asyncio.create_task(model.ask(f"Question {number}?")) for number in range(4)]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.sleep(0.1)

    rig.run(work, requests_per_minute=0.1)
    assert len(rig.api.requests) == 1


def test_back_off_doubles_and_retry_after_is_honoured(rig, pauses):
    answers = [Scripted(status=500)] * 3 + [Scripted(status=429, headers={"Retry-After": "45"}), "0.3"]
    rig.api.answer = lambda body: answers.pop(0)
    assert rig.ask(backoff_seconds=2).text == "0.3"
    assert [low <= pause <= 2 * low for low, pause in zip((1, 2, 4), pauses, strict=False)] == [True] * 3
    assert pauses[3:] == [45]


def test_a_transport_failure_is_not_cached(rig):
    rig.api.answer = lambda body: Scripted(status=503, text="Busy.")
    with pytest.raises(TransportFailure, match=r"HTTP 503: Busy.*3 attempts"):
        rig.ask(retries=2)
    rig.api.answer = default_answer
    assert not rig.ask().cached


def test_thirty_percent_errors_change_no_answer_and_no_confirmed_cost(rig):
    calm = rig.ask_many(120, model="m", name="calm", **PRICED)
    spent = rig.gateway.spent_usd
    rig.api.fault_rate = 0.3
    stormy = rig.ask_many(120, model="m", caps=[Cap("run", 9)], concurrency=32, timeout_seconds=1, **PRICED)
    assert [reply.text for reply in stormy] == [reply.text for reply in calm]
    assert len(rig.api.requests) > 270
    assert rig.gateway.spent_usd == pytest.approx(spent)
    assert rig.ledger.spent("run") == pytest.approx(spent + rig.gateway.unconfirmed_usd)


def test_a_run_whose_calls_keep_timing_out_stops_and_says_why(rig):
    rig.api.answer = lambda body: Scripted(reset=True, delay=60)
    errors = rig.ask_many(50, concurrency=4, timeout_seconds=0.2)
    assert all(isinstance(error, ModelUnavailable) and "raise `timeout_seconds`" in str(error) for error in errors)
    assert len(rig.api.requests) <= 12


def test_one_prompt_that_always_times_out_fails_alone(rig):
    rig.api.answer = lambda body: Scripted(reset=True, delay=60)
    with pytest.raises(TransportFailure, match="7 attempts"):
        rig.ask(timeout_seconds=0.05, retries=6)


def test_a_server_may_restart_in_mid_run(rig):
    async def work(model):
        await model.ask("Before?")
        rig.api.stop()
        asyncio.get_running_loop().call_later(0.1, rig.api.start)
        return await model.ask("After?")

    assert rig.run(work, retries=20).text


def test_a_server_that_fails_every_call_stops_the_run(rig):
    rig.api.answer = lambda body: Scripted(status=500)
    failures = rig.ask_many(200, retries=0)
    assert isinstance(failures[0], TransportFailure)
    assert isinstance(failures[-1], ModelUnavailable)
    assert len(rig.api.requests) < 150


def test_an_interrupted_run_keeps_the_calls_it_had_sent_and_sends_no_more(rig):
    arrived, interrupted = threading.Barrier(5, timeout=60), threading.Event()

    def answer(body):
        arrived.wait()
        interrupted.wait(60)
        return "0.3"

    async def work():
        async with Gateway(rig.ledger, [Cap("run", 1)], grace_seconds=60) as gateway:
            model = gateway.model("mine", rig.settings(concurrency=4, **PRICED))
            await asyncio.gather(*(model.ask(f"Question {number}?") for number in range(20)))

    async def interrupt():
        run = asyncio.create_task(work())
        await asyncio.to_thread(arrived.wait)
        run.cancel()
        interrupted.set()
        await asyncio.wait([run])
        return run.cancelled()

    rig.ask("The first call goes alone.", **PRICED)
    rig.api.answer = answer
    assert asyncio.run(interrupt())
    assert len(rig.api.requests) == 1 + 4
    assert [reply.cached for reply in rig.ask_many(4)] == [True] * 4
    assert rig.ledger.spent("run") > 0


def test_a_reply_is_kept_when_every_task_is_cancelled_as_it_arrives(rig, monkeypatch):
    from forecast_assets.llm.providers import response_bodies

    read = response_bodies.read_chat

    def read_and_cancel(*arguments):
        for task in asyncio.all_tasks():
            task.cancel()
        return read(*arguments)

    monkeypatch.setattr(response_bodies, "read_chat", read_and_cancel)
    with pytest.raises(asyncio.CancelledError):
        rig.ask()
    assert rig.ask().cached


def test_cancelling_one_caller_leaves_the_other_its_reply(rig):
    async def work(model):
        first, second = (asyncio.create_task(model.ask("Rain?")) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert rig.run(work).text


def test_nothing_more_is_bought_once_replies_cannot_be_stored(rig, monkeypatch):
    def full(*_):
        raise ForecastError("Is the disk full?")

    monkeypatch.setattr(rig.ledger, "settle", full)
    assert {str(error) for error in rig.ask_many(50, concurrency=4)} == {"Is the disk full?"}
    assert len(rig.api.requests) <= 4


def test_two_runs_that_buy_one_reply_at_once_agree_on_it(rig):
    together = threading.Barrier(2, timeout=60)
    rig.api.answer = lambda body: f"Reply {together.wait()}"

    async def one_run():
        async with Gateway(rig.ledger) as gateway:
            return await gateway.model("mine", rig.settings()).ask("Rain?")

    async def both():
        return await asyncio.gather(one_run(), one_run())

    first, second = asyncio.run(both())
    assert first.text == second.text
    assert rig.ledger.totals()[0].calls == 2
