import random
import signal
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forecast_assets.llm.budget import Cap, CapDecision, Reservation, decide
from forecast_assets.llm.errors import BudgetExhausted, CallFailure
from forecast_assets.llm.messages import Reply
from forecast_assets.sandbox.model_api import FAULTS, Scripted, default_answer, prompt_of

# A call can cost $0.10 at most.
DEAR = {"usd_per_million_input": 0, "usd_per_million_output": 1000, "max_tokens": 100, "concurrency": 64}

RUN = """
import asyncio, sys
from forecast_assets.llm.budget import Cap
from forecast_assets.llm.gateway import Gateway
from forecast_assets.llm.ledger import Ledger
from forecast_assets.settings.models import ModelSettings

async def main(url, settings, prefix):
    with Ledger(url) as ledger:
        async with Gateway(ledger, [Cap("run", 10)]) as gateway:
            model = gateway.model("mine", ModelSettings.model_validate_json(settings))
            await asyncio.gather(*(model.ask(f"{prefix} {number}?") for number in range(150)), return_exceptions=True)

asyncio.run(main(*sys.argv[1:]))
"""


def start_run(rig, url, prefix, **table):
    return subprocess.Popen([sys.executable, "-c", RUN, url, rig.settings(**DEAR | table).model_dump_json(), prefix])


def bought(results):
    assert all(isinstance(result, Reply | BudgetExhausted) for result in results)
    return sum(isinstance(result, Reply) for result in results)


@given(st.lists(st.floats(0.001, 2)), st.floats(0, 5), st.floats(0, 5), st.floats(0, 5))
def test_what_is_granted_fits_and_what_is_refused_never_could(amounts, limit, spent, held):
    caps = [Cap("a", limit), Cap("b", 99)]
    verdicts = decide([Reservation(usd) for usd in amounts], caps, {"a": spent}, {"a": held})
    granted = sum(usd for usd, verdict in zip(amounts, verdicts, strict=True) if verdict is CapDecision.GRANTED)
    assert granted <= max(limit - spent - held, 0) + 1e-9
    assert [verdict is CapDecision.REFUSED for verdict in verdicts] == [usd > limit - spent + 1e-12 for usd in amounts]


def test_the_cap_holds_with_64_calls_in_flight(rig):
    together = threading.Barrier(64, timeout=60)

    def answer(body):
        if 1 < len(rig.api.requests) <= 65:
            together.wait()
        return Scripted(text="0.3", output_tokens=100)

    rig.api.answer = answer
    assert bought(rig.ask_many(200, caps=[Cap("run", 7), Cap("day", 50)], **DEAR)) == 70
    assert (rig.api.answered, rig.api.most_in_flight) == (70, 64)
    assert rig.ledger.spent("run") == rig.ledger.spent("day") == pytest.approx(7)


def test_calls_wait_for_those_in_flight_and_then_use_what_they_left(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=10)
    assert bought(rig.ask_many(64, caps=[Cap("run", 0.5)], **DEAR)) == 41
    assert rig.api.most_in_flight <= 5


def test_the_tightest_cap_decides_and_lasts_across_runs(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=100)
    assert bought(rig.ask_many(9, caps=[Cap("first", 0.2), Cap("day", 0.5)], **DEAR)) == 2
    assert bought(rig.ask_many(9, caps=[Cap("second", 9), Cap("day", 0.5)], **DEAR)) == 5
    assert rig.ledger.spent("second") == pytest.approx(0.3)


def test_failed_calls_give_their_reservations_back(rig):
    rig.api.answer = lambda body: Scripted(status=500)
    rig.ask_many(5, caps=[Cap("run", 0.1)], retries=1, **DEAR)
    rig.api.answer = default_answer
    assert rig.ledger.spent("run") == 0
    assert rig.ask(caps=[Cap("run", 0.1)], **DEAR).text


def test_a_server_that_bills_past_the_token_cap_is_reserved_for_at_its_real_cost(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=400)
    assert bought(rig.ask_many(9, caps=[Cap("run", 1)], **DEAR | {"concurrency": 1})) == 2


def test_a_zero_budget_admits_only_models_known_to_be_free(rig, monkeypatch):
    nothing = [Cap("day", 0)]
    assert rig.ask("Unpriced, on loopback?", caps=nothing).cost_usd is None
    with pytest.raises(BudgetExhausted, match="could cost up to"):
        rig.ask(caps=nothing, **DEAR)
    monkeypatch.setattr("forecast_assets.llm.presets.runs_on_this_machine", lambda settings: False)
    with pytest.raises(BudgetExhausted, match="has no price"):
        rig.ask(caps=nothing, provider="openrouter", model="nobody/unlisted")
    assert rig.ask(caps=nothing, usd_per_million_input=0, usd_per_million_output=0).cost_usd == 0


def test_the_cap_holds_with_two_processes(rig, ledger_url):
    senders, both = set(), threading.Event()

    def answer(body):
        senders.add(body["messages"][0]["content"][0])
        if len(senders) == 2:
            both.set()
        both.wait(120)
        return Scripted(text="0.3", output_tokens=100)

    rig.api.answer = answer
    runs = [start_run(rig, ledger_url, prefix) for prefix in "AB"]
    assert [run.wait() for run in runs] == [0, 0]
    assert (senders, rig.api.answered) == ({"A", "B"}, 100)
    assert rig.ledger.spent("run") == pytest.approx(10)


def test_a_killed_run_loses_only_its_calls_in_flight_which_stay_charged(rig, ledger_url):
    stuck, killed = threading.Barrier(9, timeout=120), threading.Event()

    def answer(body):
        if int(body["messages"][0]["content"].split()[1][:-1]) >= 20 and not killed.is_set():
            stuck.wait()
            killed.wait(120)
        return Scripted(text="0.3", output_tokens=100)

    rig.api.answer = answer
    run = start_run(rig, ledger_url, "Question", concurrency=8)
    stuck.wait()
    run.kill()
    run.wait()
    killed.set()
    assert bought(rig.ask_many(150, caps=[Cap("run", 10)], **DEAR)) == 92
    assert (rig.gateway.cached_calls, len(rig.api.requests)) == (20, 100)
    assert [(call.spender.model, call.usd, call.confirmed) for call in rig.lost_calls()] == [("mine", 0.1, False)] * 8


@pytest.mark.parametrize(
    ("answer", "charged"),
    [
        (Scripted(reset=True), 0.1),
        (Scripted(reset=True, delay=60), 0.1),
        (Scripted(raw=b'{"choices": ['), 0.1),
        (Scripted(status=504), 0.1),
        (Scripted(text="", usage=False), 0.1),
        (Scripted(text="", output_tokens=20), 0.02),
        (Scripted(text="0.", finish_reason="error"), 0.1),
        (Scripted(text="x" * 3_000_000), 0.1),
        (Scripted(status=429), 0),
        (Scripted(status=503), 0),
        (Scripted(status=400), 0),
    ],
)
def test_a_call_that_may_have_been_billed_is_charged(rig, answer, charged):
    rig.api.answer = lambda body: answer
    with pytest.raises(CallFailure):
        rig.ask(caps=[Cap("run", 1)], retries=0, timeout_seconds=1 if answer.delay else 60, **DEAR)
    assert rig.ledger.spent("run") == pytest.approx(charged)
    assert rig.gateway.spent_usd + rig.gateway.unconfirmed_usd == pytest.approx(charged)
    assert sum(call.usd for call in rig.lost_calls()) == pytest.approx(charged)
    assert rig.lost_calls() == []


def test_time_outs_use_up_the_cap_and_the_message_says_so(rig):
    rig.api.answer = lambda body: Scripted(reset=True, delay=60)
    errors = rig.ask_many(9, caps=[Cap("run", 0.2)], timeout_seconds=0.3, **DEAR)
    assert len(rig.api.requests) <= 2
    assert all("$0.2000 is counted for calls that timed out" in str(error) for error in errors)


def test_a_model_with_no_price_is_capped_by_the_costs_that_it_reports(rig):
    rig.api.answer = lambda body: Scripted(text="0.3", output_tokens=100, input_tokens=100, cost_usd=0.1)
    routed = {"provider": "openrouter", "model": "nobody/unlisted", "max_tokens": 100}
    assert bought(rig.ask_many(40, caps=[Cap("run", 1)], **routed)) == rig.api.answered == 10


def test_a_server_that_bills_all_it_accepts_never_passes_a_shared_cap(rig, ledger_url):
    """Processes share a cap of $10 through time-outs, errors and kills. Each accepted request costs its worst case."""
    chance, lock, billed, runs = random.Random(1), threading.Lock(), [], {}
    fates = ["reply"] * 10 + ["429", "500", "reset", "stall", "broken", "empty"]
    kill_at = set(chance.sample(range(5, 70), 3))

    def answer(body):
        with lock:
            fate = chance.choice(fates)
            if fate not in ("429", "500"):
                billed.append(0.1)
                if len(billed) in kill_at:
                    runs[prompt_of(body)[0]].kill()
        return FAULTS.get(fate) or Scripted(text="0.3" if fate == "reply" else "", output_tokens=100)

    rig.api.answer = answer
    with lock:
        runs |= {prefix: start_run(rig, ledger_url, prefix, concurrency=6, timeout_seconds=1) for prefix in "ABCD"}
    assert {run.wait() for run in runs.values()} == {0, -signal.SIGKILL}
    # Fetching the lost calls also charges what a process that died last had reserved.
    unconfirmed = sum(call.usd for call in rig.lost_calls() if not call.confirmed)
    assert 5 < sum(billed) <= rig.ledger.spent("run") + 1e-9 <= 10 + 1e-8
    assert unconfirmed + sum(total.usd for total in rig.ledger.totals()) == pytest.approx(rig.ledger.spent("run"))
